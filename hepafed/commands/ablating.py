"""The command that takes the graph model apart."""

from typing import Annotated

import typer

from hepafed.commands import options

app = typer.Typer()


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
        from hepafed_simulation.experiments.ablation import findings, steps, writing
        from hepafed_simulation.simulate import assemble

        consortium = assemble(study, data, settings or (), device)
        writing.claim(out, overwrite=overwrite)
        ablation = steps.ablate(consortium, seeds, show)
        writing.write(ablation, out)
    summary = findings.summary(ablation)
    typer.echo(f"{summary.title} (95% interval over {seeds} seeds)")
    for step, auc, change, _, verdict in summary.rows:
        typer.echo(f"  {step}: {auc}" + (f"; {change}, {verdict}" if change else ""))
    if ablation.study.synthetic:
        typer.echo(SYNTHETIC)
    typer.echo(f"Page: {out / writing.PAGE}")
