"""Processes that each keep some of a simulation's sites, and answer their messages.

Threads would not do: a step is hundreds of short calls, and they would spend their time passing
the interpreter back and forth.
"""

import gc
import logging
import multiprocessing
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from types import SimpleNamespace
from typing import Any, cast

from flwr.app import Message
from joblib.externals.loky.backend import get_context

from hepafed_client.site.logs import log
from hepafed_shared.errors import HepafedError
from hepafed_shared.forking import may_fork

Host = Callable[[], AbstractContextManager[Callable[[Message], Message]]]


def seconds_to_start() -> float:
    if multiprocessing.parent_process():
        return float("inf")  # This is itself a worker, among others that have the other cores.
    return 0.5 if may_fork() else 5.0


class WorkerPool:
    def __init__(self, connections: Sequence[Connection]) -> None:
        self._connections = connections

    def answers(
        self, worker_of: Callable[[Message], int], messages: Sequence[Message]
    ) -> Iterator[Message]:
        """Read it to its end before asking again."""
        due: dict[Connection, list[Message]] = defaultdict(list)
        for message in messages:
            due[self._connections[worker_of(message)]].append(message)
        try:
            for connection, own in due.items():
                connection.send(own)  # As one list, so that a request that they share goes once.
            while waiting := [connection for connection, own in due.items() if own]:
                for connection in cast(list[Connection], wait(waiting)):
                    sent = connection.recv()
                    if isinstance(sent, logging.LogRecord):
                        log.handle(sent)
                    elif isinstance(sent, HepafedError):
                        raise sent
                    else:
                        due[connection].pop()
                        yield sent
        except (EOFError, OSError):
            raise HepafedError(
                "A process that held simulated sites has ended. If no cause is given above, the "
                "machine may have run out of memory."
            ) from None


@contextmanager
def started(hosts: Sequence[Host]) -> Iterator[WorkerPool]:
    """A process for each host. Unlike Python's spawn, loky's does not rerun the user's script."""
    forking = may_fork()
    context: Any = multiprocessing.get_context("fork") if forking else get_context("loky")
    with ExitStack() as stack:
        connections: list[Connection] = []
        for host in hosts:
            ours, theirs = context.Pipe()
            connections.append(stack.enter_context(ours))
            with theirs:
                arguments = host, theirs, connections if forking else []
                process = context.Process(target=_serve, args=arguments, daemon=True)
                process.start()
            stack.callback(process.join)
            stack.callback(process.terminate)
        yield WorkerPool(connections)


def _serve(host: Host, connection: Connection, inherited: Sequence[Connection]) -> None:
    """Ends when its connection does, so that it cannot outlive a parent that was killed."""
    for each in inherited:
        each.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # A collection would copy every page that is shared with the parent.
    log.handlers = [QueueHandler(cast(Any, SimpleNamespace(put_nowait=connection.send)))]
    log.propagate = False
    with ExitStack() as stack, suppress(EOFError, ConnectionError):
        try:
            answer = stack.enter_context(host())
        except HepafedError as error:
            connection.recv()
            connection.send(HepafedError(str(error)))
            return
        while True:
            for message in connection.recv():
                connection.send(answer(message))
