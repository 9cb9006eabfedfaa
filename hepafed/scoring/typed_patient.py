"""One patient as a clinician types them or a hospital system posts them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import pandas as pd
from pydantic import ConfigDict, Field, StrictBool, StrictFloat, StrictInt

from hepafed.scoring.asked import prior_outcomes
from hepafed.scoring.assessment import Doubt
from hepafed.scoring.doubts import mixed_units, overlapping
from hepafed.scoring.history import histories, is_union, read_history
from hepafed.scoring.predictor import Predictor
from hepafed.scoring.units import Units
from hepafed_shared.arrays import Frozen
from hepafed_shared.data.parsing import declared
from hepafed_shared.data.parsing.mapping import ColumnMapping, SiteMapping
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.frames import table_of
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.columns import Category, Name
from hepafed_shared.study.declarations import suggestion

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


@dataclass(frozen=True)
class Patient:
    values: pd.DataFrame
    """One row, in the model's units."""
    units: Units
    doubts: tuple[Doubt, ...] = ()
    """Those that only the way of typing shows."""


class NotScored(HepafedError):
    """Why there is no risk, and what is wrong with each field. No message repeats a value."""

    def __init__(self, reason: str, problems: Mapping[str, str]) -> None:
        self.problems = dict(problems)
        super().__init__(f"No risk is given: {reason}.")


def read_typed(predictor: Predictor, typed: TypedPatient) -> Patient:
    """By the reader that a site's file goes through."""
    study, units = predictor.asked, Units(predictor.asked, typed.units)
    given = {n: cell for n, cell in typed.values.items() if cell is not None and str(cell).strip()}
    cells = {name: [given.get(name)] for name in study.columns}
    for name, (_, *details) in histories(study).items():
        # "?" for the years says that the condition is there, though it reads as a missing value.
        texts = "".join(str(given.get(detail, "")) for detail in details)
        if name not in given and texts and not any(map(str.isdigit, texts)):
            cells[name] = ["yes"]
    columns = {name: ColumnMapping(unit=unit) for name, unit in units.chosen.items()}
    site = Site(None, study.data, SiteMapping(columns=columns), "")
    reader = site.reader(table_of(pd.DataFrame(cells, dtype=object), "the form"))
    own = pd.DataFrame(declared.read_columns(study, reader, outcomes=False).values, index=[0])
    values = read_history(study, reader, own, unstated=0.0)
    faulty = [problem.column for problem in site.problems if problem.column]
    faulty += [name for name in _durations(units) if values[name].isna().any()]
    problems = {name: _advice(units, name) for name in faulty}
    for name in (*typed.values, *typed.units):
        if name not in study.columns:
            problems[name] = f"The model has no such input. {suggestion(name, study.columns)}"
        elif name in typed.units.keys() - units.chosen:
            problems[name] = (
                f"That unit cannot be converted. The model takes {units.allowed(name)}."
            )
    if problems:
        labels = (study.label(name) if name in study.columns else name for name in problems)
        raise NotScored(f"correct {'; '.join(labels)}", problems)
    patient = values.iloc[0]
    return Patient(
        values, units, (*mixed_units(units, patient), *overlapping(study, patient, given))
    )


def _durations(units: Units) -> list[str]:
    """They are needed. The median that would stand in is nearly everyone's, which is zero."""
    study = units.study
    return [
        detail
        for name, (_, *details) in histories(study).items()
        if not is_union(study, name) and name not in prior_outcomes(study).values()
        for detail in details[:2]
    ]


def _advice(units: Units, name: str) -> str:
    study, ends = units.study, units.allowed(name)
    if isinstance(study.columns[name], Category):
        return f"Not one of the levels that the model knows: {ends}."
    for owner, (_, *details) in histories(study).items():
        if name in details:
            return f"Give {ends}, or leave out all of {study.label(owner)}. An estimate will do."
    return (
        f"Not a number in the range {ends}. Check the value and its unit, and write it with no "
        "thousands separator."
    )
