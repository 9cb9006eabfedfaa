"""`site approve`: the policy's verdict, then the steward's."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from hepafed_client.daemon.books import decided, forgotten_message, require_decided
from hepafed_client.daemon.budget import Cost, cost_of
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.node import site_of
from hepafed_client.daemon.roster import unconfirmed
from hepafed_client.daemon.screen import Section, sections
from hepafed_client.site.logs import log
from hepafed_client.site.site import Site
from hepafed_client.site.vetting import RefusalError
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.data.loading import load_site
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import spaced
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.wire import Code
from hepafed_shared.study.proposal import Proposal


@dataclass(frozen=True)
class Review:
    """What the steward is shown, and the data that it describes."""

    proposal: Proposal
    sections: list[Section]
    data: str
    decided: int = 0
    """How often the site had decided on the proposal by then."""


@dataclass(frozen=True)
class Preview:
    """As much of a review as can be given, and what stands in the way of approving."""

    review: Review
    objection: str = ""
    """Of the policy or the ledger."""
    fault: str = ""
    """In the data."""
    patients: int = 0
    unconfirmed: Sequence[str] = ()
    cost: Cost | None = None


def require_fingerprint(proposal: Proposal, fingerprint: str) -> None:
    if "".join(fingerprint.lower().split()) != proposal.fingerprint:
        raise HepafedError(
            f"Not approved: this proposal has another fingerprint, {spaced(proposal.fingerprint)}."
        )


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
        return Review(
            proposal, shown, patients.fingerprint(), decided(site.ledger, proposal.fingerprint)
        )


def preview(folder: SiteFolder, proposal: Proposal) -> Preview:
    """It logs nothing, and leaves the ledger's verification to `approve`."""
    settings, objection, fault, data, size = folder.settings(), "", "", "", 0
    with folder.ledger() as ledger:
        site = site_of(folder, settings, ledger, lambda _: _read(folder, proposal))
        count = decided(ledger, proposal.fingerprint)
        try:
            plan = site.review(proposal, verify=False)
        except RefusalError as refusal:
            if refusal.code != Code.AGAINST_POLICY:
                return Preview(Review(proposal, [], "", count), str(refusal))
            plan, objection = plan_of(proposal.study, proposal.roles), str(refusal)
        described = partial(sections, site, settings, folder.invitation(), proposal, plan)
        try:
            shown = described(patients := _read(folder, proposal))
            data, size = patients.fingerprint(), len(patients)
        except HepafedError as error:
            shown, fault = described(None), str(error)
        return Preview(
            Review(proposal, shown, data, count),
            objection,
            fault,
            size,
            unconfirmed(site.name, ledger, proposal),
            cost_of(site, proposal, plan),
        )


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

        def keep() -> None:
            require_decided(site.ledger, fingerprint, seen.decided + 1)  # With this approval.
            folder.snapshots.keep(fingerprint, patients)

        site.approve(proposal, keep, by=by, confirmed=confirmed)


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
