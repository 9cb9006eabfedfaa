"""The covariates' means and spread in each arm, with and without propensity weights."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy.special import expit

from hepafed_shared.analyses.treatment.population import (
    Population,
    Scaling,
    covariates,
    terms_of,
)
from hepafed_shared.arrays import Array, Floats, Frozen
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study

HEAVIEST = 100.0
"""Propensities are held between 1 in this and its complement."""


def propensity_design(scaling: Scaling, table: Floats) -> Floats:
    """An intercept, then the standardized covariates without the treatment."""
    return np.column_stack([np.ones(len(table)), scaling.apply(table)[:, :-1]])


class Weighting(Frozen):
    """Stabilized inverse-probability weights: the arm's share over the chance of being in it."""

    scaling: Scaling
    coefficients: Array
    treated_share: float = Field(ge=0, le=1)

    def of(self, table: Floats) -> Floats:
        with np.errstate(all="ignore"):
            chance = np.nan_to_num(
                expit(propensity_design(self.scaling, table) @ self.coefficients)
            )
        chance, share = np.clip(chance, 1 / HEAVIEST, 1 - 1 / HEAVIEST), self.treated_share
        return np.asarray(np.where(table[:, -1] == 1, share / chance, (1 - share) / (1 - chance)))


class Moments(Statistic):
    """For each arm, the sums of 1, x and x² for each column of `covariates`."""

    population: Population
    weighting: Weighting | None = None

    def size(self, study: Study) -> int:
        return 2 * 3 * (len(terms_of(study)) + 1)

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(self.size(study) / 2) * (HEAVIEST if self.weighting else 1)

    def tally(self, rows: Rows) -> Floats:
        table = covariates(rows)[self.population.mask(rows)]
        weights = self.weighting.of(table) if self.weighting else np.ones(len(table))
        arms = (weights * (table[:, -1] == arm) for arm in range(2))
        return np.concatenate([arm @ table**power for arm in arms for power in range(3)])


@dataclass(frozen=True)
class Spread:
    """Confidential."""

    sums: Floats
    """By arm, power and column."""

    @property
    def patients(self) -> Floats:
        return self.sums[:, 0, 0]

    @property
    def scaling(self) -> Scaling:
        size, first, second = self.sums.sum(axis=0)
        squares = second - first**2 / size
        # Below this it is the sums' rounding, and a constant column is left at zero.
        scale = np.where(squares > 1e-6, np.sqrt(np.abs(squares) / size), 1.0)
        return Scaling(centre=first / size, scale=scale)

    def differences(self, weighted: "Spread | None" = None) -> Floats:
        """Treated less reference, in the arms' unweighted deviations. NaN for a constant term."""
        size, first, second = self.sums.swapaxes(0, 1)[..., :-1]
        squares = second - first**2 / size
        variance = (squares / np.maximum(size - 1, 1)).mean(axis=0)
        sums = (weighted or self).sums[..., :-1]
        gap = np.diff(sums[:, 1] / sums[:, 0], axis=0)[0]
        return np.asarray(gap / np.sqrt(np.where(squares.sum(axis=0) > 1e-6, variance, np.nan)))


def measure(
    plan: Plan, population: Population, weighting: Weighting | None = None
) -> Program[Spread]:
    total = yield from plan.ask("balance", Moments(population=population, weighting=weighting))
    return Spread(total.values.reshape(2, 3, -1))
