"""The sites, their enrolment, and the invitation."""

from starlette.responses import Response

from hepafed.console.app import Done, Page, Visit, download
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.status import coordinator_status, described
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import Identity
from hepafed_shared.study.columns import token


def show(coordinator: Coordinator, visit: Visit) -> Page:
    status, wanted = coordinator_status(coordinator), token(visit["find"])
    present = {site.name: site for site in status.sites}
    well = {site.name for site in status.sites if site.connected and not site.trouble}
    found = (site for site in coordinator.enrolled() if wanted in token(site.name))
    values = {
        "status": status,
        "sites": sorted(found, key=lambda site: site.name in well),
        "present": present,
        "described": described,
        "find": visit["find"],
        "invitation": coordinator.invitation(),
    }
    return Page("lead/sites.html", values)


def invitation(coordinator: Coordinator, visit: Visit) -> Response:
    return download("invitation.json", [coordinator.invitation().text()])


def read_identities(coordinator: Coordinator, visit: Visit) -> Page:
    if not visit.uploads:
        raise HepafedError("Choose the sites' identity files first.")
    identities = [Identity.parse(content, name) for name, content in visit.uploads]
    rekeyed = coordinator.rekeyed(identities)
    return Page("lead/enrol.html", {"identities": identities, "rekeyed": rekeyed})


def enrol(coordinator: Coordinator, visit: Visit) -> Done:
    texts = visit.fields.getlist("identity")
    identities = [Identity.parse(text.encode(), "An identity") for text in texts]
    coordinator.enroll(identities, replace=bool(visit["replace"]))
    return Done(f"Enrolled {counted(len(set(identities)), 'site')}.")


def show_removal(coordinator: Coordinator, visit: Visit) -> Page:
    return Page("lead/remove.html", {"site": visit["site"]})


def remove(coordinator: Coordinator, visit: Visit) -> Done:
    return Done(f"Removed {coordinator.remove(visit['site']).name}.")
