"""A patient's conditions and drugs as variables, kept as the dated records would give them.

Each has a presence and its details (years since the first record, days taken and dose), which are
zero when it is absent.
"""

import numpy as np
import pandas as pd

from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.study.codes import Codes
from hepafed_shared.study.columns import Number
from hepafed_shared.study.records import YEAR, Records
from hepafed_shared.study.schema import Study

_LIFETIME = {"years": 120.0, "days": 120 * YEAR}


def histories(study: Study) -> dict[str, list[str]]:
    """Each condition's and drug class's variables, its presence first."""
    records = study.records or Records()
    return {name: records.variables_of(name) for name in (*records.conditions, *records.drugs)}


def is_union(study: Study, name: str) -> bool:
    """Whether a condition has no codes of its own, and so follows from those that it includes."""
    condition = study.records.conditions.get(name) if study.records else None
    return condition is not None and not condition.listed


def overlaps(study: Study) -> dict[str, list[str]]:
    """For each condition, those with longer lists that some of its codes also count as.

    Records set both, as chronic hepatitis C is also mild liver disease, so a form must say so.
    """
    conditions = study.records.conditions if study.records else {}
    sizes = {name: sum(map(len, codes.spans.values())) for name, codes in conditions.items()}
    return {
        name: [
            other
            for other, theirs in conditions.items()
            if sizes[other] >= sizes[name] and other != name and _share_a_code(codes, theirs)
        ]
        for name, codes in conditions.items()
    }


def typed_as(study: Study, name: str) -> Number:
    """A detail as it may be given. A duration past the study's history is cut, not refused."""
    detail = study.columns[name]
    assert isinstance(detail, Number)
    return detail.model_copy(
        update={"range": (0.0, _LIFETIME.get(detail.unit or "", detail.range[1]))}
    )


def read_history(
    study: Study, reader: Reader, values: pd.DataFrame, unstated: float = np.nan
) -> pd.DataFrame:
    """`values`, with the history from columns of the patients' own table.

    A detail is enough to show a presence. With neither, the presence is `unstated`.
    """
    found = {}
    for name, (_, *details) in histories(study).items():
        stated = reader.levels(name, ("no", "yes"))
        for detail in details:
            given, variable = typed_as(study, detail), study.columns[detail]
            assert isinstance(variable, Number)
            numbers = reader.numbers(detail, unit=given.unit, range=given.range)
            found[detail] = np.minimum(numbers, variable.range[1])
            reader.report(detail, (stated == 0) & (numbers > 0), f"it is given, but {name} is no.")
        detailed = np.any([~np.isnan(found[detail]) for detail in details], axis=0)
        found[name] = np.select([~np.isnan(stated), detailed], [stated, 1.0], unstated)
        found |= {detail: np.where(found[name], found[detail], 0.0) for detail in details}
    whole = pd.DataFrame({**values, **found}, index=values.index)
    return _with_includes(study, whole[list(study.columns)])


def with_usual_doses(study: Study, values: pd.DataFrame) -> pd.DataFrame:
    """A drug that is taken in an unknown dose gets its usual one, as in dated records."""
    for name, drug in study.records.drugs.items() if study.records else ():
        dose = f"{name}_dose"
        if drug.usual_dose and (unknown := values[dose].isna() & (values[name] == 1)).any():
            values = values.assign(**{dose: np.where(unknown, drug.usual_dose, values[dose])})
    return values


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


def _share_a_code(one: Codes, other: Codes) -> bool:
    return bool(one.names & other.names) or any(
        first[: len(end)] <= end[: len(first)] and start[: len(last)] <= last[: len(start)]
        for system, spans in one.spans.items()
        for first, last in spans
        for start, end in other.spans[system]
    )
