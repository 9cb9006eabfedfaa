"""`coordinator run`: the ServerApp, in this process, on the coordinator's SuperLink."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path

from flwr.app import Context

from hepafed_server import output
from hepafed_server.app import Job
from hepafed_server.app import app as server_app
from hepafed_server.conduct import Completed
from hepafed_server.coordinator.control import Control, connected
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.grid import SuperLinkGrid
from hepafed_server.coordinator.runs import Order, Run
from hepafed_server.coordinator.watch import Watch
from hepafed_server.transport.grid_link import GridLink
from hepafed_server.transport.journal import Journal
from hepafed_shared import files
from hepafed_shared.errors import DiskError, HepafedError
from hepafed_shared.models.bundle import Bundle, load_bundle
from hepafed_shared.models.given import finished_model
from hepafed_shared.protocol.consortium.documents import read_proposal
from hepafed_shared.protocol.consortium.fleet import RunState
from hepafed_shared.protocol.flower import handover
from hepafed_shared.protocol.flower.identity import own_run
from hepafed_shared.study.columns import token
from hepafed_shared.study.proposal import Proposal, Sites


def run(
    coordinator: Coordinator,
    proposal: Proposal,
    order: Order,
    on_state: Callable[[RunState], None] = lambda state: None,
) -> Completed | None:
    """Runs or resumes the proposal. None if its results are where the order wants them already."""
    if output.holds(order.out, proposal.fingerprint) and not order.overwrite:
        coordinator.run(proposal.fingerprint).change(state="finished")
        return None
    completed: list[Completed] = []
    with (
        connected(coordinator.private) as control,
        _job(coordinator, proposal, order, control, on_state, completed.append) as job,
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
    return _job(Coordinator(folder), read_proposal(path), Order(out=out))


def check(coordinator: Coordinator, proposal: Proposal, order: Order) -> dict[bytes, str]:
    """Raises all that can be known before the run starts, and gives the sites by node key."""
    own = coordinator.run(proposal.fingerprint)
    proposal.require_dispensable(lost := _lost(proposal, order))
    keys = _node_keys(
        coordinator, proposal, proposal.roles.everyone if own.journal.exists() else lost
    )
    if proposal.study.finished:
        finished_model(proposal.study, _given(own))
    own.offer(proposal)
    if (state := own.state()) and state.state == "cancelled":
        raise HepafedError("This proposal was cancelled. Make a new one.")
    if state and state.state == "finished" and not own.journal.exists():
        raise HepafedError("This run's journal was pruned, so its results cannot be written again.")
    output.claim(order.out, overwrite=order.overwrite)
    return keys


@contextmanager
def _job(
    coordinator: Coordinator,
    proposal: Proposal,
    order: Order,
    control: Control | None = None,
    on_state: Callable[[RunState], None] = lambda state: None,
    then: Callable[[Completed], None] = lambda completed: None,
) -> Iterator[Job]:
    def publish(completed: Completed) -> None:
        output.publish(completed, order.out)
        watch.update(state="finished")
        then(completed)

    def keep(bundle: Bundle) -> None:
        watch.update(model=str(output.publish_model(bundle, order.out).resolve()))

    own, lost = coordinator.run(proposal.fingerprint), _lost(proposal, order)
    busy = "This coordinator is running a study already; `hepafed coordinator status` shows it."
    with _needing_a_disk(), files.locked(coordinator.run_lock, busy):
        keys, watch = check(coordinator, proposal, order), Watch(own, control, on_state)
        link = partial(
            GridLink, keys=keys, poll=0.25, patience=order.patience, on_waiting=watch.waiting
        )
        with (
            files.locked(own.lock, busy),
            closing(Journal(own.journal, proposal.fingerprint)) as journal,
        ):
            own.mark(order=(placed := order.model_copy(update={"out": order.out.resolve()})))
            own.log("started", f"{proposal.study.name}, {placed}")
            watch.update(state="running", reason="")
            try:
                yield Job(proposal, journal, publish, watch.progress, link, keep, lost, _given(own))
            except HepafedError as error:
                watch.update(state="stopped", reason=str(error))
                raise


@contextmanager
def _needing_a_disk() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise DiskError(
            f"The run could not write its journal or its results ({error}). If the disk is full, "
            "make room; `hepafed coordinator prune` deletes the journals of finished runs. Nothing "
            "is lost, and the same command goes on from here."
        ) from None


def _given(own: Run) -> Bundle | None:
    return load_bundle(own.given) if own.given.exists() else None


def _lost(proposal: Proposal, order: Order) -> Sites:
    """As the roster spells them."""
    names = {token(name): name for name in proposal.roles.everyone}
    return tuple(sorted({names.get(token(name), name) for name in order.without}))


def _node_keys(coordinator: Coordinator, proposal: Proposal, excused: Sites) -> dict[bytes, str]:
    """The name that each node's answers count under, whatever the node may call itself."""
    enrolled = {(site.name, site.mask_key): site for site in coordinator.enrolled()}
    roster = {
        member.name: enrolled.get((member.name, member.mask_key)) for member in proposal.roster
    }
    if gone := [name for name, site in roster.items() if site is None and name not in excused]:
        raise HepafedError(
            f"The proposal's roster has {', '.join(gone)}, not enrolled here under the keys that "
            "it lists. Make a new proposal."
        )
    return {site.node_key_pem: name for name, site in roster.items() if site}
