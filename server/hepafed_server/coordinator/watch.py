"""Keeps how a run stands where `status` finds it, on either side."""

import gc
import time
from collections.abc import Callable, Mapping

from hepafed_server.coordinator.control import Control
from hepafed_server.coordinator.runs import Run
from hepafed_server.transport.federation import Progress
from hepafed_shared.protocol.consortium.fleet import RunState

_NOTICE_AFTER = 2.0
"""Seconds of silence before the sites that have not answered are named."""


class Watch:
    def __init__(
        self,
        run: Run,
        control: Control | None = None,
        on_state: Callable[[RunState], None] = lambda state: None,
    ) -> None:
        self._run, self._control, self._on_state = run, control, on_state
        state = run.state()
        assert state
        self._state, self._since = state, time.monotonic()

    def progress(self, at: Progress) -> None:
        gc.collect(0)  # The last exchange's HTTP responses are in cycles, with all of their bytes.
        self._since = time.monotonic()
        if at.losses:
            self._run.mark(losses=self._run.trail().losses | at.losses)
        self.update(
            stage=at.stage,
            exchanges=at.exchanges,
            expected=at.expected,
            waiting={},
            answered=self._state.answered | dict(at.answered),
        )

    def waiting(self, reasons: Mapping[str, str]) -> None:
        if time.monotonic() - self._since < _NOTICE_AFTER:
            return
        if self._control and (attendance := self._control.attendance()):
            troubles = {site.name: site.trouble for site in attendance.sites}
            gone = "no longer enrolled; enrol it again, or finish with `run --without`"
            reasons = {site: troubles.get(site, gone) or why for site, why in reasons.items()}
        elif self._control:
            down = "the SuperLink is down; `hepafed coordinator start` must be running"
            reasons = dict.fromkeys(reasons, down)
        self.update(waiting=dict(reasons))

    def update(self, **changes: object) -> None:
        if (state := self._state.model_copy(update=changes)) != self._state:
            self._state = state
            self._run.keep(state)
            self._on_state(state)
