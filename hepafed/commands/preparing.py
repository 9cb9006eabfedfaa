"""Commands that prepare a study and its data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hepafed_shared import files
from hepafed_shared.errors import HepafedError

if TYPE_CHECKING:
    from hepafed_shared.study.schema import Study

app = typer.Typer()

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
AllRows = Annotated[bool, typer.Option("--all-rows", help="List every faulty row.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]


@app.command()
def init(
    data: Annotated[
        Path, typer.Argument(help="A table, a folder with one file a site, or a REDCap dictionary.")
    ],
    out: Annotated[Path, typer.Option(help="The study file to write.")] = Path("study.toml"),
    outcome: Annotated[
        str | None, typer.Option(help="The outcome's column, or its code in OMOP or FHIR.")
    ] = None,
    site_column: Annotated[str | None, typer.Option(help="The column that names the site.")] = None,
    dictionary: Annotated[
        Path | None, typer.Option(help="REDCap's data dictionary, if it is not beside the data.")
    ] = None,
    index: Annotated[
        str | None, typer.Option(help="In OMOP or FHIR, the diagnosis that defines the cohort.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draft a study file from a table."""
    from hepafed.drafting.draft import draft_study

    files.claim([out], overwrite=overwrite, suffixes=(".toml",))
    files.write(out, draft_study(data, outcome, site_column, dictionary, index), files.PUBLIC)
    step = "Read it" if outcome else "Read it and name the outcome"
    typer.echo(f"Wrote {out}. {step}, then run: hepafed check {out} --data {data}")


@app.command()
def check(
    study: StudyFile,
    data: Annotated[Path, typer.Option(help="One site's export, or all of the sites'.")],
    mapping: Annotated[
        Path | None, typer.Option(help="A mapping file that is kept elsewhere.")
    ] = None,
    outcomes: Annotated[
        bool, typer.Option(help="Off for patients who are only to be scored.")
    ] = True,
    all_rows: AllRows = False,
    model: Annotated[
        Path | None, typer.Option(help="The finished model that the study is to validate.")
    ] = None,
) -> None:
    """List every problem in the data, by row and column."""
    from hepafed_shared.study.file import load_study

    if model:  # Only then are the models worth their time to import.
        from hepafed_shared.models.given import load_study_and_model

    read = load_study_and_model(study, (), model)[0] if model else load_study(study)
    check_data(read, data, mapping, outcomes=outcomes, all_rows=all_rows)


def check_data(
    study: "Study", data: Path, mapping: Path | None, *, outcomes: bool = True, all_rows: bool
) -> None:
    from hepafed_shared.data import checking

    findings = checking.check(study, data, mapping=mapping, outcomes=outcomes)
    typer.echo("\n".join(findings.lines(all_rows=all_rows)))
    if findings.problems:
        raise typer.Exit(1)


@app.command()
def template(
    study: StudyFile,
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Write blank tables, a data dictionary and a mapping file to send to the sites."""
    from hepafed.drafting.template import template_files
    from hepafed_shared.study.file import load_study

    texts = template_files(load_study(study))
    for path in (out / name for name in texts if name != "dictionary.csv"):
        if path.suffix == ".csv" and path.exists() and len(path.read_bytes().splitlines()) > 1:
            raise HepafedError(
                f"{path} exists and has rows, so it is never replaced. Choose another --out."
            )
    files.claim([out / name for name in texts], overwrite=overwrite)
    for name, text in texts.items():
        files.write(out / name, text, files.PUBLIC)
    typer.echo(f"Wrote {', '.join(texts)} in {out}.")
