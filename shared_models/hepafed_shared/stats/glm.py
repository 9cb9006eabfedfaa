"""Generalized linear models with their canonical links: logistic, Poisson and linear."""

from typing import Literal

import numpy as np
from scipy.special import expit

from hepafed_shared.arrays import Floats
from hepafed_shared.stats.newton import Likelihood

Family = Literal["logistic", "poisson", "linear"]


def terms(family: Family, predictor: Floats, response: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's log likelihood, residual and variance. The linear family has a variance of 1, so
    its log likelihood is −½ the squared residual. A logistic response may be a share."""
    if family == "logistic":
        risk = expit(predictor)
        return response * predictor - np.logaddexp(0, predictor), response - risk, risk * (1 - risk)
    if family == "poisson":
        mean = np.exp(predictor)
        return response * predictor - mean, response - mean, mean
    return -((response - predictor) ** 2) / 2, response - predictor, np.ones(len(response))


def likelihood(
    family: Family,
    design: Floats,
    response: Floats,
    coefficients: Floats,
    weights: Floats | float = 1.0,
    offset: Floats | float = 0.0,
) -> Likelihood:
    """`design` has a row for each patient, and holds the intercept's column if there is one."""
    value, residual, variance = terms(family, design @ coefficients + offset, response)
    information = (design.T * (weights * variance)) @ design
    return Likelihood(float((weights * value).sum()), (weights * residual) @ design, information)
