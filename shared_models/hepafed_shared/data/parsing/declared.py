"""The patients' table as the study declares it: variables, outcomes, arms and ids."""

import re
from dataclasses import dataclass, field

import numpy as np

from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.data.parsing.bounds import Bounds
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.protocol.outcomes import CENSORED, COMPETING, EVENT
from hepafed_shared.study import units
from hepafed_shared.study.columns import Category, ColumnOutcome, Level, token
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Parsed:
    """Columns of `Patients` by name. One that is left out is missing for everyone."""

    values: dict[str, Floats] = field(default_factory=dict)
    events: dict[str, Floats] = field(default_factory=dict)
    times: dict[str, Floats] = field(default_factory=dict)
    bounds: dict[str, Bounds] = field(default_factory=dict)
    matched: set[str] = field(default_factory=set)
    """The keys of the study's lists of codes that some record is on."""

    def add(self, other: "Parsed") -> None:
        for name, own in vars(self).items():
            own.update(getattr(other, name))


def expected_levels(study: Study) -> dict[str, tuple[Level, ...]]:
    """Every column of the patients' table that the study names, with its levels if it has any."""
    found: list[tuple[str | None, tuple[Level, ...]]] = [
        (study.data.patient_id, ()),
        (study.data.site_column, study.validation.held_out),
    ]
    found += [(name, getattr(one, "levels", ())) for name, one in study.variables.items()]
    for outcome in study.outcomes.values():
        if isinstance(outcome, ColumnOutcome):
            found.append((outcome.column, outcome.negative + outcome.positive + outcome.competing))
            found += [(column, ()) for column in outcome.time_columns]
    if study.comparison:
        arms = study.comparison.treatment
        found.append((arms.column, arms.reference + arms.treated))
    if include := study.training.include:
        found.append((include.column, include.values + include.others))
    levels: dict[str, dict[str, Level]] = {}
    for name, more in found:
        if name:
            levels.setdefault(name, {}).update({token(level): level for level in more})
    return {name: tuple(known.values()) for name, known in levels.items()}


def time_unit(study: Study, column: str) -> str | None:
    """The study's unit of follow-up: as declared, or as a name like "followup_days" says."""
    last = re.split(r"[\W_]+", column)[-1]
    return study.data.time_unit or (last if len(last) > 3 and units.is_time(last) else None)


def is_measured(study: Study, patients: Reader, name: str) -> bool:
    """Whether a variable comes from dated measurements, and not from the patients' table."""
    return bool(study.records and name in study.records.measurements and not patients.has(name))


def read_columns(study: Study, reader: Reader, *, outcomes: bool) -> Parsed:
    parsed = Parsed()
    for name, variable in study.variables.items():
        if is_measured(study, reader, name) or not (outcomes or variable.input or reader.has(name)):
            continue
        if isinstance(variable, Category):
            parsed.values[name] = reader.levels(name, variable.levels, variable.missing)
        else:
            parsed.values[name], bounds = reader.measured(name, variable)
            parsed.bounds.update({name: bounds} if bounds else {})
    for name, outcome in study.outcomes.items():
        if outcomes and isinstance(outcome, ColumnOutcome):
            time = np.full(len(reader), np.nan)
            for column in outcome.time_columns:
                read = reader.durations(column, time_unit(study, column))
                time = np.where(np.isnan(time), read, time)
            parsed.events[name], parsed.times[name] = _status(reader, outcome), time
    return parsed


def read_treated(study: Study, reader: Reader) -> Floats:
    if study.comparison is None:
        return np.full(len(reader), np.nan)
    arms = study.comparison.treatment
    # A third arm that the study declares elsewhere is in neither group.
    neither = _other_levels(study, arms.column, arms.treated + arms.reference)
    missing = neither + _marks(study, arms.column)
    return _split(reader, arms.column, arms.treated, arms.reference, missing)


def read_included(study: Study, reader: Reader) -> Bools:
    include = study.training.include
    if include is None:
        return np.ones(len(reader), bool)
    others, before = _other_levels(study, include.column, include.values), len(reader.problems)
    chosen = _split(reader, include.column, include.values, others, _marks(study, include.column))
    if len(reader.problems) == before and "" not in others:
        message = "it is missing, and training.include cannot place the patient. Fill it in, or "
        message += 'leave such patients out with "" among the study\'s training.include.others.'
        reader.report(include.column, np.isnan(chosen), message)
    included: Bools = chosen == 1
    return included


def _other_levels(study: Study, column: str, taken: tuple[Level, ...]) -> tuple[Level, ...]:
    keys = set(map(token, taken))
    return tuple(level for level in expected_levels(study)[column] if token(level) not in keys)


def _marks(study: Study, column: str) -> tuple[Level, ...]:
    return study.variables[column].missing if column in study.variables else ()


def _split(
    reader: Reader,
    column: str,
    ones: tuple[Level, ...],
    zeros: tuple[Level, ...],
    missing: tuple[Level, ...],
) -> Floats:
    positions = reader.levels(column, ones + zeros, missing)
    return np.where(np.isnan(positions), np.nan, positions < len(ones))


def _status(reader: Reader, outcome: ColumnOutcome) -> Floats:
    groups = (outcome.positive, outcome.negative, outcome.competing)
    meanings = (EVENT, CENSORED, COMPETING if outcome.timed else CENSORED)
    statuses = np.append(np.repeat(meanings, list(map(len, groups))), np.nan)
    positions = reader.levels(outcome.column, sum(groups, ()), outcome.missing)
    return np.asarray(statuses[np.nan_to_num(positions, nan=-1).astype(int)])
