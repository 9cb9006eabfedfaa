"""Commands that rehearse a study on one machine."""

from enum import StrEnum
from typing import Annotated

import typer

from hepafed.commands import options

app = typer.Typer()


class Cohort(StrEnum):
    AVB = "avb"
    DECOMPENSATION = "decompensation"


class Engine(StrEnum):
    LOCAL = "local"
    FLOWER = "flower"


def _scale(scale: float) -> float:
    if not 0 < scale <= 1000:
        raise typer.BadParameter("it must be above 0, and at most 1000")
    return scale


CohortName = Annotated[Cohort, typer.Argument(help="The study whose patients are made up.")]
EngineName = Annotated[
    Engine, typer.Option("--engine", help="In this process, or on Flower's Simulation Runtime.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Draws other patients.")]
Scale = Annotated[float, typer.Option(callback=_scale, help="Multiplies each site's patients.")]


@app.command()
def demo(
    out: options.Out,
    cohort: CohortName = Cohort.AVB,
    seed: Seed = 1,
    scale: Scale = 1.0,
    settings: options.Settings = None,
    engine: EngineName = Engine.LOCAL,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Make up a cohort, simulate its study, and write the report."""
    from hepafed_simulation.demo import prepare_demo

    study, sites = prepare_demo(cohort, out, seed=seed, scale=scale, overwrite=overwrite)
    simulate(study, sites, out, settings, engine, device, overwrite)


@app.command()
def synth(
    cohort: CohortName,
    out: options.Out,
    seed: Seed = 1,
    scale: Scale = 1.0,
    overwrite: options.Overwrite = False,
) -> None:
    """Make up a cohort: a study file, and each site's data."""
    from hepafed_simulation.demo import SITES, STUDY, synthesize

    synthesize(cohort, out, seed=seed, scale=scale, overwrite=overwrite)
    study, sites = out / STUDY, out / SITES
    typer.echo(f"Wrote {study} and {sites}. To run the study:")
    typer.echo(f"  hepafed simulate {study} --data {sites} --out {out / 'run'}")


@app.command()
def invent(
    study: options.StudyFile, out: options.Out, seed: Seed = 1, model: options.Model = None
) -> None:
    """Make up patients that fit a study file of your own, to rehearse it on."""
    from hepafed_shared.models.given import load_study_and_model
    from hepafed_simulation import invented

    invented.invent(load_study_and_model(study, (), model)[0], out, seed)
    more = f" --model {model}" if model else ""
    typer.echo(f"Wrote {out}. To rehearse the study:")
    typer.echo(f"  hepafed simulate {study} --data {out}{more} --set synthetic=true --out results")


@app.command()
def simulate(
    study: options.StudyFile,
    data: options.Data,
    out: options.Out,
    settings: options.Settings = None,
    engine: EngineName = Engine.LOCAL,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    model: options.Model = None,
) -> None:
    """Run a study on simulated sites. The same command resumes an interrupted run."""
    try:
        with options.progress_bar() as show:
            from hepafed_server.headline import headline
            from hepafed_simulation.simulate import simulate

            completed = simulate(
                study,
                data,
                out,
                model=model,
                settings=settings or (),
                engine=engine,
                device=device,
                overwrite=overwrite,
                on_progress=lambda at: show(at.stage, at.exchanges, at.expected),
            )
    except KeyboardInterrupt:
        typer.echo("Interrupted. The same command goes on from here.", err=True)
        raise
    typer.echo(headline(completed, out))
