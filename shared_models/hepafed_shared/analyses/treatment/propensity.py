"""The propensity for the treatment, by logistic regression, and the hazard ratio weighted by it."""

import math

import numpy as np

from hepafed_shared.analyses.treatment.balance import (
    HEAVIEST,
    Spread,
    Weighting,
    propensity_design,
)
from hepafed_shared.analyses.treatment.intervals import Intervals
from hepafed_shared.analyses.treatment.population import (
    Population,
    Scaling,
    covariates,
    follow_up,
    incomparable,
)
from hepafed_shared.arrays import Array, Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats import glm
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.newton import (
    SEPARATION,
    UNSETTLED,
    Likelihood,
    Newton,
)
from hepafed_shared.stats.survival import TwoArms
from hepafed_shared.study.schema import Study

NO_OVERLAP = Absent.because("separation, as some values of the covariates occur in one arm only")


class PropensityStep(Statistic):
    """The log likelihood, its gradient and its information. Only for studies without DP."""

    population: Population
    scaling: Scaling
    point: Array

    def size(self, study: Study) -> int:
        self.scaling.check(study)
        if self.point.shape != self.scaling.centre.shape:
            raise ValueError("the coefficients do not fit the study's covariates")
        return 1 + len(self.point) + len(self.point) ** 2

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def tally(self, rows: Rows) -> Floats:
        table = covariates(rows)[self.population.mask(rows)]
        x = propensity_design(self.scaling, table)
        return glm.likelihood("logistic", x, table[:, -1], self.point).flat()


class WeightedCounts(Statistic):
    """Weights, then squared weights, by event, last interval and arm; then each arm's events."""

    outcome: str
    population: Population
    weighting: Weighting
    intervals: Intervals

    def size(self, study: Study) -> int:
        return 10 * len(self.intervals)

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(2 * HEAVIEST**2 + 1) * (1 + 1e-9)

    def tally(self, rows: Rows) -> Floats:
        time, event = follow_up(rows, self.outcome)
        last, size = self.intervals.last(time, event), 2 * len(self.intervals)
        kept = self.population.mask(rows) & (last > 0)
        table, event = covariates(rows)[kept], event[kept]
        weights = self.weighting.of(table)
        cell = size * ~event + 2 * (last[kept] - 1) + table[:, -1].astype(int)
        sums = [np.bincount(cell, each, 2 * size) for each in (weights, weights**2 / HEAVIEST)]
        return np.concatenate([*sums, np.bincount(cell[event], minlength=size)], dtype=float)


def fit_weighting(
    plan: Plan, population: Population, spread: Spread
) -> Program[Weighting | Absent]:
    scaling = spread.scaling
    newton = Newton(np.zeros(len(scaling.centre)))
    while newton.fit is None:
        query = PropensityStep(population=population, scaling=scaling, point=newton.point)
        newton.update(Likelihood.of((yield from plan.ask("propensity", query)).values))
    if SEPARATION in newton.fit.faults.values():
        return NO_OVERLAP
    if UNSETTLED in newton.fit.faults.values():
        return UNSETTLED
    share = spread.patients[1] / sum(spread.patients)
    return Weighting(scaling=scaling, coefficients=newton.point, treated_share=share)


def weighted_ratio(plan: Plan, query: WeightedCounts, spread: Spread) -> Program[Estimate | Absent]:
    tables = (yield from plan.ask("weighted life table", query)).values.reshape(5, -1, 2)
    if reason := incomparable(Gate.of(plan.study), spread.patients, tables[4].sum(axis=0)):
        return reason
    squares = TwoArms(*tables[2:4] * HEAVIEST)
    return TwoArms(*tables[:2]).weighted_hazard_ratio(tables[4].sum(axis=1), squares)
