"""What happens to each patient, and the true risks behind it.

Failure and death follow proportional hazards, and the other outcomes logistic models. Each is
linear in the predictors below, which are the preset's `adjust_for`, so the adjusted Cox model is
the true one. MELD and Child-Pugh are not linear in the model's inputs, and active bleeding is not
an input, so no network here can quite reach the ceiling. Death competes with failure.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.protocol.outcomes import COMPETING

CEILING = {"failure_6w": 0.823, "death_1y": 0.885, "icu": 0.814}
"""The AUC of the true risks in EVL+PT patients, from benchmarks/avb_ceiling.py."""

# A typical value, and the step that a weight is for.
_PREDICTORS = {
    "age": (53, 12),
    "meld": (12, 4),
    "child_pugh": (8, 1.7),
    "active_bleeding": (0, 1),
    "previous_bleeding": (0, 1),
    "systolic_bp": (115, 18),
    "hemoglobin": (75, 23),
    "white_cells": (8, 3.7),
}


@dataclass(frozen=True)
class Law:
    intercept: float
    weights: tuple[float, ...]
    """One for each predictor."""
    effect: float
    """Of p-TIPS: the log hazard ratio where there is a horizon, else the log odds ratio."""
    horizon: float | None = None
    shape: float = 1.0
    """Weibull's. Below 1, most events come early."""


# Rates are Table 1's. The two hazard ratios are Table 3's adjusted ones, for high-risk patients.
LAWS = {
    "failure_6w": Law(
        -2.79, (0.08, 0.5, 0.5, 0.7, 0.32, -0.24, -0.2, 0.18), -math.log(1.705), 42, 0.7
    ),
    "death_1y": Law(
        -2.55, (0.45, 0.66, 0.71, 0.22, 0.18, -0.09, -0.09, 0.27), -math.log(1.671), 365, 0.8
    ),
    "icu": Law(-1.78, (0.15, 0.42, 0.42, 0.72, 0.0, -0.53, -0.37, 0.26), -0.55),
    "new_encephalopathy": Law(-1.78, (0.25, 0.1, 0.2, 0, 0, 0, 0, 0), 0.9),
    "worse_ascites": Law(-3.8, (0, 0.1, 0.4, 0, 0, 0, 0, 0), -0.95),
}
LOG_HAZARD_RATIOS = {name: law.effect for name, law in LAWS.items() if law.horizon}
"""The planted effect of p-TIPS against EVL+PT, the same for every patient."""

_LOST_A_YEAR = 0.05


def outcomes(
    random: np.random.Generator, values: pd.DataFrame, treated: Bools, hospital_effect: Floats
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The outcomes' columns as a hospital records them, and each outcome's true risk."""
    centres, steps = np.array(list(_PREDICTORS.values())).T
    predictors = (values[list(_PREDICTORS)].to_numpy() - centres) / steps
    size, recorded, risks, times, hazards = len(values), {}, {}, {}, {}
    for name, law in LAWS.items():
        score = law.intercept + predictors @ law.weights + law.effect * treated + hospital_effect
        if law.horizon:
            hazards[name] = np.exp(score)
            risks[name] = -np.expm1(-hazards[name])
            share = (random.exponential(size=size) / hazards[name]) ** (1 / law.shape)
            times[name] = np.ceil(law.horizon * share)
        else:
            risks[name] = expit(score)
            recorded[name] = (random.random(size) < risks[name]).astype(int)
    end = np.ceil(random.exponential(365 / _LOST_A_YEAR, size))
    for name, column in (("death_1y", "death"), ("failure_6w", "failure")):
        end = np.minimum(end, LAWS[name].horizon or np.inf)
        recorded[column] = (times[name] <= end).astype(int)
        end = np.minimum(end, times[name])  # So death ends the follow-up for failure.
        recorded[f"{column}_days"] = end.astype(int)
    died_first = (recorded["death"] == 1) & (recorded["death_days"] == recorded["failure_days"])
    recorded["failure"][died_first & (recorded["failure"] == 0)] = COMPETING
    risks["failure_6w"] = _failure_before_death(hazards["failure_6w"], hazards["death_1y"])
    return pd.DataFrame(recorded), pd.DataFrame(risks)


def _failure_before_death(failure: Floats, death: Floats) -> Floats:
    """The cumulative incidence, day by day, from each cumulative hazard at its own horizon."""

    def spared(name: str, hazard: Floats, day: int) -> Floats:
        return np.asarray(np.exp(-hazard * (day / (LAWS[name].horizon or 1)) ** LAWS[name].shape))

    return np.asarray(
        sum(
            (spared("failure_6w", failure, day) - spared("failure_6w", failure, day + 1))
            * spared("death_1y", death, day)
            for day in range(int(LAWS["failure_6w"].horizon or 0))
        )
    )
