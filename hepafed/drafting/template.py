"""What the study's lead sends to the sites: blank tables, a data dictionary and a mapping file."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, fields
from itertools import groupby

from hepafed_shared.data.parsing.declared import expected_levels, time_unit
from hepafed_shared.data.spreadsheet import csv_text
from hepafed_shared.study.columns import ColumnOutcome, Level, Number
from hepafed_shared.study.file import toml_key, toml_value
from hepafed_shared.study.schema import Study

_TESTS = "a test in measurements"
_MAPPING_HEAD = """\
# Only for an export that differs from the template. Remove the # from the lines that you need.
# Keep this file in the folder of tables, or beside a single file SITE.csv as SITE.mapping.toml.

# absent = ["…"]          # columns that this site does not record
# missing = [-99]         # marks for a missing value, besides empty cells and the usual ones
# decimal = ","           # where 1,234 and 1.234 are in doubt
# dates = "day-first"     # where 01/02/2024 is in doubt
# encoding = "gb18030"    # where the text is garbled

# On the left is the study's name. Change the column, the unit, and the left side of each level
# to what the export has.
[columns]
"""


@dataclass(frozen=True)
class _Entry:
    """A row of the data dictionary."""

    table: str
    column: str
    meaning: str
    type: str = ""
    unit: str | None = None
    lowest: float | None = None
    highest: float | None = None
    values: str = ""
    missing: str = ""


def template_files(study: Study) -> dict[str, str]:
    """Each file's text, by its name."""
    entries = [*_entries(study), *_record_entries(study)]
    tables = dict.fromkeys(entry.table for entry in entries if entry.table != _TESTS)
    files = {
        f"{table}.csv": csv_text([[entry.column for entry in entries if entry.table == table]])
        for table in tables
    }
    headers = [field.name for field in fields(_Entry)]
    files["dictionary.csv"] = csv_text([headers, *map(astuple, entries)])
    files["mapping.toml"] = _MAPPING_HEAD + "".join(
        _mapping_lines(study, [one for one in entries if one.table != _TESTS])
    )
    return files


def _entries(study: Study) -> Iterator[_Entry]:
    meanings = list(_meanings(study))
    for name, levels in expected_levels(study).items():
        meaning = "; ".join(text for column, text in meanings if column == name)
        variable = study.variables.get(name)
        marks = [*study.data.missing, *(variable.missing if variable else ())]
        for outcome in study.outcomes.values():
            if isinstance(outcome, ColumnOutcome) and outcome.column == name:
                marks += outcome.missing
        missing = _listed(["empty", *dict.fromkeys(marks)])
        if isinstance(variable, Number):
            low, high = variable.range
            if test := study.records.measurements.get(name) if study.records else None:
                meaning += f": the latest value in {test.window:g} days up to the index date"
                codes = _listed(test.codes)
                yield _Entry(_TESTS, name, meaning, "number", variable.unit, low, high, codes)
                continue
            yield _Entry("patients", name, meaning, "number", variable.unit, low, high, "", missing)
        elif name == study.data.patient_id:
            yield _Entry("patients", name, meaning, "text", missing="not allowed")
        elif name == study.data.site_column and variable is None:
            continue  # Each site sends a file of its own.
        elif levels:
            yield _Entry(
                "patients", name, meaning, "category", values=_listed(levels), missing=missing
            )
        else:
            yield _Entry(
                "patients", name, meaning, "number", time_unit(study, name), 0, missing=missing
            )


def _record_entries(study: Study) -> Iterator[_Entry]:
    own = expected_levels(study)
    for table, columns in (study.records.layout() if study.records else {}).items():
        if table != "patients" and study.data.patient_id:
            yield _Entry(table, study.data.patient_id, "The patient's id in patients.csv", "text")
        for name, meaning in columns.items():
            if table != "patients" or name not in own:
                yield _Entry(table, name, meaning[0].upper() + meaning[1:])


def _meanings(study: Study) -> Iterator[tuple[str | None, str]]:
    yield study.data.patient_id, "A different id for each patient. It never leaves the site"
    for name in study.variables:
        yield name, study.label(name)
    for name, outcome in study.outcomes.items():
        if isinstance(outcome, ColumnOutcome):
            yield (
                outcome.column,
                f"{study.label(name)}: the event is {_listed(outcome.positive, ' or ')}",
            )
            if outcome.competing:
                yield outcome.column, f"a competing event is {_listed(outcome.competing, ' or ')}"
            ends = "the event or the competing one" if outcome.competing else "the event"
            for column in outcome.time_columns:
                yield column, f"{study.label(name)}: time to {ends}, or to the end of follow-up"
    if study.comparison:
        arms = study.comparison.treatment
        yield (
            arms.column,
            f"The treatment: {_listed(arms.treated)} is compared with {_listed(arms.reference)}",
        )
    if include := study.training.include:
        yield include.column, f"The model is built on {_listed(include.values, ' and ')}"


def _mapping_lines(study: Study, entries: list[_Entry]) -> Iterator[str]:
    levels = expected_levels(study)
    for table, own in groupby(entries, key=lambda entry: entry.table):
        if table != "patients":
            yield f"\n[tables.{table}]\n# name = {toml_value(table)}\n[tables.{table}.columns]\n"
        for entry in own:
            keys = [f"column = {toml_value(entry.column)}"]
            if entry.unit:
                keys.append(f"unit = {toml_value(entry.unit)}")
            if entry.type == "category":
                pairs = (
                    f"{toml_value(str(one))} = {toml_value(one)}" for one in levels[entry.column]
                )
                keys.append(f"levels = {{ {', '.join(pairs)} }}")
            yield f"# {toml_key(entry.column)} = {{ {', '.join(keys)} }}\n"


def _listed(levels: Iterable[Level], between: str = " | ") -> str:
    return between.join(map(str, levels))
