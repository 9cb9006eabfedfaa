"""The fewest patients that a risk model needs (Riley and others, BMJ 2020;368:m441)."""

import math

import numpy as np
from scipy.special import entr, expit, logit, ndtri

from hepafed_shared.arrays import Floats
from hepafed_shared.stats.estimate import Z95

SHRINKAGE = 0.9
"""The least that the coefficients are expected to keep of their size on new patients."""
OPTIMISM = 0.05
"""The most by which Nagelkerke's R² is expected to flatter the model."""
MARGIN = 0.05
"""Of the 95% interval of the overall risk."""
CAUTIOUS_R2 = 0.15
"""The Nagelkerke R² that the authors advise where nothing is known of the model."""


def largest_r2(risk: float) -> float:
    """Cox and Snell's R² of a perfect model. Nagelkerke's R² is a share of this."""
    return 1 - math.exp(-2 * _entropy(np.array(risk)))


def r2_of_auc(auc: float, risk: float) -> float:
    """Cox and Snell's R², if scores are normal with one variance with and without the outcome."""
    gap = math.sqrt(2) * ndtri(auc)
    scores, weights = np.polynomial.hermite_e.hermegauss(80)
    left = sum(
        share * _entropy(expit(logit(risk) + gap * (scores + mean) - gap**2 / 2), weights)
        for share, mean in ((1 - risk, 0), (risk, gap))
    )
    return 1 - math.exp(-2 * (_entropy(np.array(risk)) - left))


def patients_needed(parameters: int, risk: float, r2: float) -> int:
    """The largest of what the three criteria ask, for a model with this Cox-Snell R².

    >>> patients_needed(parameters=24, risk=0.174, r2=0.288)
    662
    """
    shrinkages = SHRINKAGE, r2 / (r2 + OPTIMISM * largest_r2(risk))
    fitted = [parameters / ((own - 1) * math.log(1 - r2 / own)) for own in shrinkages]
    return math.ceil(max(*fitted, (Z95 / MARGIN) ** 2 * risk * (1 - risk)))


def _entropy(risks: Floats, weights: Floats | None = None) -> float:
    return float(np.average(entr(risks) + entr(1 - risks), weights=weights))
