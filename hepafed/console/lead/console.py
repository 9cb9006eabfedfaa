"""The lead's console: its pages, by address."""

from functools import partial

from hepafed.console.app import Console, Handlers
from hepafed.console.lead import drafting, sites, studies
from hepafed.console.lead.rehearsals import Rehearsals
from hepafed_server.coordinator.folder import Coordinator

_TABS = {"Studies": "/", "Sites": "/sites", "Audit log": "/audit"}
_PAGES: Handlers[Coordinator] = {
    "/": studies.show_all,
    "/audit": studies.show_audit,
    "/sites": sites.show,
    "/sites/invitation.json": sites.invitation,
    "/sites/remove": sites.show_removal,
    "/drafts": drafting.show_new,
    "/drafts/{name}": drafting.show,
    "/drafts/{name}/text": drafting.show_text,
    "/drafts/{name}/study.toml": drafting.study_file,
    "/drafts/{name}/rehearsal/results/{file:path}": drafting.rehearsed_file,
    "/drafts/{name}/proposal": drafting.show_proposal,
    "/studies/{fingerprint}": studies.show,
    "/studies/{fingerprint}/without": studies.show_without,
    "/studies/{fingerprint}/proposal.json": studies.proposal_file,
    "/studies/{fingerprint}/model.zip": studies.model,
    "/studies/{fingerprint}/results/{file:path}": studies.result_file,
}
_ACTIONS: Handlers[Coordinator] = {
    "/sites/read": sites.read_identities,
    "/sites/enrol": sites.enrol,
    "/sites/remove": sites.remove,
    "/drafts/create": drafting.create,
    "/drafts/{name}/save": drafting.save,
    "/drafts/{name}/text/save": drafting.save_text,
    "/drafts/{name}/proposal/propose": drafting.propose,
    "/studies/{fingerprint}/start": studies.start,
    "/studies/{fingerprint}/without": studies.finish_without,
    "/studies/{fingerprint}/cancel": studies.cancel,
}


def lead_console(coordinator: Coordinator) -> Console:
    console = Console("Study lead", lambda: coordinator.invitation().address, _TABS)
    for address, page in _PAGES.items():
        console.page(address, partial(page, coordinator))
    for address, action in _ACTIONS.items():
        console.action(address, partial(action, coordinator))
    both = coordinator, Rehearsals()
    console.page("/drafts/{name}/rehearsal", partial(drafting.show_rehearsal, *both))
    console.action("/drafts/{name}/rehearsal/start", partial(drafting.rehearse, *both))
    console.action("/drafts/{name}/rehearsal/stop", partial(drafting.stop_rehearsal, *both))
    console.action("/drafts/{name}/delete", partial(drafting.delete, *both))
    return console
