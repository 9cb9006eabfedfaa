"""A regression without differential privacy, by Newton's method on the pooled likelihood.

No sum rests on a few patients. The first exchange counts the patients behind each column and each
pair of columns. Columns of too few are then held at zero, and a cross product of too few is blurred
with noise. That only steers the steps: the gradient stays exact, and so does the fit.

The first step comes with those counts, so all of it is blurred. It has to be in any case. It weighs
all patients alike, so its sums less another table's would give the patients in only one of them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hepafed_shared.arrays import Array, Bools, Floats, Frozen, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.disclosure.sizing import Overlaps, symmetric
from hepafed_shared.models.regression.prior import Prior
from hepafed_shared.models.regression.table import Table, Target
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.protocol.query import Statistic, Sum
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.newton import Fit, Likelihood, Newton
from hepafed_shared.study.schema import Study

MOST_STEPS = 25
MOST_QUERIES = MOST_STEPS + 3
BLUR = 0.5
"""About twice one patient's variance in a logistic regression, on columns of unit scale."""
_DAMPING = 4.0
"""A ridge on the first step alone, so that its noise cannot throw a rare column far."""
_MOVED = 0.1
"""The information is asked again once patients' predictors have moved by about this much."""

Wanted = Literal["overlaps", "first", "gradient", "information", "observed"]
"""Observed information leaves out what censored patients' labels only seem to add (Louis, 1982)."""


class Step(Frozen):
    wanted: Wanted
    columns: tuple[int, ...]
    point: Array
    """The intercepts, and then the columns' coefficients."""
    lone: tuple[int, ...] = ()
    """The cross products to blur, by their places in the information's upper triangle."""


class Regression(Statistic, ABC):
    """The log likelihood, its gradient, and where wanted the upper triangle of its information."""

    step: Step

    @abstractmethod
    def table(self, rows: Rows) -> Table: ...

    def size(self, study: Study) -> int:
        wanted, size, columns = self.step.wanted, len(self.step.point), len(self.step.columns)
        if wanted == "overlaps":
            return 1 + math.comb(columns + 1, 2)
        return 1 + size + math.comb(size + 1, 2) * (wanted != "gradient")

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def tally(self, rows: Rows) -> Floats:
        table, step = self.table(rows), self.step
        x = table.columns[:, list(step.columns)]
        if step.wanted == "overlaps":
            unusual = abs(x - table.usual[list(step.columns)]) > 1e-9
            return Overlaps.tally(unusual[table.weights.any(axis=1)])
        intercepts, coefficients = np.split(step.point, [table.responses.shape[1]])
        value, residuals, variances = table.terms(x @ coefficients, intercepts)
        if not abs(value) < 1e8:  # So far out that the sums would overflow. Newton steps back.
            return np.append(-1e8, np.zeros(self.size(rows.study) - 1))
        first = np.concatenate([[value], residuals.sum(axis=0), residuals.sum(axis=1) @ x])
        if step.wanted == "gradient":
            return first
        if step.wanted == "observed" and table.family == "logistic":
            variances = variances - table.weights * table.responses * (1 - table.responses)
        cross, square = variances.T @ x, (x.T * variances.sum(axis=1)) @ x
        information = np.block([[np.diag(variances.sum(axis=0)), cross], [cross.T, square]])
        return np.append(first, information[np.triu_indices(len(information))])

    def blur(self, study: Study, answer: Floats) -> Floats | None:
        if self.step.wanted == "first":
            return np.full(len(answer), BLUR)
        if not self.step.lone:
            return None
        deviations = np.zeros(len(answer))
        deviations[1 + len(self.step.point) + np.array(self.step.lone)] = BLUR
        return deviations


class TargetRegression(Regression):
    target: Target

    def table(self, rows: Rows) -> Table:
        return self.target.table(rows)


@dataclass(frozen=True)
class Solution:
    columns: Ints
    """Those that have a coefficient."""
    fit: Fit
    """The intercepts come first."""


