"""`site approve`: the policy's verdict, then the steward's."""

import logging
from collections.abc import Callable

from hepafed_client.daemon.export import Export
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.node import site_of
from hepafed_client.daemon.screen import Section, sections
from hepafed_client.site.logs import log
from hepafed_client.site.vetting import RefusalError
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.proposal import Proposal


def approve(
    folder: SiteFolder, proposal: Proposal, agrees: Callable[[list[Section]], bool]
) -> bool:
    """Approves the proposal if the steward `agrees` to what they are shown."""
    settings = folder.settings()
    data = Export(settings.data, settings.mapping)
    with folder.ledger() as ledger:
        site = site_of(folder, settings, ledger, data)
        try:
            plan = site.review(proposal)
            patients = data(proposal.study)
            if not agrees(sections(site, settings, folder.invitation(), proposal, plan, patients)):
                return False
            if data(proposal.study).fingerprint() != patients.fingerprint():
                raise HepafedError("The data changed while you were reading. Approve it again.")
            site.approve(proposal)
        except RefusalError as refusal:
            log.addHandler(logging.NullHandler())  # The steward is told by the error itself.
            site.refuse(proposal.fingerprint, refusal.code, str(refusal))
            raise
    return True
