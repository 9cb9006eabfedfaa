"""One proposal: what it asks, and the steward's decision."""

from hepafed.console.app import Done, Page, Visit
from hepafed.console.background import Background
from hepafed_client.daemon import approval, books
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.status import SiteStatus
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.proposal import Proposal


def received(folder: SiteFolder, visit: Visit) -> Proposal:
    """The one whose whole fingerprint is in the page's address."""
    with folder.ledger() as ledger:
        proposal = folder.inbox.proposal(ledger, _fingerprint(folder, visit))
    approval.require_fingerprint(proposal, visit.path["fingerprint"])
    return proposal


def show(folder: SiteFolder, status: Background[SiteStatus], visit: Visit) -> Page:
    status.result()  # It tells the lead of a decision, and hears how far the run is.
    fingerprint = visit.path["fingerprint"]
    with folder.ledger() as ledger:
        account = next((a for a in books.accounts(ledger) if a.fingerprint == fingerprint), None)
        decision = folder.inbox.decisions(ledger).get(fingerprint)
    values = {"fingerprint": fingerprint, "account": account, "decision": decision}
    if account and not visit["read"]:
        run, held = folder.inbox.runs().get(fingerprint), folder.inbox.file(fingerprint).exists()
        return Page("site/approved.html", values | {"run": run, "held": held})
    proposal = received(folder, visit)
    found = {
        "preview": approval.preview(folder, proposal),
        "settled": approval.settled(folder, proposal),
    }
    return Page("site/proposal.html", values | found)


def approve(folder: SiteFolder, visit: Visit) -> Done:
    proposal = received(folder, visit)
    if settled := approval.settled(folder, proposal):
        return Done(settled)
    seen = approval.Review(proposal, [], visit["data"], visit.number("decided"))
    approval.approve(folder, seen, by=visit.by, confirmed=bool(visit["confirmed"]))
    return Done("Approved. The lead can start the study once every site has approved it.")


def decline(folder: SiteFolder, visit: Visit) -> Done:
    fingerprint = _fingerprint(folder, visit)
    with folder.ledger() as ledger:
        books.require_decided(ledger, fingerprint, visit.number("decided"))
    study = books.decline(folder, fingerprint, visit["reason"], by=visit.by)
    return Done(f"Declined {study}. The lead will see that, with your reason.", "/")


def withdraw(folder: SiteFolder, visit: Visit) -> Done:
    (before,) = books.revoke(folder, visit.path["fingerprint"], by=visit.by)
    if before.state != "approved":
        return Done("This approval had ended already.")
    return Done(
        "Withdrawn. Nothing more leaves for this study, and its copy of the data is deleted."
    )


def _fingerprint(folder: SiteFolder, visit: Visit) -> str:
    fingerprint = visit.path["fingerprint"]
    if not (fingerprint in folder.inbox.runs() and folder.inbox.file(fingerprint).exists()):
        raise HepafedError("This proposal is not open here. The lead may have cancelled it.")
    return fingerprint
