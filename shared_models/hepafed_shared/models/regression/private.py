"""A regression under differential privacy, by a few preconditioned steps on all training rows.

One noised Gram matrix tells which columns move together, so that the noise can be spread evenly
over what is to be learnt. Each step then sums the patients' gradients, each scaled to a norm of at
most 1. The scale depends on a patient's inputs and never on the outcome, so it biases no risk.
Every step's gradient is evidence on the same peak. They are averaged, and shrunk by a normal prior
whose width the data choose, as far as the noise and chance leave them in doubt.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hepafed_shared.arrays import Array, Floats
from hepafed_shared.disclosure.sizing import symmetric
from hepafed_shared.models.columns import columns_of, weighted
from hepafed_shared.models.regression.design import Design
from hepafed_shared.models.regression.made_up import made_up_columns
from hepafed_shared.models.regression.prior import SLOPE_SD
from hepafed_shared.models.regression.table import Target
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import Form, Preprocessing
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.newton import Fit
from hepafed_shared.study.proposal import Sites
from hepafed_shared.study.schema import Study

GRAM, STEPS = "column products", "private regression"
SCHEDULE = np.array([0.4, 0.5, 0.7, *[1.0] * 9])
"""Each step's weight in the budget. The first three only find the neighbourhood of the peak."""
_WARM_UP = 3
_VARIANCE_WEIGHT = 0.15
_TYPICAL = 0.62
"""The bound on a gradient's norm, over the norm of a typical patient's columns."""
_FLOOR = 0.3
"""A direction of less variance than this is not stretched to 1: it has little to tell."""
_STRIDE = 1.5
"""No step moves an intercept, or a typical patient's log odds, by more."""
_INTERCEPT_VARIANCE = 4.0
_LARGEST = 1e3
"""No number from the coordinator counts for more, so that none can magnify a rounding error."""


def _tame(values: Floats) -> Floats:
    return np.asarray(np.clip(np.nan_to_num(values), -_LARGEST, _LARGEST))


def _projected(columns: Floats, transform: Floats) -> Floats:
    """The transform's last row is added to every patient's."""
    if transform.shape[:1] != (columns.shape[1] + 1,):
        raise ValueError("the transform does not fit the columns")
    return _tame(columns) @ _tame(transform[:-1]) + _tame(transform[-1])


def _width(transform: Floats) -> int:
    if transform.ndim != 2 or transform.shape[1] > len(transform):
        raise ValueError("the transform is malformed")
    return int(transform.shape[1])


def _products(table: Floats) -> Floats:
    """Σuuᵀ over the rows u, each first scaled down to a norm of at most 1."""
    return np.asarray(table.T / np.maximum((table**2).sum(axis=1), 1) @ table)


class Gram(Statistic):
    """The upper triangle of `_products`. Each patient's matrix has a norm of at most 1, and so has
    its triangle with each entry off the diagonal counted √2 times."""

    preprocessing: Preprocessing
    form: Form
    transform: Array

    def size(self, study: Study) -> int:
        return math.comb(_width(self.transform) + 1, 2)

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        columns = columns_of(rows, self.preprocessing, self.form, "training")
        products = _products(_projected(columns, self.transform))
        return (products * self._counted())[np.triu_indices(len(products))]

    def read(self, total: Floats) -> Floats:
        return symmetric(total) / self._counted()

    def _counted(self) -> Floats:
        return np.where(np.eye(_width(self.transform)), 1, math.sqrt(2))


