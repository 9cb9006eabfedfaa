"""`coordinator status`: who is connected, how far the studies are, and what needs doing."""

import shutil
from collections.abc import Iterator
from datetime import UTC, datetime

from hepafed_server.coordinator import certificates
from hepafed_server.coordinator.control import Attendance, Presence, connected
from hepafed_server.coordinator.folder import Coordinator
from hepafed_shared.arrays import Frozen
from hepafed_shared.protocol.consortium.documents import printable
from hepafed_shared.protocol.consortium.fleet import Decision, Health, RunState
from hepafed_shared.study.proposal import PROTOCOL, VERSION

_LITTLE_ROOM = 200e6
_DECISIONS = {
    "approved": "Approved",
    "received": "Waiting for the steward",
    "declined": "Declined",
    "revoked": "Revoked",
    None: "Not yet received",
}


class StudyStatus(Frozen):
    run: RunState
    queued: bool
    decisions: dict[str, Decision]
    journal_bytes: int

    def lines(self) -> Iterator[str]:
        yield from self.run.lines()
        if self.queued and self.run.state != "running":
            yield "  `start` runs it in turn, once its sites are ready, and logs any failure."
        elif self.run.state in ("interrupted", "stopped"):
            yield "  `hepafed coordinator run` or `queue` resumes it, and `cancel` ends it."
        states = {s: own.state if (own := self.decisions.get(s)) else None for s in self.run.sites}
        for state, title in _DECISIONS.items() if not self.run.ended else ():
            if sites := [site for site in states if states[site] == state]:
                yield f"  {title} ({len(sites)} of {len(states)}): {', '.join(sites)}."
        for site, decision in self.decisions.items():
            if decision.reason and not self.run.ended:
                yield f"  {site} says: {printable(decision.reason)}"


class CoordinatorStatus(Frozen):
    health: Health
    problems: list[str]
    """Each with its remedy. A site's own is beside its name."""
    version: str = VERSION
    protocol: int = PROTOCOL
    address: str
    running: bool
    certificate_valid: bool
    certificate_expires: datetime
    enrolled: list[str]
    sites: list[Presence]
    studies: list[StudyStatus]

    def lines(self) -> Iterator[str]:
        state = "running" if self.running else "not running"
        yield f"The coordinator at {self.address} is {state} (hepafed {self.version})."
        if self.certificate_valid:
            yield f"Its certificate is valid until {self.certificate_expires:%Y-%m-%d}."
        if self.running:
            here = sum(site.connected for site in self.sites)
            yield f"{here} of {len(self.sites)} enrolled sites are connected."
            width = max((len(site.name) for site in self.sites), default=0)
            yield from (f"  {site.name:{width}}  {described(site)}" for site in self.sites)
        else:
            yield f"Enrolled: {', '.join(self.enrolled) or 'no site'}."
        yield from self.problems
        for study in self.studies:
            yield from study.lines() if not study.run.ended or study is self.studies[-1] else ()
        if not self.studies:
            yield "No study has been run."


def coordinator_status(coordinator: Coordinator) -> CoordinatorStatus:
    with connected(coordinator.private) as control:
        attendance = control.attendance()
    address, (begins, ends) = coordinator.invitation().address, coordinator.certificate_period()
    if authority := coordinator.invitation().authority:
        begins = max(begins, certificates.certificate_of(authority.encode()).not_valid_before_utc)
    valid, problems = begins <= (now := datetime.now(UTC)) <= ends, []
    if not attendance:
        problems.append(f"Start it: hepafed coordinator start {coordinator.path}")
    if not valid or ends - now < certificates.RENEW_WITHIN:
        problems.append(
            f"Sites accept the certificate only from {begins:%Y-%m-%d} to {ends:%Y-%m-%d}. Check "
            "the clock. `start` renews its own, and `hepafed coordinator rekey` installs another."
        )
    if (free := shutil.disk_usage(coordinator.private).free) < _LITTLE_ROOM:
        problems.append(f"The disk has {free / 1e6:.0f} MB left. Run: hepafed coordinator prune")
    problems += _unseen(attendance, address) if attendance else ()
    studies = [
        StudyStatus(
            run=state,
            queued=run.order() is not None,
            decisions=run.decisions(),
            journal_bytes=run.journal.stat().st_size if run.journal.exists() else 0,
        )
        for run, state in coordinator.runs()
    ]
    sites = list(attendance.sites) if attendance else []
    halted = any(own.run.state in ("stopped", "interrupted") for own in studies)
    amiss = problems or halted or any(site.trouble for site in sites)
    return CoordinatorStatus(
        health="down" if not (attendance and valid) else "attention" if amiss else "ok",
        problems=problems,
        address=address,
        running=attendance is not None,
        certificate_valid=valid,
        certificate_expires=ends,
        enrolled=[site.name for site in coordinator.enrolled()],
        sites=sites,
        studies=studies,
    )


def _unseen(attendance: Attendance, address: str) -> Iterator[str]:
    if any(not (site.connected or site.trouble) for site in attendance.sites):
        yield (
            f"A site that cannot reach {address}, or refuses its certificate, is not seen here. "
            "Its steward's `hepafed site status` names the cause."
        )
    if attendance.stranger:
        yield (
            f"A key that is not enrolled was turned away, last from {attendance.stranger}. If that "
            "is a site of yours, enrol its current identity.json."
        )


def described(site: Presence) -> str:
    if site.connected:
        state = "connected, as a stock SuperNode" if site.stock else "connected"
    elif site.heard:
        state = f"not connected; last heard {datetime.fromtimestamp(site.heard):%Y-%m-%d %H:%M:%S}"
    else:
        state = "not connected"
    return f"{state}: {site.trouble}" if site.trouble else state
