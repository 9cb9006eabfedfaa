"""Work on several cores, in copies of this process."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from joblib import cpu_count

T = TypeVar("T")


def may_fork() -> bool:
    """A fork starts at once and shares memory, but would keep any lock that another thread held.
    Beside a GPU, torch's backward pass has threads of its own."""
    torch = sys.modules.get("torch")
    alone = threading.active_count() == 1 and not (torch and torch.accelerator.is_available())
    return sys.platform == "linux" and alone


def results_of(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """The jobs may be closures, since only their results are pickled. They must have no other
    effect: those of a copy that fails are run again here, which raises the error."""
    spare = may_fork() and not multiprocessing.parent_process()
    count = min(cpu_count(), len(jobs)) if jobs and spare else 1
    results: list[Any] = [None] * len(jobs)
    with ExitStack() as stack:
        pipes: list[Connection] = []
        for first in range(1, count):
            ours, theirs = multiprocessing.Pipe(duplex=False)
            pipes.append(stack.enter_context(ours))
            with theirs:
                arguments = jobs[first::count], theirs, pipes
                process = multiprocessing.get_context("fork").Process(target=_send, args=arguments)
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
        results[::count] = [job() for job in jobs[::count]]
        for first, pipe in enumerate(pipes, 1):
            try:
                results[first::count] = pipe.recv()
            except (EOFError, OSError):
                results[first::count] = [job() for job in jobs[first::count]]
    return results


def _send(
    jobs: Sequence[Callable[[], object]], pipe: Connection, inherited: Sequence[Connection]
) -> None:
    for each in inherited:  # So that it cannot wait for ever on a parent that was killed.
        each.close()
    with suppress(BaseException):
        pipe.send([job() for job in jobs])
