"""One patient as a clinician types them or a hospital system posts them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import pandas as pd
from pydantic import ConfigDict, Field, StrictBool, StrictFloat, StrictInt

from hepafed.scoring.history import histories, is_union, read_history, typed_as
from hepafed.scoring.predictor import Predictor
from hepafed_shared.arrays import Frozen
from hepafed_shared.data.parsing import declared
from hepafed_shared.data.parsing.conversion import Quantity
from hepafed_shared.data.parsing.mapping import ColumnMapping, SiteMapping
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.frames import table_of
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.card import allowed
from hepafed_shared.study.columns import Category, Name, Variable
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.schema import Study
from hepafed_shared.study.units import ANALYTES, factor, is_time

_Text = Annotated[str, Field(min_length=0)]
"""With any constraint, pydantic also refuses text that is not valid Unicode."""
_Cell = StrictBool | StrictInt | StrictFloat | _Text | None


class TypedPatient(Frozen):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a deferred one.

    values: dict[Name, _Cell]
    """By the model's names. What is left out, null or empty is missing, or if it is a condition or
    a drug, absent."""
    units: dict[Name, _Text] = Field(default_factory=dict)
    """For a laboratory value that is not in the model's unit."""

    @classmethod
    def posted(cls, fields: Mapping[str, str]) -> Self:
        """From the form, whose fields are named by section and variable, as in "values:age"."""
        sections: dict[str, dict[str, str]] = {"values": {}, "units": {}}
        for key, text in fields.items():
            section, _, name = key.partition(":")
            if section in sections and 0 < len(name) <= 200:
                sections[section][name] = text
        return cls.model_validate(sections)


class EntryError(HepafedError):
    """What is wrong with each field. No message repeats a value."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        self.problems = dict(problems)
        super().__init__(f"No risk is given. Correct: {', '.join(problems)}.")


@dataclass(frozen=True)
class Entry:
    """Something to type."""

    name: str
    label: str
    variable: Variable
    input: bool
    """False if only a clinical score or the study's eligibility asks for it."""

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(map(str, self.variable.levels)) if isinstance(self.variable, Category) else ()

    @property
    def units(self) -> tuple[str, ...]:
        """The model's first. Others only where laboratories differ between mass and moles."""
        if isinstance(self.variable, Category) or not self.variable.unit:
            return ()
        quantity = Quantity(self.name, self.variable.label, self.variable.unit)
        weighed = quantity.analyte and ANALYTES[quantity.analyte][0]
        return self.variable.unit, *(quantity.other_units if weighed else ())

    @property
    def allowed(self) -> str:
        return allowed(self.variable)


def entries_of(predictor: Predictor) -> list[Entry]:
    study = predictor.study
    asked = {getattr(given, "variable", given) for _, given in study.scores} | {*study.eligibility}
    return [
        Entry(name, study.label(name), variable, name in predictor.consulted)
        for name, variable in study.variables.items()
        if name in predictor.consulted or name in asked
    ]


def history_entries(study: Study) -> dict[str, list[Entry]]:
    """The details to type for each condition and drug class. They imply its presence."""
    return {
        name: [Entry(own, study.label(own), typed_as(study, own), True) for own in details]
        for name, (_, *details) in histories(study).items()
        if not is_union(study, name)
    }


def read_typed(predictor: Predictor, typed: TypedPatient) -> pd.DataFrame:
    """One row as `Patients.values`, by the reader that a site's file goes through."""
    study = predictor.study
    problems = {
        name: f"The model has no such input. {suggestion(name, study.columns)}"
        for name in (*typed.values, *typed.units)
        if name not in study.columns
    }
    units = {}
    for name, variable in study.columns.items():
        if name not in typed.units:
            continue
        if _converts(name, variable, typed.units[name]):
            units[name] = ColumnMapping(unit=typed.units[name])
        else:
            problems[name] = f"That unit cannot be converted. The model takes {allowed(variable)}."
    cells = {name: [typed.values.get(name)] for name in study.columns}
    for name, (_, *details) in histories(study).items():
        # "?" for the years says that the condition is there, though it reads as a missing value.
        if _is_blank(typed.values.get(name)) and not all(
            _is_blank(typed.values.get(d)) for d in details
        ):
            cells[name] = ["yes"]
    site = Site(None, study.data, SiteMapping(columns=units), "")
    reader = site.reader(table_of(pd.DataFrame(cells, dtype=object), "the form"))
    own = pd.DataFrame(declared.read_columns(study, reader, outcomes=False).values, index=[0])
    values = read_history(study, reader, own, unstated=0.0)
    faulty = [problem.column for problem in site.problems if problem.column]
    faulty += [name for name in _durations(study) if values[name].isna().any()]
    problems = {name: _advice(study, name) for name in faulty} | problems
    if problems:
        raise EntryError(problems)
    return values


def _is_blank(cell: object) -> bool:
    return cell is None or not str(cell).strip()


def _durations(study: Study) -> list[str]:
    """They are needed. The median that would stand in is nearly everyone's, which is zero."""
    entries = (entry for own in history_entries(study).values() for entry in own)
    return [entry.name for entry in entries if is_time(next(iter(entry.units), ""))]


def _converts(name: str, variable: Variable, unit: str) -> bool:
    if isinstance(variable, Category) or not variable.unit:
        return False
    return bool(factor(unit, variable.unit, Quantity(name, variable.label, unit).analyte))


def _advice(study: Study, name: str) -> str:
    variable = study.columns[name]
    if isinstance(variable, Category):
        return f"Not one of the levels that the model knows: {allowed(variable)}."
    for owner, (_, *details) in histories(study).items():
        if name in details:
            ends = allowed(typed_as(study, name))
            return f"Give {ends}, or leave out all of {study.label(owner)}. An estimate will do."
    return (
        f"Not a number in the range {allowed(variable)}. Check the value and its unit, and write "
        "it with no thousands separator."
    )