class ScaledGradient(Statistic):
    """The intercepts' gradient, their variances, and the gradient along the transformed columns.

    A logistic residual is at most the larger of p and 1 − p. For hazards, follow-up stops when a
    patient's cumulative hazard reaches 1, which biases nothing and keeps the residual within 1.
    """

    target: Target
    transform: Array
    point: Array
    """The intercepts, and then the coefficients of the transformed columns."""

    def size(self, study: Study) -> int:
        if self.point.shape != (self.target.intercepts + _width(self.transform),):
            raise ValueError("the coefficients do not fit the transform")
        return self.target.intercepts + len(self.point)

    def sensitivity(self, study: Study) -> float:
        residual = self.intercept_weight * (math.sqrt(2) if self.target.cause else 1)
        return math.hypot(1, residual, _VARIANCE_WEIGHT)

    @property
    def intercept_weight(self) -> float:
        """An intercept matters about as much as one column, whose part of the norm is 1/√k."""
        return max(0.25, 1.3 / math.sqrt(_width(self.transform) + 1))

    @property
    def variance_weight(self) -> float:
        return _VARIANCE_WEIGHT * (1 if self.target.cause else 4)

    def tally(self, rows: Rows) -> Floats:
        table = self.target.table(rows)
        key = self.target.encoding.preprocessing.digest, self.target.form, self.transform.shape
        x = rows.cached(
            (*key, self.transform.dtype, self.transform.tobytes()),
            lambda: _projected(table.columns, self.transform),
        )
        intercepts, coefficients = np.split(_tame(self.point), [self.target.intercepts])
        predictor = weighted(x, coefficients).clip(-30, 30)
        _, residuals, variances = table.terms(predictor, intercepts.clip(-60, 60))
        if self.target.cause:
            events, reached = (table.responses > 0) & (table.weights > 0), variances.cumsum(axis=1)
            variances = np.diff(np.minimum(reached, 1), axis=1, prepend=0)
            residuals, largest = events * (reached <= 1) - variances, 1.0
        else:
            largest = 0.5 + 0.5 * abs(np.tanh((predictor + intercepts.clip(-60, 60)) / 2))
        scale = 1 / np.maximum(np.linalg.norm(x, axis=1) * largest * (1 + 1e-9), 1)
        return np.concatenate(
            [
                self.intercept_weight * scale @ residuals,
                self.variance_weight * scale @ variances,
                (scale * residuals.sum(axis=1)) @ x,
            ]
        )

    def read(self, total: Floats) -> tuple[Floats, Floats]:
        """The gradient in the order of `point`, and the variance at each intercept."""
        first, variances, rest = np.split(total, [count := self.target.intercepts, 2 * count])
        return np.r_[first / self.intercept_weight, rest], variances / self.variance_weight


@dataclass(frozen=True)
class Whitening:
    """Coordinates in which the patients' columns are centred and uncorrelated."""

    transform: Floats
    variances: Floats
    """Of each coordinate over the patients."""
    priors: Floats
    """The prior variance of each one's coefficient, over that of a number's slope."""
    doubt: Floats
    """How much larger each variance may be than the noise lets one see."""

    @classmethod
    def measure(
        cls,
        plan: Plan,
        sites: Sites,
        preprocessing: Preprocessing,
        form: Form,
        patients: float,
        share: float,
    ) -> Program[Self]:
        directions = Design.of(preprocessing, form).directions
        made_up = made_up_columns(preprocessing, form) @ directions
        centre, size = made_up.mean(axis=0), directions.shape[1]
        radius = 1.15 * math.sqrt(made_up.var(axis=0).sum() + 1)
        # A constant comes last, so that the products hold the means too.
        transform = np.block([[directions, np.zeros((len(directions), 1))], [-centre, 1]]) / radius
        query = Gram(preprocessing=preprocessing, form=form, transform=transform)
        total = yield from plan.ask(GRAM, query, sites, share)

        # The summaries lack only the products of two inputs. Add those that outgrow the noise.
        rows = np.column_stack([made_up - centre, np.ones(len(made_up))])
        expected = _products(rows / radius) / len(rows)
        values, vectors = np.linalg.eigh(
            (query.read(total.values) / patients - expected) * radius**2
        )
        edge = total.noise * math.sqrt(2 * (size + 1)) * radius**2 / patients
        # A true eigenvalue λ that stands out from such noise is seen at λ + edge²/4λ.
        clear = np.sign(values) * np.sqrt(np.maximum(values**2 - edge**2, 0))
        moments = rows.T @ rows / len(rows) + vectors * clear @ vectors.T
        mean = moments[-1, :-1] / max(moments[-1, -1], 0.5)
        variances, axes = np.linalg.eigh(moments[:-1, :-1] - np.outer(mean, mean))
        variances = np.maximum(variances, 0.01)

        stretch = (variances + _FLOOR) ** -0.5
        stretch /= _TYPICAL * math.sqrt((variances * stretch**2).sum())
        transform = np.vstack([directions, -centre - mean]) @ (axes * stretch)
        doubt = min(edge / 3, 1) * np.minimum(variances, 1)
        return cls(transform, variances * stretch**2, stretch**-2, doubt * stretch**2)


