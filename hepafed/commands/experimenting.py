"""Commands that run a study many times: over ε, against other models, or with parts left out."""

from typing import TYPE_CHECKING, Annotated

import typer

from hepafed.commands import options
from hepafed_shared.errors import HepafedError

if TYPE_CHECKING:
    from hepafed_shared.study.schema import Study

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

    from hepafed_shared.data.censoring import require_reached
    from hepafed_shared.data.loading import load_sites
    from hepafed_shared.study.file import load_study
    from hepafed_simulation.experiments.sweep import PAGE, sweep

    read = load_study(study, settings or ())
    _require_training(read)
    sites = load_sites(read, data)
    require_reached(read, sites.values())
    with options.progress_bar() as show:
        table = sweep(
            read,
            sites,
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
        from hepafed_simulation.experiments.compare import contest, findings
        from hepafed_simulation.simulate import assemble

        consortium = assemble(study, data, settings or (), device)
        _require_training(consortium.proposal.study)
        names = models.casefold().replace(",", " ").split()
        wanted = None if names == ["all"] else [] if names == ["none"] else names
        comparators = contest.chosen(wanted, consortium.proposal.study)
        findings.FILES.claim(out, overwrite=overwrite)
        held = contest.hold(consortium, comparators, seeds, trials, show)
        findings.write(held, out)
    typer.echo(findings.verdict(held))
    if held.study.synthetic:
        typer.echo(SYNTHETIC)
    typer.echo(f"Page: {out / findings.FILES.page}")


@app.command()
def ablate(
    study: options.StudyFile,
    data: options.Data,
    out: options.Out,
    seeds: Annotated[int, typer.Option(min=2, max=100, help="Runs of each step.")] = 5,
    settings: options.Settings = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Add the graph model's parts one by one, and measure what each does for the AUC."""
    with options.progress_bar() as show:
        from hepafed_server.headline import SYNTHETIC
        from hepafed_simulation.experiments.ablation import findings, steps
        from hepafed_simulation.simulate import assemble

        consortium = assemble(study, data, settings or (), device)
        _require_training(consortium.proposal.study)
        findings.FILES.claim(out, overwrite=overwrite)
        ablation = steps.ablate(consortium, seeds, show)
        findings.write(ablation, out)
    summary = findings.summary(ablation)
    typer.echo(f"{summary.title} (95% interval over {seeds} seeds)")
    for step, auc, change, _, verdict in summary.rows:
        typer.echo(f"  {step}: {auc}" + (f"; {change}, {verdict}" if change else ""))
    if ablation.study.synthetic:
        typer.echo(SYNTHETIC)
    typer.echo(f"Page: {out / findings.FILES.page}")


def _require_training(study: "Study") -> None:
    if not study.trains:
        raise HepafedError(
            f"This experiment trains models, and model.kind = {study.model.kind!r} is not trained. "
            "Choose another kind, or run `hepafed simulate`."
        )
