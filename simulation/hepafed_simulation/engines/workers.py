"""Processes that each keep some of a simulation's sites, and answer their messages.

Threads would not do: a step is hundreds of short calls, and they would spend their time passing
the interpreter back and forth.
"""

import gc
import logging
import multiprocessing
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from types import SimpleNamespace
from typing import Any, cast

from flwr.app import Message
from joblib.externals.loky.backend import get_context

from hepafed_client.site.logs import log
from hepafed_shared.arrays import one_thread
from hepafed_shared.errors import HepafedError
from hepafed_shared.forking import may_fork

Host = Callable[[], AbstractContextManager[Callable[[Message], Message]]]


def seconds_to_start() -> float:
    if multiprocessing.parent_process():
        return float("inf")  # This is itself a worker, among others that have the other cores.
    return 0.5 if may_fork() else 5.0


class WorkerPool:
    def __init__(self, connections: Mapping[int, Connection]) -> None:
        self._connections = connections

    def answers(self, messages: Sequence[Message]) -> Iterator[Message]:
        """To at most one message for each node. Read it to its end before asking again."""
        try:
            waiting = [self._connections[message.metadata.dst_node_id] for message in messages]
            for connection, message in zip(waiting, messages, strict=True):
                connection.send(message)
            while waiting:
                for connection in cast(list[Connection], wait(waiting)):
                    sent = connection.recv()
                    if isinstance(sent, logging.LogRecord):
                        log.handle(sent)
                    elif isinstance(sent, HepafedError):
                        raise sent
                    else:
                        waiting.remove(connection)
                        yield sent
        except (EOFError, OSError):
            raise HepafedError(
                "A process that held simulated sites has ended. If no cause is given above, the "
                "machine may have run out of memory."
            ) from None


@contextmanager
def started(hosts: Mapping[int, Host]) -> Iterator[WorkerPool]:
    """A process for each node. Unlike Python's spawn, loky's does not rerun the user's script."""
    forking = may_fork()
    context: Any = multiprocessing.get_context("fork") if forking else get_context("loky")
    with ExitStack() as stack:
        connections: dict[int, Connection] = {}
        for node, host in hosts.items():
            ours, theirs = context.Pipe()
            connections[node] = stack.enter_context(ours)
            with theirs:
                arguments = host, theirs, list(connections.values()) if forking else []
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
    with one_thread(), ExitStack() as stack, suppress(EOFError, ConnectionError):
        try:
            answer = stack.enter_context(host())
        except HepafedError as error:
            connection.recv()
            connection.send(HepafedError(str(error)))
            return
        while True:
            connection.send(answer(connection.recv()))
