"""The command that shows what each ε would cost a study."""

from typing import Annotated

import typer

from hepafed.commands import options

app = typer.Typer()


@app.command()
def sweep(
    study: options.StudyFile,
    data: options.Data,
    out: options.Out,
    epsilon: Annotated[
        str, typer.Option(metavar="LIST", help="The budgets to try, between commas.")
    ] = "1,3,8",
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs for each setting.")] = 3,
    settings: options.Settings = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Plot a study's AUC against ε, for both kinds of noise. The same command resumes."""
    try:
        epsilons = [float(each) for each in epsilon.split(",")]
    except ValueError:
        raise typer.BadParameter(
            "write numbers between commas: 0.5,1,3", None, None, "--epsilon"
        ) from None

    from hepafed_shared.data.loading import load_sites
    from hepafed_shared.study.file import load_study
    from hepafed_simulation.experiments.sweep import PAGE, sweep

    read = load_study(study, settings or ())
    with options.progress_bar() as show:
        table = sweep(
            read,
            load_sites(read, data),
            out,
            epsilons=epsilons,
            seeds=seeds,
            device=device,
            overwrite=overwrite,
            on_progress=show,
        )
    for row in [table.columns, *table.rows]:
        typer.echo("".join(f"{cell:<16}" for cell in row).rstrip())
    typer.echo(f"Wrote {out / PAGE}")
