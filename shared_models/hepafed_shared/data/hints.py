"""Doubts about one site's values that need no other site to raise them."""

from collections.abc import Collection

import numpy as np

from hepafed_shared.data.parsing.conversion import Quantity
from hepafed_shared.protocol.outcomes import CENSORED
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study import units
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

FEWEST_VALUES = 5
"""Fewer say nothing about a site's distribution."""

# Wide bounds on the median of a group of patients, however well or ill.
_PLAUSIBLE_MEDIANS = {
    "bilirubin": ("umol/L", 3.5, 500.0),
    "creatinine": ("umol/L", 15.0, 1200.0),
    "albumin": ("g/L", 12.0, 60.0),
    "haemoglobin": ("g/L", 35.0, 200.0),
    "aminotransferase": ("U/L", 7.0, 10_000.0),
    "white cells": ("10^9/L", 0.1, 200.0),
    "platelets": ("10^9/L", 3.0, 1500.0),
}


def unit_hints(study: Study, patients: Patients) -> dict[str, str]:
    """The laboratory values whose median is plausible in another unit and not in the study's."""
    hints = {}
    for name, variable in study.variables.items():
        if not isinstance(variable, Number) or variable.unit is None:
            continue
        quantity, values = Quantity(name, variable.label, variable.unit), patients.values[name]
        if quantity.analyte not in _PLAUSIBLE_MEDIANS or values.count() < FEWEST_VALUES:
            continue
        unit, low, high = _PLAUSIBLE_MEDIANS[quantity.analyte]
        scale, median = units.factor(variable.unit, unit, quantity.analyte), values.median()
        if scale is None or low <= median * scale <= high:
            continue
        others = [
            one for one, by in quantity.other_units.items() if low <= median * by * scale <= high
        ]
        if others:
            hints[name] = (
                f"{name}: a median of {median:.3g} is implausible in {variable.unit}. "
                f"{unit_advice(others[0])}"
            )
    return hints


def unit_advice(unit: str) -> str:
    return f'It looks like {unit}: if so, set its unit = "{unit}" in the site\'s mapping file.'


def follow_up_hints(study: Study, patients: Patients) -> list[str]:
    """The outcomes whose horizon lies far beyond every follow-up time."""
    hints = []
    for name, outcome in study.outcomes.items():
        times = patients.times[name].to_numpy()[patients.events[name] == CENSORED]
        times = times[~np.isnan(times)]
        if outcome.horizon and len(times) >= FEWEST_VALUES and times.max() < outcome.horizon / 2:
            hints.append(
                f"{name}: the longest follow-up without the event is {times.max():.4g}, and the "
                f"horizon is {outcome.horizon:g}, so no one here reaches it. If the times are in "
                "another unit, set it in the site's mapping file."
            )
    return hints


def unmatched_hints(sites: Collection[Patients]) -> list[str]:
    """A small site may well lack a condition, so only what no site has is named."""
    if not sites or not (keys := frozenset.intersection(*(site.unmatched for site in sites))):
        return []
    return [f"no record is on these lists, so check their codes: {', '.join(sorted(keys))}."]
