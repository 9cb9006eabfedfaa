"""Newton's method with step halving, one evaluation at a time, so that fits can share exchanges.

>>> newton = Newton(start=np.zeros(1))  # The log odds of 30 events in 40.
>>> while newton.fit is None:
...     risk = 1 / (1 + np.exp(-newton.point))
...     value = 30 * np.log(risk[0]) + 10 * np.log(1 - risk[0])
...     newton.update(Likelihood(value, 30 - 40 * risk, np.diag(40 * risk * (1 - risk))))
>>> np.exp(newton.fit.coefficients).round(6)
array([3.])
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.stats.estimate import Absent, Estimate

MOST_STEPS = 18
CONSTANT = Absent.because("it is constant")
COLLINEAR = Absent.because("it follows from the other covariates")
SEPARATION = Absent.because("separation, so the estimate is infinite")
UNSETTLED = Absent.because("the fit did not converge")

_FLAT = 1e-4
"""With this share of its first curvature left in some direction, a likelihood has no peak."""
_LONGEST_STEP = 3.0


class Likelihood(NamedTuple):
    """A log likelihood with its first derivative, and its second negated. Each adds over sites."""

    value: float
    gradient: Floats
    information: Floats

    def flat(self) -> Floats:
        """1 + k + k² numbers, for k coefficients."""
        return np.concatenate([[self.value], self.gradient, self.information.ravel()])

    @classmethod
    def of(cls, flat: Floats) -> Self:
        size = int(len(flat) ** 0.5)
        return cls(float(flat[0]), flat[1 : 1 + size], flat[1 + size :].reshape(size, size))


@dataclass(frozen=True)
class Fit:
    coefficients: Floats
    covariance: Floats
    """The inverse of the penalized information. Zero for a column that is held at zero."""
    faults: Mapping[int, Absent]
    """The columns that have no estimate."""

    def estimate(self, column: int) -> Estimate | Absent:
        value, variance = self.coefficients[column], self.covariance[column, column]
        return self.faults.get(column) or Estimate.tested(float(value), float(variance))


class Newton:
    """Evaluate the likelihood at `point`, and `update` with it, until there is a `fit`.

    Covariates should be of about unit scale. A column that is constant or follows from earlier
    ones is held at zero. One that runs off to infinity is given up, and the others keep the
    values that they tend to. With a `penalty` P, it maximizes the likelihood less ½βᵀPβ.
    """

    def __init__(
        self,
        start: Floats,
        penalty: Floats | None = None,
        tolerance: float = 2e-7,
        most_steps: int = MOST_STEPS,
        errors: float = 0.0,
    ) -> None:
        """It stops at a step within the `tolerance`, or within so many standard `errors`."""
        self.point: Floats = np.array(start, float)
        self.fit: Fit | None = None
        self._covariance = np.zeros((len(start), len(start)))
        self._penalty = self._covariance.copy() if penalty is None else penalty
        self._tolerance, self._steps_left, self._errors = tolerance, most_steps, errors
        self._faults: dict[int, Absent] = {}
        self._free: list[int] = []
        self._best: tuple[float, Floats] | None = None

    def update(self, found: Likelihood | None) -> None:
        """None is a point so far out that the sums overflow."""
        self._steps_left -= 1
        if found:
            pull = self._penalty @ self.point
            value = found.value - float(pull @ self.point) / 2
            found = Likelihood(value, found.gradient - pull, found.information + self._penalty)
        if self._best is None and found:
            self._screen(found.information)
            if self.point[list(self._faults)].any():
                self.point, found = self.point * np.isin(range(len(self.point)), self._free), None
        elif self._best is None:
            self.point = self.point / 2
        if found and (self._best is None or found.value >= self._best[0] - 1e-3):
            self._advance(found)
        elif self._best:
            self.point = (self.point + self._best[1]) / 2
        if self.fit is None and self._steps_left <= 0:
            faults = dict.fromkeys(range(len(self.point)), UNSETTLED) | self._faults
            self.fit = Fit(self.point, self._covariance, faults)

    def run(self, evaluate: Callable[[Floats], Likelihood | None]) -> Fit:
        while self.fit is None:
            self.update(evaluate(self.point))
        return self.fit

    def _screen(self, information: Floats) -> None:
        left, least = information.copy(), 1e-6 * float(information.max(initial=1))
        self._free, self._faults = [], {}
        for column in range(len(left)):
            if left[column, column] > least:
                self._free.append(column)
                left -= np.outer(left[column], left[column]) / left[column, column]
            else:
                varies = information[column, column] > least
                self._faults[column] = COLLINEAR if varies else CONSTANT
        # In these coordinates the first information is the identity.
        self._root = np.linalg.inv(np.linalg.cholesky(information[np.ix_(self._free, self._free)]))

    def _advance(self, found: Likelihood) -> None:
        free, root, self._best = self._free, self._root, (found.value, self.point)
        curvature, axes = np.linalg.eigh(root @ found.information[np.ix_(free, free)] @ root.T)
        axes = root.T @ axes
        covariance = axes / np.maximum(curvature, 1e-9) @ axes.T
        self._covariance[np.ix_(free, free)] = covariance
        step = covariance @ found.gradient[free]
        longest = float(np.abs(step).max(initial=0))
        # Nothing to gain but in the flat directions: the other coefficients have settled.
        pull = np.abs(axes.T @ found.gradient[free])
        separated = (curvature < _FLAT).any() and pull[curvature >= _FLAT].max(initial=0) < 0.01
        limit = max(_LONGEST_STEP, float(np.abs(self.point).max()))
        self.point = self.point.copy()
        self.point[free] += step * min(1, limit / (longest or 1))
        if separated:
            inflation = np.diag(covariance) / (root**2).sum(axis=0)
            runs_off = (inflation > 30) | (np.abs(step) > 0.05 * longest)
            self._faults |= {free[i]: SEPARATION for i in np.flatnonzero(runs_off)}
        near = float(step @ found.gradient[free]) < self._errors**2
        if separated or near or longest <= self._tolerance:
            self.fit = Fit(self.point, self._covariance, self._faults)


def secant(information: Floats, step: Floats, fall: Floats) -> Floats:
    """The BFGS update, from a step and the fall in the gradient over it."""
    along = information @ step
    if min(step @ fall, step @ along) < 1e-9:
        return information
    return (
        information + np.outer(fall, fall) / (step @ fall) - np.outer(along, along) / (step @ along)
    )
