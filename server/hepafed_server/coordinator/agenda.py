"""The lead's decisions about proposals: to queue one, to cancel it, or to prune its journal."""

import time
from collections.abc import Collection
from pathlib import Path

from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.runs import Order, Run
from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import chosen, read_proposal
from hepafed_shared.protocol.consortium.fleet import RunState
from hepafed_shared.study.proposal import Proposal


def named(coordinator: Coordinator, given: str) -> Run:
    """By its file, or by the start of its fingerprint."""
    runs = map(Run, sorted(coordinator.private.glob("runs/*")))
    titles = {run.home.name: own.study if (own := run.state()) else "" for run in runs}
    return coordinator.run(chosen(given, titles))


def proposal_of(coordinator: Coordinator, given: str) -> Proposal:
    path = Path(given)
    return read_proposal(path if path.is_file() else named(coordinator, given).proposal_file)


def enqueue(coordinator: Coordinator, proposal: Proposal, order: Order) -> None:
    """Given again, the order replaces the earlier one and keeps its place."""
    from hepafed_server.coordinator.run import check  # It brings the whole report with it.

    run, out = coordinator.run(proposal.fingerprint), order.out.resolve()
    for other, state in coordinator.runs():
        if other != run and (theirs := other.order()) and theirs.out == out:
            raise HepafedError(f"The queued study {state.study} writes to {out}. Choose another.")
    if (own := run.state()) and own.state == "finished":
        raise HepafedError("This study has finished. `hepafed coordinator run` writes it again.")
    check(coordinator, proposal, order)
    queued = earlier.queued if (earlier := run.order()) else time.time()
    files.write(
        run.order_file, order.model_copy(update={"out": out, "queued": queued}).model_dump_json()
    )
    if own is None or own.state in ("proposed", "stopped"):
        run.change(state="queued")
    run.log("queued", f"{proposal.study.name}, {run.order()}")


def start(coordinator: Coordinator, run: Run, without: Collection[str] = ()) -> bool:
    """Queues a run as it was last ordered, or else into the folder `results`. It does nothing, and
    says so, if the run is on its way already and no further site is to be left out."""
    proposal, queued, state = read_proposal(run.proposal_file), run.order(), run.state()
    lost = queued.without if queued else ()
    begun = queued or (state and state.state in ("running", "finished"))
    if begun and set(without) <= set(lost):
        return False
    name = f"{files.safe_name(proposal.study.name)}-{proposal.fingerprint[:8]}"
    order = queued or run.trail().order or Order(out=coordinator.path / "results" / name)
    enqueue(coordinator, proposal, order.model_copy(update={"without": (*lost, *without)}))
    return True


def cancel(run: Run) -> RunState:
    """Ends a run for good. Each site then frees the budget that it had set aside."""
    state = run.state()
    if state is None or state.state == "finished":
        raise HepafedError("That study is not open, so there is nothing to cancel.")
    queued = run.order() is not None
    run.order_file.unlink(missing_ok=True)  # The service then stops it.
    busy = "That study is running. Stop its `hepafed coordinator run` first."
    with files.locked(run.lock, busy, 30 if queued else 3):
        run.change(state="cancelled")
    if state.state != "cancelled":
        run.log("cancelled", state.study)
    return state


def prune(coordinator: Coordinator, given: str | None = None, days: float = 0) -> dict[str, int]:
    """Deletes the journals of runs that ended so many days ago. Gives each one's size in bytes."""
    runs = [run for run, state in coordinator.runs() if state.ended]
    runs = [run for run in runs if time.time() - run.changed() >= days * 86_400]
    if given:
        runs = [named(coordinator, given)]
        if (state := runs[0].state()) and not state.ended:
            raise HepafedError("That run needs its journal to go on. Finish it or cancel it first.")
    freed = {}
    for run in (run for run in runs if run.journal.exists()):
        with files.locked(run.lock, "A run is writing its results again. Wait for it."):
            freed[run.home.name] = run.journal.stat().st_size
            for path in run.home.glob(f"{run.journal.name}*"):
                path.unlink()
        run.log("pruned", "its journal")
    return freed
