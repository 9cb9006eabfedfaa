"""The connection, what waits for the steward, and the two files that make the connection."""

from starlette.responses import Response

from hepafed.console.app import Done, Page, Visit, download
from hepafed.console.background import Background
from hepafed_client.daemon import books, changes
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.status import SiteStatus
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import Invitation


def show(folder: SiteFolder, status: Background[SiteStatus], visit: Visit) -> Page:
    found, runs = status.result() or status.last, folder.inbox.runs()
    with folder.ledger() as ledger:
        decisions = folder.inbox.decisions(ledger)
        values = {"waiting": folder.inbox.waiting(ledger), "accounts": books.accounts(ledger)[::-1]}
    declined = [
        runs[own] for own in runs if own in decisions and decisions[own].state == "declined"
    ]
    return Page(
        "site/overview.html", values | {"status": found, "runs": runs, "declined": declined}
    )


def show_keys(folder: SiteFolder, visit: Visit) -> Page:
    values = {"identity": folder.identity(), "invitation": folder.invitation()}
    return Page("site/keys.html", values | {"settings": folder.settings()})


def identity(folder: SiteFolder, visit: Visit) -> Response:
    own = folder.identity()
    return download(f"identity-{own.name}.json", [own.text()])


def read_invitation(folder: SiteFolder, visit: Visit) -> Page:
    if not visit.uploads:
        raise HepafedError("Choose the lead's invitation.json first.")
    name, content = visit.uploads[0]
    return Page("site/invitation.html", {"invitation": Invitation.parse(content, name)})


def trust(folder: SiteFolder, visit: Visit) -> Done:
    invitation = Invitation.parse(visit["invitation"].encode(), "The invitation")
    changes.trust(folder, invitation, by=visit.by)
    return Done(f"This site connects to {invitation.address}, and nowhere else.", "/")
