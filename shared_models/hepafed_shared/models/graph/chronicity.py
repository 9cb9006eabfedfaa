"""How long a patient has had each condition, relative to others who have it (equation 4's δ)."""

import math

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats
from hepafed_shared.models.graph.layout import Layout
from hepafed_shared.protocol.preprocessing import (
    WIDEST,
    CategorySummary,
    NumberSummary,
    Preprocessing,
)
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

SHORTEST = 0.25
"""Years added to each duration, so that a condition found on the index date is not absent."""


def chronicity(
    study: Study, layout: Layout, preprocessing: Preprocessing, values: pd.DataFrame
) -> Floats:
    """(patients, nodes): 0 where the condition is absent, and 1 for a typical or unknown duration.

    Durations are scaled but not centred, so one that is present always stays above zero.
    """
    scales = layout.presence(values)
    for index, (node, name) in enumerate(zip(layout.nodes, layout.durations, strict=True)):
        if name and (typical := _typical_years(study, preprocessing, node, name)):
            years = np.nan_to_num(values[name].to_numpy(), nan=typical).clip(min=0)
            scales[:, index] *= np.minimum((years + SHORTEST) / (typical + SHORTEST), WIDEST)
    return scales


def _typical_years(study: Study, preprocessing: Preprocessing, node: str, name: str) -> float:
    """The root mean square among the training patients who have the condition; 0 if unknown."""
    presence, years = preprocessing.variables.get(node), preprocessing.variables.get(name)
    variable = study.inputs[name]
    if not (isinstance(presence, CategorySummary) and isinstance(years, NumberSummary)):
        return 0.0
    if not isinstance(variable, Number) or variable.log:
        return 0.0
    share = max(presence.shares[-1], 0.001)
    return min(math.hypot(years.mean, years.sd) / math.sqrt(share), max(variable.range[1], 0))
