"""The options and the progress bar that the commands which simulate a study share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from hepafed.commands.preparing import Overwrite, StudyFile

__all__ = ["Data", "Device", "Model", "Out", "Overwrite", "Settings", "StudyFile"]

Data = Annotated[
    Path,
    typer.Option(
        "--data", help="A folder with one export a site, or one file with the study's site column."
    ),
]
Out = Annotated[Path, typer.Option("--out", help="The folder to write.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="SECTION.KEY=VALUE", help="Change a key of the study. It can be repeated."
    ),
]
Model = Annotated[
    Path | None,
    typer.Option("--model", help="A finished model's folder, to validate it without training."),
]
Device = Annotated[str, typer.Option("--device", help="auto, cpu, cuda or cuda:N.")]


@contextmanager
def progress_bar(*, ticking: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function of the stage, the steps done and the steps in all.

    A `ticking` bar's clock also runs between steps. That takes a thread, beside which a simulation
    cannot fork its workers.
    """
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        auto_refresh=ticking,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total, refresh=True
        )
