"""What the coordinator keeps of each proposal: its file, its state, its journal, who approved."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field

from hepafed_server.coordinator.audit import AuditLog
from hepafed_shared import files
from hepafed_shared.arrays import Frozen
from hepafed_shared.protocol.consortium.documents import write_proposal
from hepafed_shared.protocol.consortium.fleet import Decision, RunState
from hepafed_shared.study.proposal import Proposal

Stored = TypeVar("Stored", bound=Frozen)


class Order(Frozen):
    """How to run a proposal."""

    format: Literal[1] = 1
    out: Path
    overwrite: bool = False
    patience: float = 60.0
    without: tuple[str, ...] = ()
    queued: float = 0.0
    """When it joined the queue."""

    def __str__(self) -> str:
        without = f", without {', '.join(self.without)}" if self.without else ""
        return f"into {self.out}{without}"


class Trail(Frozen):
    """What a run leaves for the lead to look at. None of it is confidential."""

    format: Literal[1] = 1
    order: Order | None = None
    """The last that it was run by."""
    losses: dict[str, dict[int, float]] = Field({})


class _Roster(Frozen):
    format: Literal[1] = 1
    keys: dict[str, str] = Field({})
    decisions: dict[str, Decision] = Field({})


@dataclass(frozen=True)
class Run:
    home: Path
    """Named by the proposal's fingerprint."""

    @property
    def proposal_file(self) -> Path:
        return self.home / "proposal.json"

    @property
    def journal(self) -> Path:
        return self.home / "journal.db"

    @property
    def given(self) -> Path:
        """The bundle that the proposal pins."""
        return self.home / "given"

    @property
    def order_file(self) -> Path:
        return self.home / "order.json"

    @property
    def lock(self) -> Path:
        return self.home / "lock"

    def offer(self, proposal: Proposal) -> None:
        """From now on the sites are told of it."""
        if self.state() is None:
            write_proposal(proposal, self.proposal_file)
            keys = {member.name: member.mask_key for member in proposal.roster}
            files.write(self.home / "roster.json", _Roster(keys=keys).model_dump_json())
            name, sites = proposal.study.name, proposal.roles.everyone
            self.keep(
                RunState(fingerprint=self.home.name, study=name, sites=sites, state="proposed")
            )

    def state(self) -> RunState | None:
        found = _read(RunState, self._state_file)
        if found is None or found.fingerprint != self.home.name:
            return None
        if found.state == "running" and not files.is_locked(self.lock):
            return found.model_copy(update={"state": "interrupted"})
        return found

    def keep(self, state: RunState) -> None:
        files.write(self.home / "state.json", state.model_dump_json())

    def change(self, **changes: Any) -> None:
        if state := self.state():
            self.keep(state.model_copy(update=changes))

    def changed(self) -> float:
        """When its state last did."""
        return self._state_file.stat().st_mtime

    def order(self) -> Order | None:
        return _read(Order, self.order_file)

    def trail(self) -> Trail:
        return _read(Trail, self.home / "trail.json") or Trail()

    def mark(self, **changes: Any) -> None:
        if (trail := self.trail().model_copy(update=changes)) != self.trail():
            files.write(self.home / "trail.json", trail.model_dump_json())

    def log(self, event: str, detail: str) -> None:
        AuditLog(self.home.parents[1]).add(event, detail, proposal=self.home.name)

    def lists(self, name: str, mask_key: str) -> bool:
        """Whether the site is on the roster. A run of release 0.1.0 left no keys to go by."""
        if roster := _read(_Roster, self.home / "roster.json"):
            return roster.keys.get(name) == mask_key
        return bool((state := self.state()) and name in state.sites)

    def decisions(self) -> dict[str, Decision]:
        return (_read(_Roster, self.home / "roster.json") or _Roster()).decisions

    def note(self, name: str, decision: Decision) -> None:
        roster = _read(_Roster, self.home / "roster.json")
        if roster and roster.decisions.get(name) != decision:
            noted = _Roster(keys=roster.keys, decisions=roster.decisions | {name: decision})
            files.write(self.home / "roster.json", noted.model_dump_json())

    @property
    def _state_file(self) -> Path:
        """Release 0.1.0 kept only the last run's, in the private folder itself."""
        own = self.home / "state.json"
        return own if own.exists() else self.home.parents[1] / "run.json"


def _read(kind: type[Stored], path: Path) -> Stored | None:
    try:
        found: Stored = _parsed(kind, path, files.stamp(path))
    except FileNotFoundError:
        return None
    return found


@lru_cache(1024)
def _parsed(kind: Any, path: Path, stamp: files.Stamp) -> Any:
    """Every site asks about every run, four times a minute."""
    return kind.model_validate_json(path.read_bytes())
