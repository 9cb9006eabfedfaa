"""What the coordinator last said, and the proposals that wait for the steward."""

from dataclasses import dataclass
from pathlib import Path

from hepafed_client.site.ledger import Ledger
from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import chosen, read_proposal
from hepafed_shared.protocol.consortium.fleet import Decision, Notice, RunState
from hepafed_shared.study.file import MOST_BYTES
from hepafed_shared.study.proposal import Proposal

_MOST_WAITING = 100


@dataclass(frozen=True)
class Inbox:
    folder: Path

    def runs(self) -> dict[str, RunState]:
        path = self.folder / "notice.json"
        notice = Notice.model_validate_json(path.read_bytes()) if path.exists() else Notice()
        return {run.fingerprint: run for run in notice.runs}

    def file(self, fingerprint: str) -> Path:
        return self.folder / f"{fingerprint}.proposal"

    def receive(self, notice: Notice) -> None:
        """A proposal is only stored here. It is read, like any file, when the steward opens it."""
        still_open = [run.fingerprint for run in notice.runs if not run.ended][-_MOST_WAITING:]
        for path in self.folder.glob("*.proposal"):
            if path.stem not in still_open:
                path.unlink(missing_ok=True)
        for fingerprint, text in notice.proposals.items():
            if fingerprint in still_open and len(text) <= MOST_BYTES:
                files.write(self.file(fingerprint), text)
        if notice.runs != tuple(self.runs().values()):
            files.write(self.folder / "notice.json", Notice(runs=notice.runs).model_dump_json())

    def decline(self, fingerprint: str, decision: Decision) -> None:
        files.write(self.folder / f"{fingerprint}.declined", decision.model_dump_json())

    def decisions(self, ledger: Ledger) -> dict[str, Decision]:
        """On this coordinator's proposals. It hears nothing of any other's."""
        approvals, found = ledger.approvals(), {}
        for fingerprint in self.runs():
            if fingerprint in approvals:
                found[fingerprint] = Decision(state=approvals[fingerprint].state)
            elif (declined := self.folder / f"{fingerprint}.declined").exists():
                found[fingerprint] = Decision.model_validate_json(declined.read_bytes())
            elif self.file(fingerprint).exists():
                found[fingerprint] = Decision(state="received")
        return found

    def waiting(self, ledger: Ledger) -> dict[str, str]:
        """The study of each proposal that the steward has yet to decide on."""
        runs, decisions = self.runs(), self.decisions(ledger)
        return {
            own: runs[own].study for own in runs if decisions.get(own) == Decision(state="received")
        }

    def proposal(self, ledger: Ledger, which: str | None) -> Proposal:
        """From a file, by the start of its fingerprint, or else the only one that waits."""
        if which and Path(which).is_file():
            return read_proposal(Path(which))
        held = {own: run.study for own, run in self.runs().items() if self.file(own).exists()}
        fingerprint = chosen(which, held if which else self.waiting(ledger))
        if (proposal := read_proposal(self.file(fingerprint))).fingerprint != fingerprint:
            raise HepafedError("The coordinator sent another proposal than the one that it named.")
        return proposal

    def forgotten(self, ledger: Ledger) -> list[RunState]:
        """The runs in which the coordinator has had an answer that the ledger does not know of."""
        approvals = ledger.approvals()
        return [
            run
            for own, run in self.runs().items()
            for last in run.answered.values()
            if own not in approvals or (last >= 0 and not ledger.answered(own, last))
        ]
