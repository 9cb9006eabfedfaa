"""Work that a page does not wait long for, such as a connection that times out."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from threading import Lock, Thread
from typing import Generic, TypeVar

T = TypeVar("T")
_PATIENCE = 1.5
"""Seconds."""


class Background(Generic[T]):
    def __init__(self, work: Callable[[], T], source: Callable[[], Hashable] = object) -> None:
        """The work is done again once `source` gives something else. By default it always does."""
        self._work, self._source, self._lock = work, source, Lock()
        self._job: Future[T] | None = None
        self._began_on: Hashable = None
        self._delivered = False
        self.last: T | None = None

    def result(self) -> T | None:
        """None while it is under way. It raises what the work raised."""
        with self._lock:
            source = self._source()
            if self._job is None or (self._delivered and source != self._began_on):
                self._job, self._began_on, self._delivered = Future(), source, False
                Thread(target=self._run, args=[self._job], daemon=True).start()
            job = self._job
        if not wait([job], _PATIENCE).done:
            return None
        with self._lock:
            self._delivered |= job is self._job
        self.last = job.result()
        return self.last

    def _run(self, job: Future[T]) -> None:
        try:
            job.set_result(self._work())
        except Exception as error:
            job.set_exception(error)
