"""Runs the queued studies in turn, under `coordinator start`. The queue is on disk."""

import os
import sys
import time
from functools import partial
from multiprocessing.process import BaseProcess

from hepafed_server.coordinator import children
from hepafed_server.coordinator.control import Attendance, connected
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.nodes import log
from hepafed_server.coordinator.runs import Order, Run
from hepafed_shared import files
from hepafed_shared.errors import DiskError, HepafedError
from hepafed_shared.protocol.consortium.documents import read_proposal
from hepafed_shared.protocol.consortium.fleet import RunState
from hepafed_shared.study.columns import token

_PAUSE = 60.0
"""Seconds before a run that was killed, or that found the disk full, is resumed."""


def unready(run: Run, state: RunState, order: Order, attendance: Attendance) -> list[str]:
    """The sites that a queued run waits for. One that has begun waits for them itself."""
    here = {site.name for site in attendance.sites if site.connected}
    approved = {site for site, own in run.decisions().items() if own.state == "approved"}
    wanted = (
        ()
        if state.answered
        else (site for site in state.sites if token(site) not in map(token, order.without))
    )
    return sorted(set(wanted) - (here & approved))


class Queue:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator, self._not_before = coordinator, 0.0
        self._active: tuple[BaseProcess, Run, Order] | None = None

    def step(self) -> None:
        """Ends a run whose order was changed or withdrawn, and starts the first that is ready."""
        if self._active:
            process, run, order = self._active
            if run.order() == order:
                if process.is_alive():
                    return
                if process.exitcode:
                    self._not_before = time.monotonic() + _PAUSE
                else:
                    run.order_file.unlink(missing_ok=True)
            self.close()
        if time.monotonic() > self._not_before and not files.is_locked(self._coordinator.run_lock):
            self._start_next()

    def close(self) -> None:
        if self._active:
            children.end(self._active[0])
        self._active = None

    def _start_next(self) -> None:
        runs = self._coordinator.runs()
        queued = [(order, run, state) for run, state in runs if (order := run.order())]
        for order, run, state in sorted(queued, key=lambda entry: entry[0].queued):
            if state.ended:
                run.order_file.unlink(missing_ok=True)
                continue
            with connected(self._coordinator.private) as control:
                attendance = control.attendance()
            if attendance and not unready(run, state, order, attendance):
                log.info("Running %s (%s).", state.study, state.fingerprint[:8])
                self._active = children.forked(partial(self._work, run, order)), run, order
                return

    def _work(self, run: Run, order: Order) -> None:
        from hepafed_server.coordinator.run import run as conduct

        try:
            conduct(self._coordinator, read_proposal(run.proposal_file), order)
            log.info("Finished %s. Its results are in %s.", run.home.name[:8], order.out)
        except DiskError as error:
            log.warning("%s", error)
            sys.exit(os.EX_TEMPFAIL)
        except Exception as error:
            expected = isinstance(error, HepafedError)
            log.error("Stopped %s: %s", run.home.name[:8], error, exc_info=not expected)
            run.change(state="stopped", reason=str(error))
