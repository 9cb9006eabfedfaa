"""Rehearses a study on one machine, through the same apps, masks and ledgers as a live one."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd

from hepafed_client.site.site import choose_device
from hepafed_server import output
from hepafed_server.app import Job
from hepafed_server.conduct import Completed
from hepafed_server.transport.federation import Progress
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.data.censoring import require_reached
from hepafed_shared.data.hints import unmatched_hints
from hepafed_shared.data.loading import from_frame, load_sites
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import bundle_folder
from hepafed_shared.models.given import load_study_and_model
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.schema import Study
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.engines import ENGINES
from hepafed_simulation.engines.link import SimulatedLink
from hepafed_simulation.run_folder import claimed, journal_in

AnyPath = str | PathLike[str]
Data = AnyPath | pd.DataFrame | Mapping[str, pd.DataFrame]
OnProgress = Callable[[Progress], None]


def simulate(
    study: AnyPath,
    data: Data,
    out: AnyPath | None = None,
    *,
    model: AnyPath | None = None,
    settings: Iterable[str] = (),
    engine: str = "local",
    device: str = "auto",
    overwrite: bool = False,
    on_progress: OnProgress = lambda progress: None,
) -> Completed:
    """Runs a study file on simulated sites. It gives `.results`, and `.tables` as DataFrames.

    `data` is a path, a DataFrame with the study's site column, or a DataFrame for each site by
    name. Each of `settings` is written `section.key=value`. With `out`, the report and the model
    are written there, and the same call resumes an interrupted run. With `model`, the folder of a
    finished one, the sites validate that and nothing is trained.
    """
    consortium = assemble(study, data, settings, device, model)
    if out is None:
        return rehearse(consortium, engine, on_progress)
    paths = [Path(given) for given in (study, data) if isinstance(given, str | PathLike)]
    paths += [bundle_folder(Path(model))] if model else []
    return publish_run(consortium, Path(out), paths, overwrite, engine, on_progress)


def publish_run(
    consortium: Consortium,
    out: Path,
    inputs: Collection[Path],
    overwrite: bool,
    engine: str = "local",
    on_progress: OnProgress = lambda progress: None,
) -> Completed:
    """The whole study, with its report and its model written to `out`."""
    run, completed = _engine(engine), list[Completed]()
    with published(consortium, out, inputs, overwrite, on_progress, completed.append) as job:
        run(consortium, job)
    return completed[0]


def rehearse(
    consortium: Consortium,
    engine: str = "local",
    on_progress: OnProgress = lambda progress: None,
) -> Completed:
    """The whole study in memory, with no journal file and no report."""
    completed: list[Completed] = []
    with closing(Journal(None, "")) as journal:
        _engine(engine)(consortium, _job(consortium, journal, completed.append, on_progress))
    return completed[0]


def assemble(
    study: AnyPath,
    data: Data,
    settings: Iterable[str] = (),
    device: str = "auto",
    model: AnyPath | None = None,
) -> Consortium:
    """Reads the study and every site, and raises all that can be known before training."""
    choose_device(device)
    changes = [settings] if isinstance(settings, str) else settings
    read, given = load_study_and_model(Path(study), changes, Path(model) if model else None)
    consortium = Consortium.of(read, _sites(read, data), device, given)
    require_reached(read, consortium.patients.values())
    for hint in unmatched_hints(consortium.patients.values()):
        logging.getLogger(__name__).warning("Warning: %s", hint)
    plan_of(consortium.proposal.study, consortium.proposal.roles).multipliers  # noqa: B018
    return consortium


@contextmanager
def published(
    consortium: Consortium,
    out: Path,
    inputs: Collection[Path],
    overwrite: bool,
    on_progress: OnProgress,
    then: Callable[[Completed], None],
) -> Iterator[Job]:
    """The job that journals in `out`, publishes there, and `then` hands on its results."""
    with (
        claimed(out, overwrite=overwrite, inputs=inputs),
        journal_in(out, consortium.identity, overwrite=overwrite) as own,
    ):

        def publish(completed: Completed) -> None:
            output.publish(completed, out)
            then(completed)

        yield _job(consortium, own, publish, on_progress)


def _job(
    consortium: Consortium,
    journal: Journal,
    on_completed: Callable[[Completed], None],
    on_progress: OnProgress,
) -> Job:
    link = partial(SimulatedLink, consortium.patients.keys())
    return Job(
        consortium.proposal, journal, on_completed, on_progress, link, given=consortium.given
    )


def _engine(name: str) -> Callable[[Consortium, Job], None]:
    if name not in ENGINES:
        raise HepafedError(f"There is no engine {name!r}. {suggestion(name, ENGINES)}")
    run: Callable[[Consortium, Job], None] = resolve_name(f"hepafed_simulation.engines.{name}:run")
    return run


def _sites(study: Study, data: Data) -> dict[str, Patients]:
    if isinstance(data, pd.DataFrame):
        column = study.data.site_column
        if column is None or column not in data or data[column].isna().any():
            raise HepafedError(
                "Each row of the DataFrame needs its site, in the column that data.site_column "
                "names. Or pass a dictionary with a DataFrame for each site."
            )
        data = {str(name): rows for name, rows in data.groupby(column)}
    if isinstance(data, Mapping):
        return {str(n): from_frame(study, rows, source=f"site {n}") for n, rows in data.items()}
    return load_sites(study, Path(data))
