"""`site status`: whether the coordinator can be reached, and how the site's studies stand."""

from collections.abc import Iterator
from contextlib import closing

from hepafed_client.daemon import books
from hepafed_client.daemon.connection import Connection, LinkError
from hepafed_client.daemon.folder import SiteFolder
from hepafed_shared import files
from hepafed_shared.study.proposal import VERSION


def status_lines(folder: SiteFolder) -> Iterator[str]:
    settings, running = folder.settings(), files.is_locked(folder.daemon_lock)
    state = "running" if running else "not running"
    yield f"The daemon of {settings.name} is {state} (hepafed {VERSION})."
    if not running:
        yield f"  Start it: hepafed site start {folder.path}"
    if not settings.data.exists():
        yield f"The data, {settings.data}, is missing. Set `data` in {folder.settings_file}."

    run = None
    with closing(Connection(folder.invitation(), folder.node_key())) as connection:
        try:
            run = connection.check()
            yield f"The coordinator at {connection.address} answers, and admits this site."
        except LinkError as error:
            yield f"Not connected. {error}"
    yield from run.lines() if run else ()

    with folder.ledger() as ledger:
        approvals = ledger.approvals()
        if run and run.fingerprint not in approvals:
            yield "  This site has not approved it. Ask the lead for the proposal."
        yield "Proposals:" if approvals else "No study has been approved."
        yield from (f"  {books.standing(ledger, approval)}" for approval in approvals.values())
        for entry in list(ledger.audit.entries())[-1:]:
            yield f"Last in the audit log: {books.audit_line(entry).strip()}"
