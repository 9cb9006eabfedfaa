"""`coordinator status`: who is connected, how far the study is, and what to do about the rest."""

from collections.abc import Iterator
from datetime import UTC, datetime

from hepafed_server.coordinator.certificates import RENEW_WITHIN
from hepafed_server.coordinator.control import Attendance, Presence, connected
from hepafed_server.coordinator.folder import Coordinator
from hepafed_shared.study.proposal import VERSION


def status_lines(coordinator: Coordinator) -> Iterator[str]:
    with connected(coordinator.private) as control:
        attendance = control.attendance()
    address, expires = coordinator.invitation().address, coordinator.certificate_expires()
    state = "running" if attendance else "not running"
    yield f"The coordinator at {address} is {state} (hepafed {VERSION})."
    if not attendance:
        yield f"  Start it: hepafed coordinator start {coordinator.path}"
    yield f"Its certificate is valid until {expires:%Y-%m-%d}."
    if expires - datetime.now(UTC) < RENEW_WITHIN:
        yield "  Sites refuse it after that. `hepafed coordinator rekey` installs another."
    if attendance:
        yield from _site_lines(attendance, address)
    else:
        yield f"Enrolled: {', '.join(site.name for site in coordinator.enrolled()) or 'no site'}."
    if run := coordinator.run_state():
        yield from run.lines()
        if run.state in ("interrupted", "stopped"):
            yield "  The same `hepafed coordinator run` command resumes it."
    else:
        yield "No study has been run."


def _site_lines(attendance: Attendance, address: str) -> Iterator[str]:
    sites = attendance.sites
    yield f"{sum(site.connected for site in sites)} of {len(sites)} enrolled sites are connected."
    width = max((len(site.name) for site in sites), default=0)
    yield from (f"  {site.name:{width}}  {_described(site)}" for site in sites)
    if any(not (site.connected or site.trouble) for site in sites):
        yield (
            f"A site that cannot reach {address}, or refuses its certificate, is not seen here. "
            "Its steward's `hepafed site status` names the cause."
        )
    if attendance.stranger:
        yield (
            f"A key that is not enrolled was turned away, last from {attendance.stranger}. If that "
            "is a site of yours, enrol its current identity.json."
        )


def _described(site: Presence) -> str:
    if site.connected:
        state = "connected, as a stock SuperNode" if site.stock else "connected"
    elif site.heard:
        state = f"not connected; last heard {datetime.fromtimestamp(site.heard):%Y-%m-%d %H:%M:%S}"
    else:
        state = "not connected"
    return f"{state}: {site.trouble}" if site.trouble else state