@dataclass
class Solver:
    """`ask` sends a step to the sites in some `Regression`, at most `MOST_QUERIES` times."""

    gate: Gate
    ask: Callable[[Step], Program[Sum]]
    tolerance: float = 1e-5

    def solve(
        self,
        intercepts: Floats,
        columns: Ints,
        indicators: Bools,
        prior: Prior,
        last: Wanted | None,
    ) -> Program[Solution]:
        """From the intercepts' starts. `last` is the information that the covariance is to come
        from; with None it comes from the last step's."""
        count, start = len(intercepts), np.r_[intercepts, np.zeros(len(columns))]
        sizing = Step(wanted="overlaps", columns=tuple(columns.tolist()), point=start)
        sized, found = yield from both(self.ask(sizing), self._likelihood("first", columns, start))
        overlaps = Overlaps.read(sized.values)
        usable = overlaps.usable(self.gate, indicators[columns])
        kept, columns = np.r_[np.ones(count, bool), usable], columns[usable]
        lone = np.pad(overlaps.lone(self.gate)[np.ix_(usable, usable)], (count, 0))
        # One interval's patients less the next one's are few, and fewer still in any one column.
        lone[:count, count:] = count > 1 and self.gate.min_cell > 1
        places, prior = np.flatnonzero(lone[np.triu_indices(len(lone))]), prior.on(count, columns)

        newton = Newton(
            start[kept], prior.penalty + np.diag(_DAMPING * (np.arange(kept.sum()) >= count))
        )
        information = _positive(found.information[np.ix_(kept, kept)], BLUR)
        newton.update(Likelihood(found.value, found.gradient[kept], information))
        fit, prior = yield from self._converge(newton.point, columns, places, prior)
        if last:
            found = yield from self._likelihood(last, columns, fit.coefficients, places)
            free = np.diag(fit.covariance) > 0
            covariance, among = np.zeros_like(fit.covariance), np.ix_(free, free)
            covariance[among] = np.linalg.pinv(
                (_positive(found.information) + prior.penalty)[among], hermitian=True
            )
            fit = Fit(fit.coefficients, covariance, fit.faults)
        return Solution(columns, fit)

    def _converge(
        self, point: Floats, columns: Ints, lone: Ints, prior: Prior
    ) -> Program[tuple[Fit, Prior]]:
        """Near the peak only gradients are asked, and they mend the information by BFGS. That is
        quicker, and a blurred word that is asked again and again would average out."""
        newton, choices = Newton(point, prior.penalty, self.tolerance, MOST_STEPS), 3
        information: Floats = np.zeros(0)
        asked_at = previous = None
        for left in range(MOST_STEPS, 0, -1):
            point, moved = newton.point, math.inf
            if asked_at is not None:
                change = point - asked_at
                moved = float(change @ information @ change) / self._weight(
                    information, len(columns)
                )
            if moved > _MOVED**2:
                found = yield from self._likelihood("information", columns, point, lone)
                asked_at, information = (
                    point,
                    _positive(found.information, 0.1 * BLUR * bool(len(lone))),
                )
            else:
                found = yield from self._likelihood("gradient", columns, point)
                assert previous
                information = _secant(
                    information, point - previous[0], previous[1] - found.gradient
                )
            previous, found = (point, found.gradient), found._replace(information=information)
            if choices and prior.groups is not None:
                choices, prior = choices - 1, prior.chosen(point, found)
                newton = Newton(point, prior.penalty, self.tolerance, left)
            newton.update(found)
            if newton.fit:
                break
        assert newton.fit
        return newton.fit, prior

    @staticmethod
    def _weight(information: Floats, columns: int) -> float:
        """The patients' total variance."""
        return max(float(np.diag(information)[: len(information) - columns].sum()), 1e-9)

    def _likelihood(
        self, wanted: Wanted, columns: Ints, point: Floats, lone: Ints | None = None
    ) -> Program[Likelihood]:
        places = () if lone is None else tuple(lone.tolist())
        step = Step(wanted=wanted, columns=tuple(columns.tolist()), point=point, lone=places)
        value, gradient, upper = np.split((yield from self.ask(step)).values, [1, 1 + len(point)])
        return Likelihood(float(value[0]), gradient, symmetric(upper))


def _positive(matrix: Floats, least: float = 0.0) -> Floats:
    """With no eigenvalue under `least`, as noise can leave."""
    values, vectors = np.linalg.eigh(matrix)
    return matrix if values[0] >= least else vectors * np.maximum(values, least) @ vectors.T


def _secant(information: Floats, step: Floats, fall: Floats) -> Floats:
    """The BFGS update, from a step and the fall in the gradient over it."""
    along = information @ step
    if min(step @ fall, step @ along) < 1e-9:
        return information
    return (
        information + np.outer(fall, fall) / (step @ fall) - np.outer(along, along) / (step @ along)
    )
