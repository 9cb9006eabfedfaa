"""The steward's console: its pages, by address."""

from functools import partial

from hepafed.console.app import Console, Handlers
from hepafed.console.background import Background
from hepafed.console.site import data, overview, proposal, records
from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.daemon.status import site_status

_TABS = {
    "Studies": "/",
    "Policy": "/policy",
    "Budget": "/budget",
    "Audit log": "/audit",
    "Keys": "/keys",
}
_PAGES: Handlers[SiteFolder] = {
    "/proposals/{fingerprint}/data": data.show,
    "/policy": records.show_policy,
    "/audit/export": records.export,
    "/keys": overview.show_keys,
    "/keys/identity.json": overview.identity,
}
_ACTIONS: Handlers[SiteFolder] = {
    "/proposals/{fingerprint}/approve": proposal.approve,
    "/proposals/{fingerprint}/decline": proposal.decline,
    "/proposals/{fingerprint}/withdraw": proposal.withdraw,
    "/proposals/{fingerprint}/data/check": data.check,
    "/proposals/{fingerprint}/data/save": data.save,
    "/policy/save": records.save_policy,
    "/keys/read": overview.read_invitation,
    "/keys/trust": overview.trust,
}


def site_console(folder: SiteFolder) -> Console:
    console = Console("Data steward", lambda: folder.settings().name, _TABS)
    status = Background(partial(site_status, folder))
    verdict = Background(partial(records.verdict, folder), partial(records.state, folder))
    budget = Background(partial(records.spending, folder), partial(records.state, folder))
    console.page("/", partial(overview.show, folder, status))
    console.page("/proposals/{fingerprint}", partial(proposal.show, folder, status))
    console.page("/budget", partial(records.show_budget, budget))
    console.page("/audit", partial(records.show_audit, folder, verdict))
    for address, page in _PAGES.items():
        console.page(address, partial(page, folder))
    for address, action in _ACTIONS.items():
        console.action(address, partial(action, folder))
    return console
