"""Chooses the spline model's share in the mean of its log odds and the trees'.

A near even mix is usually best, and the tuning rows are too few to improve on it. But where they
clearly favour the trees, as strong interactions make them, they lower the share by one step of
Newton's method. They never raise it: the spline model has seen them, which flatters it.
"""

import math

import numpy as np

from hepafed_shared.arrays import Array, Floats
from hepafed_shared.models.boosted.queries import Ensemble
from hepafed_shared.models.columns import columns_of, weighted
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats import glm
from hepafed_shared.study.schema import Study

RELEASE = "blend"
USUAL = 0.45
_CLEAR = 1.65
"""In standard errors."""


class BlendScore(Statistic):
    """In the tuning rows, the slope and curvature of the log likelihood in the share. Never under
    DP."""

    trees: Ensemble
    """Grown without those rows."""
    spline: Array

    def size(self, study: Study) -> int:
        return 2

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def tally(self, rows: Rows) -> Floats:
        columns = columns_of(rows, self.trees.encoding.preprocessing, "knots", "training")
        if self.spline.shape != self.trees.start.shape:
            raise ValueError("the spline model does not fit the columns")
        log_odds, labels = self.trees.log_odds(rows), self.trees.labels(rows)
        gap = weighted(columns, self.spline[:-1]) + self.spline[-1] - log_odds
        own = rows.mask("tuning")[rows.mask("training")] & ~np.isnan(labels)
        _, residual, variance = glm.terms("logistic", (log_odds + USUAL * gap)[own], labels[own])
        return np.array([residual @ gap[own], variance @ gap[own] ** 2])

    def blur(self, study: Study, answer: Floats) -> Floats:
        return np.array([0.5, 0.25])


def spline_share(fitting: Fitting, trees: Ensemble, spline: Floats) -> Program[float]:
    total = yield from fitting.plan.ask(
        RELEASE, BlendScore(trees=trees, spline=spline), fitting.sites
    )
    slope, curvature = total.values
    if slope > -_CLEAR * math.sqrt(curvature := max(curvature, 1)):
        return USUAL
    return round(max(USUAL + float(slope / curvature), 0.0), 2)
