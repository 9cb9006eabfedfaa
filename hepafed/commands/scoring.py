"""Commands that use a finished model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hepafed.commands.options import Overwrite
from hepafed_shared import files
from hepafed_shared.errors import HepafedError

if TYPE_CHECKING:
    from hepafed.scoring.assessor import Assessor

app = typer.Typer()

ModelFolder = Annotated[Path, typer.Argument(help="A run's output folder, or its model/ folder.")]
Data = Annotated[Path, typer.Argument(help="A table of patients, or a folder of their tables.")]
Mapping = Annotated[Path | None, typer.Option(help="How the data spells what the model asks for.")]
IdColumn = Annotated[
    str | None, typer.Option("--id", help="The column of ids, if not the study's own.")
]
Kind = Annotated[str | None, typer.Option(help="'logistic' uses the study's yardstick.")]
Background = Annotated[
    Path | None,
    typer.Option(help="This site's own patients, for SHAP to compare with in place of summaries."),
]


@app.command()
def predict(
    model: ModelFolder,
    data: Data,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    mapping: Mapping = None,
    id_column: IdColumn = None,
    kind: Kind = None,
    overwrite: Overwrite = False,
) -> None:
    """Write each patient's calibrated risks, risk groups and imputed inputs."""
    from hepafed.scoring.intake import read_intake
    from hepafed.scoring.predictor import Predictor
    from hepafed.scoring.risk_table import as_csv, remarks, risk_table, unscored_message
    from hepafed_shared.data.loading import data_files
    from hepafed_shared.models.bundle import load_bundle
    from hepafed_shared.models.card import SYNTHETIC

    files.claim([out], overwrite=overwrite, inputs=data_files(data, mapping), suffixes=(".csv",))
    predictor = Predictor(load_bundle(model), kind)
    intake = read_intake(predictor.bundle, data, mapping=mapping, id_column=id_column)
    predictions = predictor.predict(intake.values, intake.units)
    unscored = unscored_message(intake, predictions)
    if len(predictions.refusals) == len(intake):
        raise HepafedError(f"{data}: {unscored}")
    table = risk_table(predictor, intake, predictions)
    if intake.ids is None:
        table.insert(0, "row", intake.rows)
    files.write(out, as_csv(table))
    scored = len(intake) - len(predictions.refusals)
    typer.echo(f"Scored {scored:,} of {len(intake):,} patients: {out}")
    if predictor.study.synthetic_model:
        typer.echo(SYNTHETIC)
    for remark in remarks(predictions):
        typer.echo(f"{remark}: see the note column.")
    if unscored:
        typer.echo(f"Warning: {unscored} The note column gives each reason.", err=True)


@app.command()
def explain(
    model: ModelFolder,
    data: Data,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    patient: Annotated[list[str] | None, typer.Option(help="Only this id. Repeatable.")] = None,
    row: Annotated[
        list[int] | None, typer.Option(help="Only this row, as a spreadsheet counts. Repeatable.")
    ] = None,
    background: Background = None,
    mapping: Mapping = None,
    id_column: IdColumn = None,
    kind: Kind = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one offline page with a few patients' risks and the reasons for them."""
    from hepafed.scoring.intake import read_intake
    from hepafed.scoring.page import explanation_page
    from hepafed.scoring.risk_table import unscored_message
    from hepafed_shared.data.loading import data_files

    inputs = [file for path in (data, background) if path for file in data_files(path, mapping)]
    files.claim([out], overwrite=overwrite, inputs=inputs, suffixes=(".html", ".htm"))
    assessor = _assessor(model, kind, background, mapping)
    intake = read_intake(
        assessor.predictor.bundle,
        data,
        mapping=mapping,
        id_column=id_column,
        only_ids=patient or [],
        only_rows=row or [],
    )
    files.write(out, explanation_page(assessor, intake).encode())
    typer.echo(f"Wrote {out}")
    if unscored := unscored_message(
        intake, assessor.predictor.predict(intake.values, intake.units)
    ):
        typer.echo(f"Warning: {unscored}", err=True)


@app.command()
def recalibrate(
    model: ModelFolder,
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for the new model and its report.")],
    slope: Annotated[bool, typer.Option("--slope", help="Refit the slope too.")] = False,
    site: Annotated[str, typer.Option(help="How the new model names this site.")] = "this hospital",
    mapping: Mapping = None,
    overwrite: Overwrite = False,
) -> None:
    """Validate a model on this hospital's patients, and refit its intercept to them."""
    from hepafed_server.headline import headline
    from hepafed_shared.models.bundle import bundle_folder, load_bundle
    from hepafed_simulation.recalibration import recalibrate

    completed = recalibrate(
        load_bundle(model),
        data,
        out,
        slope=slope,
        site=site,
        mapping=mapping,
        overwrite=overwrite,
        origin=bundle_folder(model),
    )
    typer.echo(headline(completed, out))
    if "recalibration" not in completed.results:
        raise typer.Exit(1)


@app.command()
def serve(
    model: ModelFolder,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="Another name that requests may use. Repeatable.")
    ] = None,
    background: Background = None,
    mapping: Annotated[Path | None, typer.Option(help="The background's mapping file.")] = None,
    kind: Kind = None,
) -> None:
    """Serve a form and a JSON endpoint for one patient at a time. Nothing is stored or logged."""
    from hepafed.scoring.service import service
    from hepafed.web import serving

    answers = service(_assessor(model, kind, background, mapping), [host, *(allow_host or [])])
    with serving.listen(host, port) as listener:
        if not serving.is_loopback(listener):
            typer.echo(
                "Warning: other machines can reach this address, with no encryption and no "
                "sign-in. For a hospital network, keep to loopback behind a proxy that has both.",
                err=True,
            )
        typer.echo(f"The form is at {serving.address(listener)} (Ctrl+C stops it).")
        serving.run(answers, listener)


def _assessor(
    model: Path, kind: str | None, background: Path | None, mapping: Path | None
) -> "Assessor":
    from hepafed.scoring.assessor import Assessor
    from hepafed.scoring.intake import read_intake
    from hepafed.scoring.predictor import Predictor
    from hepafed_shared.models.bundle import load_bundle

    bundle = load_bundle(model)
    own = read_intake(bundle, background, mapping=mapping).values if background else None
    return Assessor(Predictor(bundle, kind), own)
