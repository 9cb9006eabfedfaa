"""A site's distributions against the pooled ones, to catch a wrong unit or swapped codes.

Hospitals differ, so a significant difference is no cause for a warning. A number must be far off
in nearly every patient, and codes must fit much better swapped than as they are.
"""

from itertools import combinations

import numpy as np
from scipy.special import gammaln

from hepafed_shared.arrays import Floats
from hepafed_shared.data.hints import FEWEST_VALUES, follow_up_hints, unit_advice, unit_hints
from hepafed_shared.data.parsing.conversion import Quantity
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.preprocessing import (
    CategorySummary,
    NumberSummary,
    Preprocessing,
    from_model_scale,
    to_model_scale,
)
from hepafed_shared.study.columns import Category, Number
from hepafed_shared.study.schema import Study

_ONE_SIDED = 0.9
"""The share of a site's values that must lie on one side of the pooled median."""
_FAR_DEVIATIONS = 3.0
_FAR_RATIO = 5.0
_CONCENTRATION = 10.0
"""Of the Dirichlet distribution of hospitals' shares: a pooled 50% ranges from 21% to 79%."""
_SWAP_ODDS = 1000.0
_LACKED = (
    "no patient here has it. The model learns what a missing value says about the risk, and may"
    " take this hospital's own risk for that. Supply the column, or ask for input = false."
)
_NOISED = (
    " The pooled figure carries privacy noise. If it is the implausible one, the data may be right"
    " and the budget too small for this input."
)


def warnings(
    study: Study, patients: Patients, preprocessing: Preprocessing, *, exact: bool = False
) -> list[str]:
    """At most one warning for each variable, in words for the site's steward.

    A private study's pooled figures carry noise, unless they are `exact`: taken from the rows.
    """
    found = unit_hints(study, patients)
    for name, pooled in preprocessing.variables.items():
        variable, values = study.variables.get(name), patients.values[name].dropna().to_numpy()
        if pooled.flagged and variable and len(patients) and not len(values):
            found[name] = f"{name}: {_LACKED}"
        if name in found or len(values) < FEWEST_VALUES:
            continue
        if isinstance(variable, Number) and isinstance(pooled, NumberSummary):
            found[name] = _number_warning(name, variable, values, pooled)
        elif isinstance(variable, Category) and isinstance(pooled, CategorySummary):
            found[name] = _category_warning(name, variable, values, np.array(pooled.shares))
        if study.private and not exact and found.get(name):
            found[name] += _NOISED
    return [*filter(None, found.values()), *follow_up_hints(study, patients), *patients.notes]


def _number_warning(name: str, variable: Number, values: Floats, pooled: NumberSummary) -> str:
    median = float(np.median(values))
    usual = float(from_model_scale(variable, np.array(pooled.median)))
    if max(np.mean(values > usual), np.mean(values < usual)) < _ONE_SIDED:
        return ""
    distance = abs(to_model_scale(variable, np.array(median)) - pooled.median) / pooled.sd
    ratio = median / usual if median > 0 and usual > 0 else 1.0
    others = Quantity(name, variable.label, variable.unit).other_units
    nearest = min(others, key=lambda unit: abs(np.log(ratio * others[unit])), default=None)
    explained = nearest and abs(np.log(ratio * others[nearest])) < abs(np.log(ratio)) / 3
    # The bars are higher for few patients, whose median is itself uncertain.
    slack = 1 + 2 / np.sqrt(len(values))
    far = distance > slack * (_FAR_DEVIATIONS / 2 if explained else _FAR_DEVIATIONS)
    if not far and max(ratio, 1 / ratio) < _FAR_RATIO * (1 if explained else slack):
        return ""
    advice = unit_advice(nearest) if nearest and explained else "Check its unit and its column."
    here, there = (
        np.format_float_positional(each, 3, fractional=False, trim="-") for each in (median, usual)
    )
    return f"{name}: the median is {here} here and {there} pooled. {advice}"


def _category_warning(name: str, variable: Category, values: Floats, shares: Floats) -> str:
    counts = np.bincount(values.astype(int), minlength=len(shares))
    prior = _CONCENTRATION * np.maximum(shares, 0.02)
    # terms[i, j]: what the Dirichlet-multinomial's log-likelihood gains from count i at level j.
    terms = gammaln(counts[:, None] + prior) - gammaln(prior)
    gains = {
        (one, two): terms[one, two] + terms[two, one] - terms[one, one] - terms[two, two]
        for one, two in combinations(range(len(shares)), 2)
    }
    pair = max(gains, key=lambda pair: gains[pair])
    if gains[pair] < np.log(_SWAP_ODDS):
        return ""
    own = counts / len(values)
    first, second = (
        f"{variable.levels[at]!r} is {own[at]:.0%} here and {shares[at]:.0%} pooled" for at in pair
    )
    return (
        f"{name}: {first}, and {second}. If the site's codes are the other way round, set this "
        "column's levels in the site's mapping file."
    )
