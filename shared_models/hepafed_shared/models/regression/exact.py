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
from hepafed_shared.stats.newton import Fit, Likelihood, Newton, secant
from hepafed_shared.study.schema import Study

MOST_STEPS = 25
MOST_QUERIES = MOST_STEPS + 3
BLUR = 0.5
"""About twice one patient's variance in a logistic regression, on columns of unit scale. A residual
can be twice as large, so the first step gets twice this."""
_HAZARD_BLUR = 1.0
"""A patient's variance is then their cumulative hazard, which the steps count up to this."""
_DAMPING = 4.0
"""A ridge on the first step alone, so that its noise cannot throw a rare column far."""
_MOVED = 0.1
"""The information is asked again once patients' predictors have moved by about this much."""
_WITH_INFORMATION = 4
"""It is asked in these first steps only."""

Wanted = Literal["overlaps", "first", "gradient", "information", "observed"]
"""Observed information leaves out what censored patients' labels only seem to add (Louis, 1982)."""


class Step(Frozen):
    wanted: Wanted
    columns: tuple[int, ...]
    point: Array
    """The intercepts, and then the columns' coefficients."""
    lone: tuple[int, ...] = ()
    """The cross products to blur, by their places in the information's upper triangle."""

    def noise(self, hazards: bool) -> Floats:
        """In that triangle. In the end, each of many intervals has a small part of a variance."""
        rows, count = np.triu_indices(len(self.point))[0], len(self.point) - len(self.columns)
        shares = np.where((rows < count) & (self.wanted == "observed"), count**-0.5, 1)
        return np.asarray(_noise(hazards) * shares * np.isin(np.arange(len(rows)), self.lone))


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
        if self.hazards and step.wanted in ("first", "information"):  # These only steer.
            excess = variances * (
                1 - _HAZARD_BLUR / variances.sum(axis=1, keepdims=True).clip(_HAZARD_BLUR)
            )
            residuals, variances = residuals + excess * (step.wanted == "first"), variances - excess
        first = np.concatenate([[value], residuals.sum(axis=0), residuals.sum(axis=1) @ x])
        if step.wanted == "gradient":
            return first
        if step.wanted == "observed" and table.family == "logistic":
            variances = variances - table.weights * table.responses * (1 - table.responses)
        cross, square = variances.T @ x, (x.T * variances.sum(axis=1)) @ x
        information = np.block([[np.diag(variances.sum(axis=0)), cross], [cross.T, square]])
        return np.append(first, information[np.triu_indices(len(information))])

    def blur(self, study: Study, answer: Floats) -> Floats | None:
        step = self.step
        if step.wanted == "first":
            return np.full(len(answer), 2 * _noise(self.hazards))
        return np.r_[np.zeros(1 + len(step.point)), step.noise(self.hazards)] if step.lone else None

    @property
    def hazards(self) -> bool:
        return False


