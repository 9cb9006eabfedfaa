"""Values that are each within their range, and yet cannot be right or probably are not.

No text here repeats a patient's value, since a caller may log it.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from hepafed.scoring.asked import grade_of, ungraded
from hepafed.scoring.assessment import Doubt
from hepafed.scoring.history import histories, overlaps
from hepafed.scoring.units import Units
from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.protocol.preprocessing import (
    NumberSummary,
    Preprocessing,
    from_model_scale,
    to_model_scale,
)
from hepafed_shared.study.columns import Number, token
from hepafed_shared.study.records import YEAR
from hepafed_shared.study.relations import conversion
from hepafed_shared.study.schema import Study
from hepafed_shared.study.units import factor

Found = Iterator[tuple[Doubt, Bools]]
"""Each doubt, and the patients whom it concerns."""

USUAL = (-4, 5)
"""In deviations from the training patients' mean. Measurements have longer tails upwards."""
_FAR = np.log(5)
"""A value this far from the median is tried in the other system's unit."""


def by_row(found: Iterable[tuple[Doubt, Bools]]) -> dict[int, list[Doubt]]:
    rows: dict[int, list[Doubt]] = {}
    for doubt, concerned in found:
        for row in np.flatnonzero(concerned).tolist():
            rows.setdefault(row, []).append(doubt)
    return dict(sorted(rows.items()))


def contradictions(units: Units, values: pd.DataFrame) -> Found:
    """What no patient can have: the study's [relations], and what follows from the variables."""
    study = units.study
    for name, relation in study.relations.items():
        for side, bound in relation.bounds():
            limit: Floats | float
            if isinstance(bound, str):
                by = conversion(study.columns[bound], study.columns[name]) or 1
                fields, limit, words = [name, bound], by * _of(values, bound), study.label(bound)
            else:
                fields, limit, words = [name], bound, units.text(name, bound)
            beyond, sign = ("above", 1) if side == "at_most" else ("below", -1)
            doubt = Doubt(fields=fields, text=f"{study.label(name)} cannot be {beyond} {words}")
            yield doubt, sign * (_of(values, name) - limit) > 1e-9
    yield from _durations(study, values)
    for sign_of in ungraded(study).values():
        name, grade = sign_of.variable, grade_of(sign_of)
        levels = list(map(token, getattr(study.columns[name], "levels", ())))
        absent = np.isin(_of(values, name), [levels.index(token(own)) for own in sign_of.absent])
        text = f"{study.label(name)} has a grade, but is given as absent"
        yield Doubt(fields=[name, grade], text=text), absent & (_of(values, grade) >= 0)


def implausible(units: Units, preprocessing: Preprocessing, values: pd.DataFrame) -> Found:
    """Numbers that few of the training patients came near."""
    for name, variable in units.study.variables.items():
        summary, own = preprocessing.variables.get(name), _of(values, name)
        if not (isinstance(variable, Number) and isinstance(summary, NumberSummary)):
            continue
        deviations = (to_model_scale(variable, own) - summary.mean) / summary.sd
        median, label = (
            from_model_scale(variable, np.array(summary.median)),
            units.study.label(name),
        )
        usual = f"the training patients' median of {units.text(name, float(median), 3)}"
        unusual = (deviations < USUAL[0]) | (deviations > USUAL[1])
        for unit in units.by_system(name).values():
            by = (units.per_model_unit(name) or 1) / (units.per_model_unit(name, unit) or 1)
            with np.errstate(all="ignore"):
                gap, other = np.log(own / median), np.log(own * by / median)
            fits = (
                (abs(gap) > _FAR) & (abs(other) < 0.6 * abs(gap)) & ((gap < 0) | (deviations > 3))
            )
            text = f"{label} is far from {usual}, and would fit better as {unit}"
            yield Doubt(fields=[name], text=text), fits
            unusual &= ~fits
        yield Doubt(fields=[name], text=f"{label} is very far from {usual}"), unusual


def mixed_units(units: Units, patient: pd.Series) -> Iterator[Doubt]:
    """One laboratory seldom reports in both systems. The model's own mixture raises no doubt."""
    study, own = units.study, Units(units.study)
    given = [name for name in study.variables if not np.isnan(patient[name])]
    systems = {name: system for name in given if (system := units.system(name))}
    if len(set(systems.values())) > 1 and any(own.system(n) != s for n, s in systems.items()):
        si, us = (
            ", ".join(study.label(name) for name in systems if systems[name] == system)
            for system in ("SI", "US")
        )
        fewer = min(("SI", "US"), key=list(systems.values()).count)
        fields = [name for name in systems if systems[name] == fewer]
        yield Doubt(fields=fields, text=f"The units are mixed: SI for {si}, and US for {us}")


def overlapping(study: Study, patient: pd.Series, stated: Mapping[str, object]) -> Iterator[Doubt]:
    """Where [relations] does not say what else a typed diagnosis counts as, the typist must."""
    for (name, other), codes in overlaps(study).items():
        if patient[name] == 1 and patient[other] == 0 and other not in stated:
            text = (
                f"{study.label(name)} also counts as {study.label(other)} if its code is "
                f"{', '.join(codes[:6])}{', …' * (len(codes) > 6)}. If so, enter both"
            )
            yield Doubt(fields=[histories(study)[other][1]], text=text)


def _durations(study: Study, values: pd.DataFrame) -> Found:
    """With room for an age in whole years, and for an estimate to the nearest year."""
    ages = [
        (name, by)
        for name, variable in study.variables.items()
        if "age" in (token(name), token(variable.label or ""))
        and (by := factor(getattr(variable, "unit", None) or "years", "years"))
        and isinstance(variable, Number)
    ]
    for name, (_, years, *taken) in histories(study).items():
        for age, by in ages:
            text = f"{study.label(name)} cannot date from before the patient's birth"
            yield (
                Doubt(fields=[years, age], text=text),
                _of(values, years) > by * _of(values, age) + 1,
            )
        for days in taken[:1]:
            text = f"{study.label(name)} cannot have been taken for longer than since it was begun"
            longer = _of(values, days) > (_of(values, years) + 0.5) * YEAR
            yield Doubt(fields=[days, years], text=text), longer


def _of(values: pd.DataFrame, name: str) -> Floats:
    return values[name].to_numpy(float)
