"""A site's mapping as choices: for each of the study's columns, the site's column, unit and levels.

A choice changes its own entry of the file, whose other keys and comments stay.
"""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from hepafed_shared.data import checking
from hepafed_shared.data.assembly import patients_table
from hepafed_shared.data.parsing.conversion import Quantity
from hepafed_shared.data.parsing.declared import expected_levels, time_unit
from hepafed_shared.data.parsing.mapping import find_mapping
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.columns import ColumnOutcome, Level, Number, token
from hepafed_shared.study.schema import Study
from hepafed_shared.text import decode

ABSENT, DERIVED, MISSING, UNKNOWN = "absent", "derived", "missing", "unknown"
MOST_SPELLINGS = 120


@dataclass(frozen=True)
class Choice:
    source: str
    """ABSENT, DERIVED (a constant, or the time between two dates), UNKNOWN, or "=" and a header."""
    unit: str = ""
    levels: dict[str, str] = field(default_factory=dict)
    """For each of the site's spellings: MISSING, UNKNOWN, or "=" and one of the study's levels."""


@dataclass(frozen=True)
class Wanted:
    """One of the study's columns, and how the site supplies it now."""

    name: str
    label: str
    unit: str | None
    units: list[str]
    levels: dict[str, Level]
    """By the text that a choice has for each."""
    choice: Choice
    examples: list[str]
    labels: Mapping[str, str]
    """What the export itself says that a spelling means."""


@dataclass(frozen=True)
class Trial:
    """What the check finds with a mapping, and the choices that the mapping amounts to."""

    findings: checking.Findings
    headers: list[str]
    columns: list[Wanted]


def mapping_text(data: Path, mapping: Path | None) -> str:
    found = find_mapping(data, mapping)
    return decode(found.read_bytes()).replace("\r\n", "\n") if found and found.exists() else ""


def try_mapping(study: Study, data: Path, text: str, place: Path) -> Trial:
    """Checks the data as if `text` were saved at `place`."""
    with tempfile.NamedTemporaryFile(dir=place.parent, prefix=".mapping-") as file:
        (draft := Path(file.name)).write_text(text, encoding="utf-8")
        found, reader = checking.check(study, data, mapping=draft), None
        with suppress(HepafedError):  # The check has said why.
            site = Site.at(data, study.data, draft)
            with suppress(HepafedError):  # No header is the study's.
                reader = patients_table(study, site)
            reader = site.patients(()) if reader is None else reader
        columns = [] if reader is None else list(_columns(study, reader))

    def named(text: str) -> str:
        return text.replace(draft.name, place.name)

    problems = [
        replace(p, source=named(p.source), message=named(p.message)) for p in found.problems
    ]
    found = replace(found, problems=problems, warnings=list(map(named, found.warnings)))
    return Trial(found, [] if reader is None else list(reader.table.headers), columns)


def with_choices(text: str, columns: list[Wanted], choices: Mapping[str, Choice]) -> str:
    """The mapping file, changed wherever a choice differs from what the column has now."""
    document = tomlkit.parse(text)
    for column in columns:
        new, old = choices.get(column.name, column.choice), column.choice
        if new == old:
            continue
        before = document.unwrap()
        entry = before.get("columns", {}).get(column.name, {})
        entry = _entry({"column": entry} if isinstance(entry, str) else entry, column, new)
        absent = [own for own in before.get("absent", []) if own != column.name]
        absent += [column.name] * (new.source == ABSENT)
        if absent != before.get("absent", []):
            document["absent"] = absent
        if entry:
            document.setdefault("columns", tomlkit.table())[column.name] = _inline(entry)
        else:
            document.get("columns", {}).pop(column.name, None)
    return document.as_string()


def _entry(entry: dict[str, Any], column: Wanted, new: Choice) -> dict[str, Any]:
    old = column.choice
    if new.source == ABSENT:
        return {}
    if new.source != old.source:  # The spellings and any factor were the other column's.
        entry = {"column": new.source[1:]} if new.source.startswith("=") else {}
    elif new.levels != old.levels:
        entry["levels"] = entry.get("levels", {})
        marks = [
            own for own in entry.get("missing", []) if token(own) not in map(token, new.levels)
        ]
        entry["missing"] = marks + _distinct([s for s, to in new.levels.items() if to == MISSING])
        shown = set(map(token, new.levels))
        kept = {own: to for own, to in entry["levels"].items() if token(own) not in shown}
        placed = _distinct([own for own, to in new.levels.items() if to in column.levels])
        entry["levels"] = kept | {own: column.levels[new.levels[own]] for own in placed}
    if new.unit != old.unit or new.source != old.source:
        entry = entry | {"unit": new.unit, "factor": None}
    return {key: value for key, value in entry.items() if value or key == "constant"}


def _distinct(spellings: list[str]) -> list[str]:
    return list({token(own): own for own in spellings}.values())


def _inline(entry: dict[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update({k: _inline(v) if isinstance(v, dict) else v for k, v in entry.items()})
    return table


def _columns(study: Study, reader: Reader) -> Iterator[Wanted]:
    dated = dict.fromkeys(study.records.layout()["patients"] if study.records else (), ())
    outcomes = {n: own for n, own in study.outcomes.items() if isinstance(own, ColumnOutcome)}
    labels = {own.column: study.label(name) for name, own in outcomes.items()}
    times = {c: f"{study.label(n)}: time" for n, own in outcomes.items() for c in own.time_columns}
    labels |= times | {name: study.label(name) for name in study.variables}
    for name, levels in (dated | expected_levels(study)).items():
        variable, mapped = study.variables.get(name), reader.mapping.of(name)
        if name == study.data.site_column and not variable:
            continue
        unit = variable.unit if isinstance(variable, Number) else None
        unit = time_unit(study, name) if name in times else unit
        units = [unit, *Quantity(name, labels.get(name), unit).other_units, mapped.unit]
        headers = reader.mapping.headers(name)
        found = reader.table.find(headers[0]) if len(headers) == 1 else []
        if name in reader.mapping.absent:
            source = ABSENT
        elif len(headers) != 1:
            source = DERIVED
        else:
            source = f"={reader.table.headers[found[0]]}" if found else UNKNOWN
        cells = reader.cells(name)
        written = [text for text in cells.texts[: MOST_SPELLINGS + 2].to_pylist() if text]
        marks = [*(variable.missing if variable else ())]
        marks += [mark for own in outcomes.values() if own.column == name for mark in own.missing]
        listed = found and levels and len(written) <= MOST_SPELLINGS
        yield Wanted(
            name,
            labels.get(name, name),
            unit,
            list(dict.fromkeys(filter(None, units))),
            {f"={level}": level for level in levels},
            Choice(
                source, mapped.unit or "", _read_as(reader, name, levels, marks) if listed else {}
            ),
            written[:3] if found and name != study.data.patient_id else [],
            cells.labels,
        )


def _read_as(
    reader: Reader, name: str, levels: tuple[Level, ...], marks: list[Level]
) -> dict[str, str]:
    """What the reader itself makes of each spelling."""
    before, cells = len(reader.problems), reader.cells(name)
    positions = reader.levels(name, levels, marks)
    faulty = {row for problem in reader.problems[before:] for row in problem.rows}
    found = {}
    for row in np.unique(cells.codes, return_index=True)[1]:
        unread = UNKNOWN if reader.rows[row] in faulty else MISSING
        at = positions[row]
        found[cells.text(row)] = unread if np.isnan(at) else f"={levels[int(at)]}"
    return {text: found[text] for text in sorted(found) if text}