class TargetRegression(Regression):
    target: Target

    def table(self, rows: Rows) -> Table:
        return self.target.table(rows)

    @property
    def hazards(self) -> bool:
        return self.target.cause is not None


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
    tolerance: float
    """In standard errors."""
    hazards: bool = False

    @property
    def noise(self) -> float:
        return _noise(self.hazards)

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
        sizing, first = _step("overlaps", columns, start), _step("first", columns, start)
        sized, found = yield from both(self.ask(sizing), self._likelihood(first))
        overlaps = Overlaps.read(sized.values)
        usable = overlaps.usable(self.gate, two_valued := indicators[columns])
        kept, columns = np.r_[np.ones(count, bool), usable], columns[usable]
        sparse = np.pad(overlaps.sparse(two_valued)[usable], (count, 0)) & (self.gate.min_cell > 1)
        lone = np.pad(overlaps.lone(self.gate)[np.ix_(usable, usable)], (count, 0))
        lone |= sparse | sparse[:, None]
        # Few patients of a level may be at risk in an interval.
        lone[:count, count:] |= two_valued[usable] & (self.hazards and self.gate.min_cell > 1)
        places, prior = np.flatnonzero(lone[np.triu_indices(len(lone))]), prior.on(count, columns)

        newton = Newton(
            start[kept], prior.penalty + np.diag(_DAMPING * (np.arange(kept.sum()) >= count))
        )
        information = _positive(
            found.information[np.ix_(kept, kept)], 2 * self.noise * kept.sum() ** 0.5
        )
        newton.update(Likelihood(found.value, found.gradient[kept], information))
        fit, prior = yield from self._converge(newton.point, columns, places, prior)
        if last:
            fit = yield from self._with_covariance(
                fit, _step(last, columns, fit.coefficients, places), prior
            )
        return Solution(columns, fit)

    def _with_covariance(self, fit: Fit, step: Step, prior: Prior) -> Program[Fit]:
        information = (yield from self._likelihood(step)).information + prior.penalty
        # Noise in a column's products would take about this much from its own information.
        blurred = np.triu(symmetric(step.noise(self.hazards)), 1) ** 2
        information += np.diag(1 / np.diag(information).clip(self.noise) @ blurred)
        free = np.diag(fit.covariance) > 0
        covariance, among = np.zeros_like(fit.covariance), np.ix_(free, free)
        covariance[among] = np.linalg.pinv(_positive(information)[among], hermitian=True)
        return Fit(fit.coefficients, covariance, fit.faults)

    def _converge(
        self, point: Floats, columns: Ints, lone: Ints, prior: Prior
    ) -> Program[tuple[Fit, Prior]]:
        """Near the peak only gradients are asked, and they mend the information by BFGS. That is
        quicker, and a blurred word that is asked again and again would average out."""
        newton, choices = Newton(point, prior.penalty, 0, MOST_STEPS, self.tolerance), 3
        information: Floats = np.zeros(0)
        asked_at = previous = None
        for left in range(MOST_STEPS, 0, -1):
            point, moved = newton.point, math.inf
            if asked_at is not None:
                change = point - asked_at
                moved = float(change @ information @ change) / self._weight(
                    information, len(columns)
                )
            if moved > _MOVED**2 and MOST_STEPS - left < _WITH_INFORMATION:
                found = yield from self._likelihood(_step("information", columns, point, lone))
                asked_at, information = (
                    point,
                    _positive(
                        found.information, self.noise * math.sqrt(2 * len(lone) / len(point))
                    ),
                )
            else:
                found = yield from self._likelihood(_step("gradient", columns, point))
                assert previous
                information = secant(information, point - previous[0], previous[1] - found.gradient)
            previous, found = (point, found.gradient), found._replace(information=information)
            if choices and prior.groups is not None:
                choices, prior = choices - 1, prior.chosen(point, found)
                newton = Newton(point, prior.penalty, 0, left, self.tolerance * (not choices))
            newton.update(found)
            if newton.fit:
                break
        assert newton.fit
        return newton.fit, prior

    @staticmethod
    def _weight(information: Floats, columns: int) -> float:
        """The patients' total variance."""
        return max(float(np.diag(information)[: len(information) - columns].sum()), 1e-9)

    def _likelihood(self, step: Step) -> Program[Likelihood]:
        total = yield from self.ask(step)
        value, gradient, upper = np.split(total.values, [1, 1 + len(step.point)])
        return Likelihood(float(value[0]), gradient, symmetric(upper))


def _step(wanted: Wanted, columns: Ints, point: Floats, lone: Ints | None = None) -> Step:
    places = () if lone is None else tuple(lone.tolist())
    return Step(wanted=wanted, columns=tuple(columns.tolist()), point=point, lone=places)


def _noise(hazards: bool) -> float:
    return _HAZARD_BLUR if hazards else BLUR


def _positive(matrix: Floats, least: float = 0.0) -> Floats:
    """With no eigenvalue under `least`, as noise can leave."""
    values, vectors = np.linalg.eigh(matrix)
    return matrix if values[0] >= least else vectors * np.maximum(values, least) @ vectors.T
