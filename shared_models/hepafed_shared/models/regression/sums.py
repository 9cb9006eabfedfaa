"""What a site sums for a regression without differential privacy, and what of it is blurred.

No sum rests on a few patients. The first exchange counts the patients behind each column and each
pair of columns. Columns of too few are then held at zero, and a cross product of too few is blurred
with noise. That only steers the steps: the gradient stays exact, and so does the fit.

The first step comes with those counts, so all of it is blurred. It has to be in any case. It weighs
all patients alike, so its sums less another table's would give the patients in only one of them.
"""

import math
from typing import Literal

import numpy as np

from hepafed_shared.arrays import Array, Floats
from hepafed_shared.disclosure.sizing import symmetric
from hepafed_shared.models.regression.table import Table, Target
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.newton import Likelihood
from hepafed_shared.study.schema import Study

_BLUR = 0.5
"""About twice one patient's variance in a logistic regression, on columns of unit scale. A residual
can be twice as large, so the first step gets twice this."""
_HAZARD_BLUR = 1.0
"""A patient's variance is then their cumulative hazard, which blurred words count up to this."""

Wanted = Literal["overlaps", "first", "gradient", "information", "observed"]
"""Observed information leaves out what censored patients' labels only seem to add (Louis, 1982)."""


class TargetRegression(Statistic):
    """The log likelihood, its gradient, and where wanted the upper triangle of its information."""

    target: Target
    wanted: Wanted
    columns: tuple[int, ...]
    point: Array
    """The intercepts, and then the columns' coefficients."""
    lone: tuple[int, ...] = ()
    """The cross products to blur, by their places in the information's upper triangle."""

    def size(self, study: Study) -> int:
        if self.wanted == "overlaps":
            return 1 + math.comb(len(self.columns) + 1, 2)
        return 1 + len(self.point) + math.comb(len(self.point) + 1, 2) * (self.wanted != "gradient")

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def tally(self, rows: Rows) -> Floats:
        table, wanted = self.target.table(rows), self.wanted
        if wanted == "overlaps":
            return table.overlaps(self.columns)
        x = table.columns[:, list(self.columns)]
        intercepts, coefficients = np.split(self.point, [self.target.intercepts])
        value, residuals, variances = table.terms(x @ coefficients, intercepts)
        with np.errstate(all="ignore"):
            words = self._words(table, x, value, residuals, variances)
        if not (abs(words) < 1e8).all():  # So far out that the sums overflow. Newton steps back.
            return np.append(-1e8, np.zeros(len(words) - 1))
        return words

    def _words(
        self, table: Table, x: Floats, value: float, residuals: Floats, variances: Floats
    ) -> Floats:
        wanted, cut = self.wanted, variances
        if self.target.cause and wanted in ("first", "information"):  # These only steer.
            cut = variances * _HAZARD_BLUR / variances.sum(axis=1, keepdims=True).clip(_HAZARD_BLUR)
        if wanted == "first":
            residuals, variances = residuals + variances - cut, cut
        first = np.concatenate([[value], residuals.sum(axis=0), residuals.sum(axis=1) @ x])
        if wanted == "gradient":
            return first
        if wanted == "observed" and not self.target.cause:
            variances = variances - table.weights * table.responses * (1 - table.responses)
        products = _products(x, variances)
        if self.target.cause and wanted == "information" and self.lone:
            # With the gradient, an exact word would give what a few patients' hazards were cut by.
            products[list(self.lone)] = _products(x, cut)[list(self.lone)]
        return np.append(first, products)

    def blur(self, study: Study, answer: Floats) -> Floats | None:
        if self.wanted == "first":
            return np.full(len(answer), 2 * self._unit)
        if self.wanted in ("overlaps", "gradient") or not self.lone:
            return None
        return np.asarray(np.r_[np.zeros(1 + len(self.point)), self.noise()])

    def noise(self) -> Floats:
        """In the information's triangle. Each of many intervals has a small part of a variance."""
        size, count = len(self.point), self.target.intercepts
        deviations = np.full(math.comb(size + 1, 2), 2 * self._unit * (self.wanted == "first"))
        deviations[np.array(self.lone, np.intp)] = self._unit
        if self.wanted == "observed":
            deviations[: len(deviations) - math.comb(size - count + 1, 2)] /= math.sqrt(count)
        return deviations

    def read(self, total: Floats) -> Likelihood:
        value, gradient, upper = np.split(total, [1, 1 + len(self.point)])
        return Likelihood(float(value[0]), gradient, symmetric(upper))

    @property
    def _unit(self) -> float:
        return _HAZARD_BLUR if self.target.cause else _BLUR


def _products(x: Floats, variances: Floats) -> Floats:
    """The information's upper triangle."""
    cross, square = variances.T @ x, (x.T * variances.sum(axis=1)) @ x
    information = np.block([[np.diag(variances.sum(axis=0)), cross], [cross.T, square]])
    return information[np.triu_indices(len(information))]
