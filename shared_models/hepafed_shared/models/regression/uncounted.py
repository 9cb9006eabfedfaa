"""What the training patients whose events are not counted add to a Cox model: see `held_out`.

A hazard ratio needs no count of events. As in Cox's partial likelihood, each patient's columns are
taken less the mean of those at risk in the interval, which the counted patients give. An error in
the baseline then hardly moves the coefficients. Of the baseline itself, only the level is learnt
here, from one blurred total.
"""

import math

import numpy as np

from hepafed_shared.arrays import Array, Floats
from hepafed_shared.disclosure.sizing import symmetric
from hepafed_shared.models.regression.table import Target
from hepafed_shared.protocol.held_out import count_blur
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.newton import Likelihood
from hepafed_shared.study.schema import Study

RELEASE = "uncounted regression"
BLUR = 1.0
"""About one patient's cumulative hazard."""
FEWEST_EVENTS = 2
"""That these patients should have, in smallest cells. The gradient is nearly a total over their
events, so they are left out where those may be few."""


class UncountedRegression(Statistic):
    """The events less those expected in the first `intervals`. Then the centred columns' gradient,
    and the upper triangle of their information. Without `centres`, the columns' `Overlaps`."""

    target: Target
    columns: tuple[int, ...]
    point: Array
    centres: Array | None = None
    """A row for each interval."""
    described: tuple[int, ...] = ()
    """The columns that enough of these patients stand out in, by their places in `columns`."""
    lone: tuple[int, ...] = ()
    """The cross products to blur, by their places in the triangle."""
    intervals: int = 0

    def size(self, study: Study) -> int:
        if self.centres is None:
            return 1 + math.comb(len(self.columns) + 1, 2)
        return 1 + len(self.described) + math.comb(len(self.described) + 1, 2)

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def tally(self, rows: Rows) -> Floats:
        table, own = self.target.table(rows, "uncounted"), list(self.described)
        if self.centres is None:
            return table.overlaps(self.columns)
        x = table.columns[:, list(self.columns)]
        intercepts, coefficients = np.split(self.point, [self.target.intercepts])
        _, residuals, variances = table.terms(x @ coefficients, intercepts)
        x, centres = x[:, own], self.centres[:, own]
        with np.errstate(all="ignore"):
            gradient = residuals.sum(axis=1) @ x - residuals.sum(axis=0) @ centres
            cross = x.T @ variances @ centres
            information = (x.T * variances.sum(axis=1)) @ x - cross - cross.T
            information += (centres.T * variances.sum(axis=0)) @ centres
            level = residuals[:, : self.intervals].sum()
            words = np.r_[level, gradient, information[np.triu_indices(len(own))]]
        return np.asarray(words if (abs(words) < 1e8).all() else np.zeros(len(words)))

    def blur(self, study: Study, answer: Floats) -> Floats | None:
        if self.centres is None:
            return None
        deviations = np.zeros(len(answer))
        deviations[0] = count_blur(study) * bool(self.intervals)
        deviations[1 + len(self.described) + np.array(self.lone, np.intp)] = BLUR
        return deviations

    def read(self, total: Floats, expected: Floats) -> Likelihood:
        """For the intercepts and `columns` as they stand, without a value. `expected` is about how
        many events these patients should have in each interval."""
        assert self.centres is not None
        count, size = len(expected), len(self.point)
        level, gradient, upper = np.split(total, [1, 1 + len(self.described)])
        centred = np.eye(size)
        centred[:count, count:] = self.centres
        early, own = centred[: self.intervals], centred[count + np.array(self.described, np.intp)]
        weights = expected[: self.intervals]
        return Likelihood(
            0.0,
            gradient @ own + level * weights @ early / max(weights.sum(), 1e-9),
            own.T @ symmetric(upper) @ own + early.T * weights @ early,
        )
