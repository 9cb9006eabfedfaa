"""A patient's conditions and drugs as variables, kept as the dated records would give them.

Each has a presence and its details (years since the first record, days taken and dose), which are
zero when it is absent.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from hepafed.scoring.asked import prior_outcomes
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.study.codes import SYSTEMS, Codes
from hepafed_shared.study.columns import Number
from hepafed_shared.study.records import Records
from hepafed_shared.study.relations import Relation
from hepafed_shared.study.schema import Study


def histories(study: Study) -> dict[str, list[str]]:
    """Each condition's and drug class's variables, its presence first."""
    records = study.records or Records()
    return {name: records.variables_of(name) for name in (*records.conditions, *records.drugs)}


def is_union(study: Study, name: str) -> bool:
    """Whether a condition has no codes of its own, and so follows from those that it includes."""
    condition = study.records.conditions.get(name) if study.records else None
    return condition is not None and not condition.listed


def relations_of(study: Study) -> dict[str, Relation]:
    """By condition. An outcome's stands under the condition of having had it."""
    prior = prior_outcomes(study)
    return {prior.get(name, name): relation for name, relation in study.relations.items()}


def overlaps(study: Study) -> dict[tuple[str, str], list[str]]:
    """The codes of a condition that count as one with a longer list too, unless the study's
    [relations] says what that diagnosis implies."""
    conditions, settled = (study.records or Records()).conditions, relations_of(study)
    sizes = {name: sum(map(len, codes.spans.values())) for name, codes in conditions.items()}
    return {
        (name, other): shared
        for name in conditions
        for other in conditions
        if name not in settled and other not in (name, *prior_outcomes(study).values())
        if sizes[other] >= sizes[name] and (shared := _shared(conditions[name], conditions[other]))
    }


def read_history(
    study: Study,
    reader: Reader,
    values: pd.DataFrame,
    unstated: float = np.nan,
    optional: Collection[str] = (),
) -> pd.DataFrame:
    """`values`, with the history from columns of the patients' own table.

    A detail is enough to show a presence. With neither, the presence is what another diagnosis
    implies, or else `unstated`. The columns of the `optional` conditions may be left out.
    """
    found, said, nothing = {}, {}, np.full(len(reader), np.nan)
    for name, (_, *details) in histories(study).items():
        there = [own for own in (name, *details) if name not in optional or reader.has(own)]
        stated = said[name] = reader.levels(name, ("no", "yes")) if name in there else nothing
        for detail in details:
            variable, numbers = study.columns[detail], nothing
            if detail in there and isinstance(variable, Number):
                numbers = reader.numbers(detail, unit=variable.unit, range=variable.range)
            reader.report(detail, (stated == 0) & (numbers > 0), f"it is given, but {name} is no.")
            found[detail] = numbers
        detailed = np.any([~np.isnan(found[detail]) for detail in details], axis=0)
        found[name] = np.select([~np.isnan(stated), detailed], [stated, 1.0], unstated)
        found |= {detail: np.where(found[name], found[detail], 0.0) for detail in details}
    for name, relation in relations_of(study).items():
        for other in relation.implies:
            follows = (found[name] == 1) & np.isnan(said[other])
            for own, implied in zip(histories(study)[name], histories(study)[other], strict=True):
                longer = np.fmax(found[implied], found[own])
                found[implied] = np.where(follows, longer, found[implied])
    whole = pd.DataFrame({**values, **found}, index=values.index)
    return _with_includes(study, whole[list(study.columns)])


def as_in_training(study: Study, values: pd.DataFrame) -> pd.DataFrame:
    """Durations are cut to the study's history, and an unknown dose is the drug's usual one."""
    changed = {}
    for name, variable in study.records.variables().items() if study.records else ():
        if isinstance(variable, Number) and (values[name].to_numpy() > variable.range[1]).any():
            changed[name] = np.minimum(values[name].to_numpy(), variable.range[1])
    for name, drug in study.records.drugs.items() if study.records else ():
        dose = f"{name}_dose"
        if drug.usual_dose and (unknown := values[dose].isna() & (values[name] == 1)).any():
            changed[dose] = np.where(unknown, drug.usual_dose, values[dose])
    return values.assign(**changed) if changed else values


def without(study: Study, values: pd.DataFrame, name: str) -> pd.DataFrame:
    """The patients as if the condition had never been recorded.

    A union that includes it is worked out again. One that also has codes of its own stays, since
    the variables do not show whether it rests on them.
    """
    changed = values.copy()
    unions = [own for other, own in histories(study).items() if is_union(study, other)]
    for variables in (histories(study)[name], *unions):
        changed[variables] = 0.0
    return _with_includes(study, changed)


def _with_includes(study: Study, values: pd.DataFrame) -> pd.DataFrame:
    """A condition is present if one that it includes is, and for as long as the longest."""
    variables = histories(study)
    for name, condition in study.records.conditions.items() if study.records else ():
        members = [variables[member] for member in (name, *condition.includes)]
        for same in zip(*members, strict=True) if condition.includes else ():
            values[same[0]] = values[list(same)].max(axis=1, skipna=False)
    return values


def _shared(one: Codes, other: Codes) -> list[str]:
    """Of two entries that overlap, the narrower. ICD-10 comes first."""
    found = [
        mine if len(first) > len(start) or (len(first) == len(start) and first == last) else theirs
        for system in reversed(SYSTEMS)
        for mine, (first, last) in zip(getattr(one, system), one.spans[system], strict=True)
        for theirs, (start, end) in zip(getattr(other, system), other.spans[system], strict=True)
        if first[: len(end)] <= end[: len(first)] and start[: len(last)] <= last[: len(start)]
    ]
    return list(dict.fromkeys([*found, *sorted(one.names & other.names)]))
