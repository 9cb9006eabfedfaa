"""Normal priors on a regression's coefficients: a fixed ridge, or one that the data choose."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.models.regression.design import Design
from hepafed_shared.stats.newton import Likelihood

SLOPE_SD, BEND_SD = 0.3, 0.15
"""Where the search starts, in log odds for one normal score."""
_STEADINESS = 1.5
"""A variance is drawn towards its family's as if by this many further effects."""


@dataclass(frozen=True)
class Prior:
    effects: Floats
    """A row for each effect, as a combination of the coefficients. Effects are independent."""
    precisions: Floats
    groups: Ints | None = None
    """Where the data choose the precisions: the effects that share one. Odd groups are bends."""

    @classmethod
    def ridge(cls, effects: Floats, precision: float) -> Self:
        return cls(effects, np.full(len(effects), precision))

    @classmethod
    def smooth(cls, design: Design) -> Self:
        precisions = np.where(design.bends, BEND_SD, SLOPE_SD) ** -2.0
        return cls(
            design.effects / design.scales[:, None], precisions, 2 * design.owners + design.bends
        )

    def on(self, intercepts: int, columns: Ints) -> Self:
        """For some of the columns, after intercepts that have no prior."""
        return replace(self, effects=np.pad(self.effects[:, columns], ((0, 0), (intercepts, 0))))

    @property
    def penalty(self) -> Floats:
        return np.asarray(self.effects.T * self.precisions @ self.effects)

    def penalized(self, log_likelihood: float, point: Floats) -> float:
        return log_likelihood - float(self.precisions @ (self.effects @ point) ** 2) / 2

    def chosen(self, point: Floats, found: Likelihood) -> Self:
        """With the precisions that make the data likeliest, taking the likelihood to be quadratic.

        These are MacKay's fixed-point steps (1992), which for splines are Fellner and Schall's.
        """
        if self.groups is None or not len(self.groups):
            return self
        prior, score = self, found.gradient + found.information @ point
        for _ in range(12):
            covariance = np.linalg.inv(
                found.information + prior.penalty + 1e-9 * np.eye(len(point))
            )
            squares = (self.effects @ covariance @ score) ** 2
            doubts = (self.effects @ covariance * self.effects).sum(axis=1)
            freedom = np.clip(1 - doubts * prior.precisions, 0, 1)
            variances = np.where(self.groups % 2, BEND_SD, SLOPE_SD) ** 2
            for sets in (self.groups % 2, self.groups):
                total, known = (np.bincount(sets, own)[sets] for own in (squares, freedom))
                variances = (total + _STEADINESS * variances) / (known + _STEADINESS)
            prior = replace(self, precisions=1 / variances)
        return prior
