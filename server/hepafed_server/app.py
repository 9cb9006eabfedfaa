"""The one Flower ServerApp. It conducts the job that its run config names, on any Grid."""

from collections.abc import Callable
from dataclasses import dataclass

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from hepafed_server.conduct import Completed, conduct
from hepafed_server.transport.federation import Progress
from hepafed_server.transport.grid_link import GridLink
from hepafed_server.transport.journal import Journal
from hepafed_server.transport.link import Link
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.protocol.flower import handover
from hepafed_shared.study.proposal import Proposal


@dataclass(frozen=True)
class Job:
    proposal: Proposal
    journal: Journal
    on_completed: Callable[[Completed], None]
    on_progress: Callable[[Progress], None] = lambda progress: None
    link: Callable[[Grid], Link] = GridLink
    on_model: Callable[[Bundle], None] | None = None
    without: tuple[str, ...] = ()
    given: Bundle | None = None
    """The finished model that the proposal pins."""


app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    job: Job
    with handover.opened(context.run_config[handover.JOB], context) as job:
        link = job.link(grid)
        job.on_completed(
            conduct(
                job.proposal,
                link,
                job.journal,
                job.on_progress,
                job.on_model,
                job.without,
                job.given,
            )
        )
