"""Commands that weigh the federated model against others."""

from typing import Annotated

import typer

from hepafed.commands import options

app = typer.Typer()


@app.command()
def compare(
    study: options.StudyFile,
    data: options.Data,
    out: options.Out,
    models: Annotated[
        str,
        typer.Option(
            help="Comparators, with commas between: logistic, linear, svm, tree, forest, adaboost, "
            "xgboost, lightgbm, fcn, cnn, tcn, lstm, and the last four with -multi; all; or none."
        ),
    ] = "all",
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs of each model.")] = 5,
    trials: Annotated[
        int, typer.Option(min=1, max=10_000, help="Settings that each comparator may try.")
    ] = 10,
    settings: options.Settings = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Weigh the federated model against pooling, the largest hospital alone, and other models."""
    with options.progress_bar() as show:
        from hepafed_server.headline import SYNTHETIC
        from hepafed_simulation.experiments.compare import contest, findings, writing
        from hepafed_simulation.simulate import assemble

        consortium = assemble(study, data, settings or (), device)
        names = models.casefold().replace(",", " ").split()
        wanted = None if names == ["all"] else [] if names == ["none"] else names
        comparators = contest.chosen(wanted, consortium.proposal.study)
        writing.claim(out, overwrite=overwrite)
        held = contest.hold(consortium, comparators, seeds, trials, show)
        writing.write(held, out)
    typer.echo(findings.verdict(held))
    if held.study.synthetic:
        typer.echo(SYNTHETIC)
    typer.echo(f"Page: {out / writing.PAGE}")
