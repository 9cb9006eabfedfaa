"""`site approve`: the policy's verdict, then the steward's."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from hepafed_client.daemon.books import forgotten_message
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.node import site_of
from hepafed_client.daemon.screen import Section, sections
from hepafed_client.site.logs import log
from hepafed_client.site.site import Site
from hepafed_client.site.vetting import RefusalError
from hepafed_shared.data.loading import load_site
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.wire import Code
from hepafed_shared.study.proposal import Proposal


@dataclass(frozen=True)
class Review:
    """What the steward is shown, and the data that it describes."""

    proposal: Proposal
    sections: list[Section]
    data: str


def settled(folder: SiteFolder, proposal: Proposal) -> str | None:
    """Why there is nothing to approve: the run has finished, or is under way on its snapshot."""
    with folder.ledger() as ledger, suppress(HepafedError):
        approval = ledger.approvals().get(fingerprint := proposal.fingerprint)
        if approval and approval.state == "finished":
            return "This study has finished already."
        if approval and ledger.used(fingerprint):
            kept = folder.snapshots.load(fingerprint).fingerprint() == approval.data
            return (
                "Approved already. The run goes on with the data as it was then." if kept else None
            )
    return None


def review(folder: SiteFolder, proposal: Proposal) -> Review:
    """Raises HepafedError if the policy, the ledger or the data rule the study out."""
    with _site(folder, proposal) as site:
        plan, patients = site.review(proposal), _read(folder, proposal)
        shown = sections(site, folder.settings(), folder.invitation(), proposal, plan, patients)
    return Review(proposal, shown, patients.fingerprint())


def approve(folder: SiteFolder, seen: Review, *, by: str, confirmed: bool) -> None:
    """`confirmed` says that the steward has vouched for the roster's keys."""
    proposal, patients = seen.proposal, _read(folder, seen.proposal)
    if patients.fingerprint() != seen.data:
        raise HepafedError("The data changed while you were reading. Approve it again.")
    with _site(folder, proposal, patients) as site:
        earlier = site.ledger.approvals().get(fingerprint := proposal.fingerprint)
        run = folder.inbox.runs().get(fingerprint)
        if run and run.answered and earlier and earlier.data != seen.data:
            message = "This run has begun on other data. Restore it, or ask for a new proposal."
            raise RefusalError(Code.DATA_CHANGED, message)
        site.approve(
            proposal,
            lambda: folder.snapshots.keep(fingerprint, patients),
            by=by,
            confirmed=confirmed,
        )


def _read(folder: SiteFolder, proposal: Proposal) -> Patients:
    settings = folder.settings()
    return load_site(proposal.study, settings.data, mapping=settings.mapping)


@contextmanager
def _site(
    folder: SiteFolder, proposal: Proposal, patients: Patients | None = None
) -> Iterator[Site]:
    """The site as it stands. A refusal goes into its audit log."""
    settings = folder.settings()
    with folder.ledger() as ledger:
        site = site_of(
            folder,
            settings,
            ledger,
            lambda _: _read(folder, proposal) if patients is None else patients,
        )
        with ledger.writing():
            ledger.note_policy(settings.policy)
        try:
            if forgotten := folder.inbox.forgotten(ledger):
                raise RefusalError(Code.LEDGER_BEHIND, forgotten_message(forgotten))
            yield site
        except RefusalError as refusal:
            log.addHandler(logging.NullHandler())  # The steward is told by the error itself.
            site.refuse(proposal.fingerprint, refusal.code, str(refusal))
            raise
