"""`coordinator run`: the ServerApp, in this process, on the coordinator's SuperLink."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path

from flwr.app import Context

from hepafed_server import output
from hepafed_server.app import Job
from hepafed_server.app import app as server_app
from hepafed_server.conduct import Completed
from hepafed_server.coordinator.control import connected
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.grid import SuperLinkGrid
from hepafed_server.coordinator.watch import Watch
from hepafed_server.transport.grid_link import PATIENCE, GridLink
from hepafed_server.transport.journal import Journal
from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import read_proposal
from hepafed_shared.protocol.consortium.fleet import RunState
from hepafed_shared.protocol.flower import handover
from hepafed_shared.protocol.flower.identity import own_run
from hepafed_shared.study.proposal import Proposal


def run(
    coordinator: Coordinator,
    proposal: Proposal,
    out: Path,
    *,
    overwrite: bool = False,
    patience: float = PATIENCE,
    on_state: Callable[[RunState], None] = lambda state: None,
) -> Completed | None:
    """Runs or resumes the proposal. None if `out` holds its results already."""
    if _holds_results(out, proposal) and not overwrite:
        return None
    completed: list[Completed] = []
    with connected(coordinator.private) as control:
        watch = Watch(coordinator, proposal, control, on_state)
        with (
            _job(coordinator, proposal, out, watch, overwrite, patience, completed.append) as job,
            handover.offered(job) as reference,
        ):
            flower_run, context = own_run({handover.JOB: reference})
            grid = SuperLinkGrid(control)
            grid.set_run(flower_run)
            server_app(grid, context)
    return completed[0]


def open_job(context: Context) -> AbstractContextManager[Job]:
    """The same run, for a ServerApp that `flwr run` starts on a consortium's own SuperLink."""
    folder, path, out = (Path(str(context.run_config[k])) for k in ("dir", "proposal", "out"))
    coordinator, proposal = Coordinator(folder), read_proposal(path)
    return _job(coordinator, proposal, out, Watch(coordinator, proposal))


@contextmanager
def _job(
    coordinator: Coordinator,
    proposal: Proposal,
    out: Path,
    watch: Watch,
    overwrite: bool = False,
    patience: float = PATIENCE,
    then: Callable[[Completed], None] = lambda completed: None,
) -> Iterator[Job]:
    home = coordinator.private / "runs" / proposal.fingerprint

    def publish(completed: Completed) -> None:
        output.publish(completed, out)
        watch.update(state="finished")
        then(completed)

    busy = "This coordinator is running a study already; `hepafed coordinator status` shows it."
    with files.locked(coordinator.run_lock, busy):
        keys = _node_keys(coordinator, proposal, begun=home.exists())
        output.claim(out, overwrite=overwrite)
        link = partial(GridLink, keys=keys, poll=0.25, patience=patience, on_waiting=watch.waiting)
        try:
            with closing(Journal(home / "journal.db", proposal.fingerprint)) as journal:
                yield Job(proposal, journal, publish, watch.progress, link)
        except HepafedError:
            watch.update(state="stopped")
            raise


def _node_keys(coordinator: Coordinator, proposal: Proposal, *, begun: bool) -> dict[bytes, str]:
    """The name that each node's answers count under, whatever the node may call itself."""
    enrolled = {(site.name, site.mask_key): site for site in coordinator.enrolled()}
    roster = {
        member.name: enrolled.get((member.name, member.mask_key)) for member in proposal.roster
    }
    if (gone := [name for name, site in roster.items() if site is None]) and not begun:
        raise HepafedError(
            f"The proposal's roster has {', '.join(gone)}, not enrolled here under the keys that "
            "it lists. Make a new proposal."
        )
    return {site.node_key_pem: name for name, site in roster.items() if site}


def _holds_results(out: Path, proposal: Proposal) -> bool:
    try:
        results = json.loads((out / output.RESULTS).read_bytes())
        return bool(results["fingerprint"] == proposal.fingerprint)
    except (OSError, ValueError, LookupError, TypeError):
        return False
