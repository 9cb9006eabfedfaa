"""`site status`: whether the coordinator can be reached, and how the site's studies stand."""

from collections.abc import Iterator

from hepafed_client.daemon import books
from hepafed_client.daemon.auditing import audit_line
from hepafed_client.daemon.connection import LinkError
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.sync import connect, sync
from hepafed_shared import files
from hepafed_shared.arrays import Frozen
from hepafed_shared.protocol.consortium.documents import printable
from hepafed_shared.protocol.consortium.fleet import Health, Notice, RunState
from hepafed_shared.study.proposal import PROTOCOL, VERSION


class SiteStatus(Frozen):
    health: Health
    problems: list[str]
    """Each with its remedy."""
    name: str
    version: str = VERSION
    protocol: int = PROTOCOL
    running: bool
    coordinator: str
    admitted: bool
    runs: list[RunState]
    """Those that are open, and the last one."""
    waiting: dict[str, str]
    """The study of each proposal that waits for the steward, by fingerprint."""
    approvals: list[books.Account]
    last_entry: str

    def lines(self) -> Iterator[str]:
        state = "running" if self.running else "not running"
        yield f"The daemon of {self.name} is {state} (hepafed {self.version})."
        if self.admitted:
            yield f"The coordinator at {self.coordinator} answers, and admits this site."
        yield from self.problems
        approved = {account.fingerprint for account in self.approvals}
        for run in self.runs:
            yield from run.lines()
            if run.fingerprint in self.waiting:
                start = run.fingerprint[:8]
                yield f"  This site has not approved it. Read it: hepafed site approve DIR {start}"
            elif run.fingerprint not in approved:
                yield "  This site has not approved it."
        yield "Proposals:" if self.approvals else "No study has been approved."
        yield from (f"  {account.line}" for account in self.approvals)
        if self.last_entry:
            yield f"Last in the audit log: {self.last_entry}"


def site_status(folder: SiteFolder) -> SiteStatus:
    """It also brings the site and the coordinator up to date with each other."""
    settings, running = folder.settings(), files.is_locked(folder.daemon_lock)
    problems = [] if running else [f"Start it: hepafed site start {folder.path}"]
    if not settings.data.exists():
        problems.append(
            f"The data, {settings.data}, is missing. Set `data` in {folder.settings_file}."
        )
    notice: Notice | None = None
    with connect(folder) as connection:
        try:
            notice = sync(folder, connection)
        except LinkError as error:
            problems.append(f"Not connected. {error}")
    if notice and notice.trouble:
        problems.append(f"The coordinator says of this site: {printable(notice.trouble)}.")
    runs = notice.runs if notice else ()
    with folder.ledger() as ledger:
        if forgotten := folder.inbox.forgotten(ledger):
            problems.append(books.forgotten_message(forgotten))
        last = ledger.audit.last()
        return SiteStatus(
            health="down" if not running else "attention" if problems else "ok",
            problems=problems,
            name=settings.name,
            running=running,
            coordinator=connection.address,
            admitted=notice is not None,
            runs=[run for run in runs if not run.ended or run is runs[-1]],
            waiting=folder.inbox.waiting(ledger),
            approvals=books.accounts(ledger),
            last_entry=audit_line(last).strip() if last else "",
        )
