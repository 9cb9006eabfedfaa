"""Who may enter the study."""

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Ints
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.clinical.scores import with_scores
from hepafed_shared.study.columns import Category, either, token
from hepafed_shared.study.declarations import Declarations

ELIGIBLE = -1


def first_failed(study: Declarations, values: pd.DataFrame) -> Ints:
    """For each patient, the position in [eligibility] of the first criterion that they fail, or
    `ELIGIBLE`. A missing value fails unless the criterion says `missing = "include"`."""
    failed = np.full(len(values), ELIGIBLE)
    table, variables = with_scores(study, values), characteristics(study)
    for position, (name, criterion) in enumerate(study.eligibility.items()):
        column, variable = table[name].to_numpy(), variables[name]
        if isinstance(variable, Category):
            allowed = set(map(token, criterion.levels or ()))
            met = np.isin(column, [i for i, v in enumerate(variable.levels) if token(v) in allowed])
        else:
            low, high = criterion.range or variable.range
            column = column.round(9)  # A converted unit must not move a value off an end.
            met = (low <= column) & (column <= high)
        met |= np.isnan(column) & (criterion.missing == "include")
        failed[(failed == ELIGIBLE) & ~met] = position
    return failed


def in_words(study: Declarations, name: str) -> str:
    """Why a criterion excludes: "Age not 18 to 80 years, or unknown"."""
    criterion, variable = study.eligibility[name], characteristics(study)[name]
    if isinstance(variable, Category):
        positions = {token(level): i for i, level in enumerate(variable.levels)}
        names = (variable.named(positions[token(level)]) for level in criterion.levels or ())
        fault = f"not {either(names)}"
    else:
        low, high = criterion.range or variable.range
        fault = f"not {low:g} to {high:g}"
        if low <= variable.range[0]:
            fault = f"above {high:g}"
        elif high >= variable.range[1]:
            fault = f"below {low:g}"
        fault += f" {variable.unit}" if variable.unit else ""
    unknown = ", or unknown" if criterion.missing == "exclude" else ""
    return f"{variable.label or name} {fault}{unknown}"
