"""What a site computes for one step of Newton's method. Every word sums over all its patients."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
from pydantic import Field
from scipy.special import expit

from hepafed_shared.analyses.regression.design import Design, Values
from hepafed_shared.analyses.regression.rows import Layout, Problem
from hepafed_shared.analyses.regression.sample import TREATMENT, family_of, jittered
from hepafed_shared.arrays import Array, Floats, Frozen
from hepafed_shared.disclosure.sizing import symmetric
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.query import Query, RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats import cox, glm
from hepafed_shared.stats.newton import Likelihood
from hepafed_shared.study.schema import Study

HEAVIEST = 100.0
"""Propensities are held between 1 in this and its complement."""
_ROOM = fixed_point.SITE_LIMIT * fixed_point.exact_step(math.inf)
_MOST_CANDIDATES = 101
_upper = cache(np.triu_indices)


class Weighting(Frozen):
    """Stabilized inverse-probability weights: the arm's share over the chance of being in it."""

    design: Design
    point: Array
    treated_share: float = Field(ge=0, le=1)

    def of(self, values: Values) -> Floats:
        chance = np.nan_to_num(expit(self.point[0] + self.design.columns(values) @ self.point[1:]))
        chance, share = np.clip(chance, 1 / HEAVIEST, 1 - 1 / HEAVIEST), self.treated_share
        return np.asarray(
            np.where(values[TREATMENT] == 1, share / chance, (1 - share) / (1 - chance))
        )


class Candidate(Frozen):
    """Coefficients to try: the intercept or the baseline's, and then those of some columns."""

    columns: tuple[int, ...]
    point: Array
    imputation: int = Field(0, ge=0)


@dataclass(frozen=True)
class Sums:
    likelihood: Likelihood
    trend: Floats
    """For the test of proportional hazards."""
    spread: Floats
    """With weights, the sum of the squares of the patients' gradients, for robust errors."""
    sites: float
    """That have a patient."""


class Likelihoods(Query):
    """`Sums` for each candidate, and then a 1 if they overflow."""

    problem: Problem
    candidates: tuple[Candidate, ...] = Field(min_length=1, max_length=_MOST_CANDIDATES)
    weighting: Weighting | None = None
    spread: float = Field(0.0, ge=0, le=1)
    """Of the jitter, where exact sums could be subtracted from others."""

    def size(self, study: Study) -> int:
        self.problem.check(study)
        self.problem.sample.check(study, self.weighting.design if self.weighting else None)
        leading, known = leading_terms(study, self.problem), range(len(self.problem.design.owners))
        for own in self.candidates:
            if set(own.columns) - set(known) or own.point.shape != (leading + len(own.columns),):
                raise ValueError("the coefficients do not fit the regression")
        return sum(sum(self._widths(own)) for own in self.candidates)

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        problem, parts = self.problem, []
        layout, leading = problem.lay_out(rows), leading_terms(rows.study, problem)
        size, timed = len(layout.response), None
        weights = self.weighting.of(layout.observed.values) if self.weighting else np.ones(size)
        weights = weights * problem.weights(rows, size, self.spread)
        noise = problem.noise(rows, size)
        if problem.risk_sets and leading:
            timed = cox.Baseline(problem.risk_sets.table, leading).among(
                layout.cell, layout.response == 1, weights
            )
        for own in self.candidates:
            words: Floats = np.zeros(sum(self._widths(own)))
            if size:
                # Linear regression's imputations would otherwise differ by the few who are imputed.
                anew = self.spread * bool(problem.imputations and not timed)
                each = weights * jittered(source.random, size, anew)
                with np.errstate(all="ignore"):
                    sums = self._sums(rows.study, layout, timed, own, each)
                    words = self._words(own, sums, noise)
            parts.append(words if (abs(words) < _ROOM).all() else np.eye(len(words))[-1])
        return np.concatenate(parts)

    def _sums(
        self,
        study: Study,
        layout: Layout,
        timed: cox.CoxRows | None,
        own: Candidate,
        weights: Floats,
    ) -> Sums:
        x, y = layout.tables[own.imputation][:, list(own.columns)], layout.response
        family, none = family_of(study, self.problem.sample.response), np.zeros(len(own.columns))
        if family == "cox":
            if timed is None:
                found, trend = cox.partial_likelihood(layout.observed.time, y == 1, x, own.point)
                return Sums(found, trend, none, 1)
            found, scores = timed.sums(x, own.point)
            return Sums(found, scores[:, 1] @ x, scores.T @ scores if self.weighting else none, 1)
        x = np.c_[np.ones(len(x)), x]
        if self.problem.by_site:
            return Sums(_profile(family, x, y, own.point, weights), none, none, 1)
        scores = x * (weights * glm.terms(family, x @ own.point, y)[1])[:, None]
        return Sums(glm.likelihood(family, x, y, own.point, weights), none, scores.T @ scores, 1)

    def _words(self, own: Candidate, sums: Sums, noise: Floats) -> Floats:
        (value, gradient, information), upper = sums.likelihood, _upper(len(own.point))
        leading, trend = len(own.point) - len(own.columns), sums.trend
        if self.problem.time_terms:
            terms = np.array(self.problem.time_terms)[list(own.columns)]
            information[:leading, leading:] *= np.arange(leading)[:, None] < terms
            trend = trend * (terms > 1)
        products = information[upper]
        if len(own.columns) == len(self.problem.design.owners):
            products = self.problem.as_sent(information, leading, noise)
        spread = sums.spread[upper] if self.weighting else np.zeros(0)
        return np.concatenate([[value], gradient, products, trend, spread, [sums.sites, 0]])

    def _widths(self, own: Candidate) -> list[int]:
        size, upper = len(own.point), math.comb(len(own.point) + 1, 2)
        return [1, size, upper, len(own.columns), upper * bool(self.weighting), 2]

    def read(self, total: Floats) -> list[Sums | None]:
        widths = [width for own in self.candidates for width in self._widths(own)]
        parts, found = iter(np.split(total, np.cumsum(widths))), []
        for _ in self.candidates:
            value, gradient, upper, trend, spread, (sites, overflow) = (
                next(parts) for _ in range(6)
            )
            likelihood = Likelihood(float(value[0]), gradient, symmetric(upper))
            found.append(None if overflow else Sums(likelihood, trend, symmetric(spread), sites))
        return found


def leading_terms(study: Study, problem: Problem) -> int:
    """How many coefficients come before the design's."""
    if problem.by_site:
        return 0
    if problem.risk_sets is None:
        return 1
    return cox.correction_terms(
        problem.risk_sets.table.events.sum(), max(5, study.privacy.min_cell)
    )


def _profile(
    family: glm.Family, x: Floats, y: Floats, point: Floats, weights: Floats
) -> Likelihood:
    """With the site's own intercept, the first column's, at its best. So it is never sent."""
    predictor = x[:, 1:] @ point
    if family == "linear":
        intercept = np.average(y - predictor, weights=weights)
    elif y.min() == y.max():  # The intercept is infinite, and the site says nothing of the rest.
        return Likelihood(0, 0 * point, np.zeros((len(point), len(point))))
    else:
        reach = 30 + np.abs(predictor).max()
        intercept = scipy.optimize.brentq(
            lambda own: (y - expit(own + predictor)).sum(), -reach, reach
        )
    value, gradient, full = glm.likelihood(family, x, y, np.r_[intercept, point], weights)
    return Likelihood(
        value, gradient[1:], full[1:, 1:] - np.outer(full[0, 1:], full[0, 1:]) / full[0, 0]
    )
