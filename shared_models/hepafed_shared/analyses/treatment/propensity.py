"""The propensity for the treatment, by logistic regression, and the hazard ratio weighted by it."""

import math

import numpy as np
from scipy.special import expit, log_expit

from hepafed_shared.analyses.treatment import ratios
from hepafed_shared.analyses.treatment.balance import (
    HEAVIEST,
    Spread,
    Weighting,
    propensity_design,
)
from hepafed_shared.analyses.treatment.intervals import Intervals
from hepafed_shared.analyses.treatment.newton import Likelihood, Search
from hepafed_shared.analyses.treatment.population import Population, Scaling, covariates, follow_up
from hepafed_shared.analyses.treatment.ratios import Result
from hepafed_shared.analyses.treatment.two_arms import TwoArms
from hepafed_shared.arrays import Array, Floats
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study

NO_OVERLAP = "not estimable: separation, as some values of the covariates occur in one arm only"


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
        x, treated = propensity_design(self.scaling, table), table[:, -1]
        logits = x @ self.point
        chance, value = expit(logits), log_expit((2 * treated - 1) * logits).sum()
        information = (x.T * (chance * (1 - chance))) @ x
        return np.concatenate([[value], (treated - chance) @ x, information.ravel()])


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


def fit_weighting(plan: Plan, population: Population, spread: Spread) -> Program[Weighting | str]:
    scaling = spread.scaling
    size = len(scaling.centre)
    search = Search(size)
    while not search.results:
        query = PropensityStep(population=population, scaling=scaling, point=search.point.copy())
        values = (yield from plan.ask("propensity", query)).values
        information = values[1 + size :].reshape(size, size)
        search.update(Likelihood(values[0], values[1 : 1 + size], information))
    if ratios.SEPARATION in search.results:
        return NO_OVERLAP
    if ratios.UNSETTLED in search.results:
        return ratios.UNSETTLED
    share = spread.patients[1] / sum(spread.patients)
    return Weighting(scaling=scaling, coefficients=search.point, treated_share=share)


def weighted_ratio(plan: Plan, query: WeightedCounts, spread: Spread) -> Program[Result]:
    total = yield from plan.ask("weighted life table", query)
    tables = total.values.reshape(5, -1, 2)
    events = tables[4].sum(axis=0)
    min_cell = plan.study.privacy.min_cell
    if reason := ratios.obstacle(min_cell, spread.patients, (events[0], events[1])):
        return reason
    squares = TwoArms(*tables[2:4] * HEAVIEST)
    return TwoArms(*tables[:2]).weighted_hazard_ratio(tables[4].sum(axis=1), squares)
