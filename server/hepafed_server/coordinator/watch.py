"""Keeps how a run stands where `status` finds it, on either side."""

import time
from collections.abc import Callable, Mapping

from hepafed_server.coordinator.control import Control
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.transport.federation import Progress
from hepafed_shared.protocol.consortium.fleet import RunState
from hepafed_shared.study.proposal import Proposal

_NOTICE_AFTER = 2.0
"""Seconds of silence before the sites that have not answered are named."""


class Watch:
    def __init__(
        self,
        coordinator: Coordinator,
        proposal: Proposal,
        control: Control | None = None,
        on_state: Callable[[RunState], None] = lambda state: None,
    ) -> None:
        self._coordinator, self._control, self._on_state = coordinator, control, on_state
        self._state = RunState(
            fingerprint=proposal.fingerprint,
            study=proposal.study.name,
            sites=proposal.roles.everyone,
        )
        self._since = time.monotonic()

    def progress(self, at: Progress) -> None:
        self._since = time.monotonic()
        self.update(stage=at.stage, exchanges=at.exchanges, expected=at.expected, waiting={})

    def waiting(self, reasons: Mapping[str, str]) -> None:
        if time.monotonic() - self._since < _NOTICE_AFTER:
            return
        if self._control and (attendance := self._control.attendance()):
            troubles = {site.name: site.trouble for site in attendance.sites}
            gone = "no longer enrolled; enrol it again, or make a new proposal"
            reasons = {site: troubles.get(site, gone) or why for site, why in reasons.items()}
        elif self._control:
            down = "the SuperLink is down; `hepafed coordinator start` must be running"
            reasons = dict.fromkeys(reasons, down)
        self.update(waiting=dict(reasons))

    def update(self, **changes: object) -> None:
        if (state := self._state.model_copy(update=changes)) != self._state:
            self._state = state
            self._coordinator.keep_run_state(state)
            self._on_state(state)