def solve(
    plan: Plan,
    sites: Sites,
    target: Target,
    whitening: Whitening,
    intercepts: Floats,
    variances: Floats,
    share: float,
) -> Program[Fit]:
    """From starts for the intercepts and for the patients' total variance at each. The result has
    the intercepts first, and then a coefficient for each of the target's columns."""
    count, shares = len(intercepts), share * SCHEDULE / SCHEDULE.sum()
    point = centre = np.r_[intercepts, np.zeros(len(whitening.variances))]
    spread = whitening.variances + whitening.doubt
    curvature = np.r_[variances, spread * variances.sum()]
    # A score is the curvature times the peak, as one step's gradient has it.
    scores: list[Floats] = []
    recent = evidence = curvature * centre
    gain, prior = np.zeros(len(point)), np.ones(len(point))

    def towards(score: Floats) -> Floats:
        move = centre + gain * (score - curvature * centre) - point
        size = max(math.sqrt(spread @ move[count:] ** 2), abs(move[:count]).max())
        return np.asarray(point + move / max(1, size / _STRIDE))

    for own in shares:
        point = towards(recent)
        query = ScaledGradient(target=target, transform=whitening.transform, point=point)
        total = yield from plan.ask(STEPS, query, sites, float(own))
        if total.withheld:
            continue
        gradient, seen = query.read(total.values)
        if warming := len(scores) <= _WARM_UP:  # Then it stays, so that scores can be averaged.
            trust = 0.6 / (1 + (total.noise / query.variance_weight / (0.4 * variances)) ** 2)
            variances = variances + trust * (np.maximum(seen, variances / 3) - variances)
            curvature = np.r_[variances, spread * variances.sum()]
        scores.append(gradient + curvature * point)
        recent = scores[-1] if warming else (recent + scores[-1]) / 2
        averaged = scores[_WARM_UP:]
        evidence = np.mean(averaged, axis=0) if averaged else recent
        # Each step is shrunk as the result will be, for the noise in the mean of all of them.
        noise = total.noise**2 * own / shares[_WARM_UP:].sum()
        so_far = noise * (len(shares) - _WARM_UP) / max(len(averaged), 0.5)
        slopes = _slope_variance(evidence[count:], curvature[count:], so_far, whitening.priors)
        prior = np.r_[np.full(count, _INTERCEPT_VARIANCE), slopes * whitening.priors]
        noises = noise * np.r_[np.full(count, query.intercept_weight**-2), np.ones(len(spread))]
        gain = curvature * prior / (curvature**2 * prior + curvature + noises)

    # Back from the whitened coordinates to the intercepts and the columns.
    back = np.block(
        [
            [np.eye(count), np.tile(whitening.transform[-1], (count, 1))],
            [np.zeros((len(whitening.transform) - 1, count)), whitening.transform[:-1]],
        ]
    )
    return Fit(back @ towards(evidence), back * (prior * (1 - gain * curvature)) @ back.T, {})


def _slope_variance(scores: Floats, curvature: Floats, noise: float, priors: Floats) -> float:
    """The prior variance of a slope that makes the scores likeliest, given a guess at it."""
    candidates = SLOPE_SD**2 * np.exp(np.linspace(-4, 4, 41))
    variances = candidates[:, None] * priors * curvature**2 + curvature + noise
    cost = (scores**2 / variances + np.log(variances)).sum(axis=1) + np.linspace(-4, 4, 41) ** 2
    return float(candidates[cost.argmin()])
