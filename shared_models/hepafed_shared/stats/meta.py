"""Random-effects meta-analysis of several sites' estimates."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hepafed_shared.arrays import Floats
from hepafed_shared.stats.estimate import Estimate


class RandomEffects(NamedTuple):
    mean: Estimate
    prediction: Estimate
    """The same value, with the interval in which a new site's true one is expected."""
    heterogeneity: float
    """I²: the share of the spread between the estimates that chance does not explain."""


def random_effects(
    effects: Floats, variances: Floats, back: Callable[[Floats], Floats]
) -> RandomEffects:
    """DerSimonian and Laird's, from three estimates or more. `back` undoes their scale.

    The mean has Hartung and Knapp's interval, never narrowed, and the prediction that of Higgins,
    Thompson and Spiegelhalter (2009).
    """
    precisions, freedom = 1 / variances, len(effects) - 1
    q = precisions @ (effects - np.average(effects, weights=precisions)) ** 2
    excess = max(float(q) - freedom, 0)
    between = excess / (precisions.sum() - precisions @ precisions / precisions.sum())
    weights = 1 / (variances + between)
    mean = np.average(effects, weights=weights)
    variance = max(1, weights @ (effects - mean) ** 2 / freedom) / weights.sum()

    def around(freedom: int, variance: float) -> Estimate:
        margin = stdtrit(freedom, 0.975) * math.sqrt(variance)
        value, low, high = map(float, back(mean + margin * np.array([0, -1, 1])))
        return Estimate(value, (low, high))

    share = float(excess / q) if excess else 0.0
    return RandomEffects(around(freedom, variance), around(freedom - 1, variance + between), share)
