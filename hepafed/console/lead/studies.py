"""The proposals: who has approved, how far a run is, and what it published."""

from pathlib import Path

from starlette.responses import Response

from hepafed.console.app import Done, Page, Visit, download
from hepafed.console.charts import training_chart
from hepafed.console.lead.drafts import Draft
from hepafed.console.lead.results import published_file, zipped_model
from hepafed_server import output
from hepafed_server.coordinator import agenda
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.runs import Run
from hepafed_server.coordinator.status import coordinator_status
from hepafed_server.transport.grid_link import WORKING
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.fleet import RunState

_A_PAGE = 50


def show_all(coordinator: Coordinator, visit: Visit) -> Page:
    values = {"status": coordinator_status(coordinator), "drafts": Draft.all(coordinator)}
    return Page("lead/overview.html", values)


def show(coordinator: Coordinator, visit: Visit) -> Page:
    (run, state), status = _run(coordinator, visit), coordinator_status(coordinator)
    study = next(own for own in status.studies if own.run.fingerprint == state.fingerprint)
    trail, order = run.trail(), run.order()
    values = {
        "status": status,
        "study": study,
        "present": {site.name: site for site in status.sites},
        "working": WORKING,
        "without": order.without if order else (),
        "chart": training_chart(trail.losses) if trail.losses and not state.ended else "",
        "out": trail.order and trail.order.out,
        "published": study.run.ended and _results(run) is not None,
        "has_model": _model(run, study.run) is not None,
    }
    return Page("lead/study.html", values)


def start(coordinator: Coordinator, visit: Visit) -> Done:
    begun = agenda.start(coordinator, _run(coordinator, visit)[0])
    return Done("" if begun else "This study has been started already.")


def show_without(coordinator: Coordinator, visit: Visit) -> Page:
    run, state = _run(coordinator, visit)
    proposal, obstacle = agenda.proposal_of(coordinator, state.fingerprint), ""
    lost = {visit["site"], *(order.without if (order := run.order()) else ())}
    try:
        proposal.require_dispensable(lost)
    except HepafedError as error:
        obstacle = str(error)
    values = {"run": state, "site": visit["site"], "obstacle": obstacle, "study": proposal.study}
    return Page("lead/without.html", values | {"by_hand": state.state == "running" and not order})


def finish_without(coordinator: Coordinator, visit: Visit) -> Done:
    agenda.start(coordinator, _run(coordinator, visit)[0], [visit["site"]])
    return Done(f"The study goes on without {visit['site']}.")


def cancel(coordinator: Coordinator, visit: Visit) -> Done:
    agenda.cancel(_run(coordinator, visit)[0])
    return Done("Cancelled. Each site deletes its copy of the data, and frees its unspent budget.")


def proposal_file(coordinator: Coordinator, visit: Visit) -> Response:
    run, state = _run(coordinator, visit)
    return download(f"proposal-{state.fingerprint[:8]}.json", [run.proposal_file.read_bytes()])


def result_file(coordinator: Coordinator, visit: Visit) -> Response:
    if (out := _results(_run(coordinator, visit)[0])) is None:
        raise HepafedError("This study's results are not where it wrote them.")
    return published_file(out, visit.path["file"])


def model(coordinator: Coordinator, visit: Visit) -> Response:
    if (folder := _model(*_run(coordinator, visit))) is None:
        raise HepafedError("This study has no model here.")
    return zipped_model(folder)


def show_audit(coordinator: Coordinator, visit: Visit) -> Page:
    found = coordinator.audit.newest(_A_PAGE + 1, before := visit.number("before"))
    values = {"actions": found[:_A_PAGE], "older": len(found) > _A_PAGE, "before": before}
    return Page("lead/audit.html", values)


def _run(coordinator: Coordinator, visit: Visit) -> tuple[Run, RunState]:
    for run, state in coordinator.runs():
        if state.fingerprint == visit.path["fingerprint"]:
            return run, state
    raise HepafedError("There is no such study.")


def _results(run: Run) -> Path | None:
    """Unless they were moved, or another study has replaced them."""
    order = run.trail().order
    return order.out if order and output.holds(order.out, run.home.name) else None


def _model(run: Run, state: RunState) -> Path | None:
    if state.state == "finished":
        folder = (out := _results(run)) and out / "model"
    else:
        folder = Path(state.model) if state.model and not state.ended else None
    return folder if folder and folder.is_dir() else None
