"""Observed against predicted risk: in all, at the threshold, and along the range of the score.

The slope is that of a logistic regression of the outcome on the predicted log odds. The intercept
is fitted with the slope held at 1, so it is negative where the risks are too high overall. The
curve is the same regression on a spline. Each starts from its fit to the draft, and Newton's
method finishes it on the patients' own scores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit

from hepafed_shared.analyses.performance.asking import Asking
from hepafed_shared.analyses.performance.histograms import Histograms
from hepafed_shared.analyses.performance.views import (
    THRESHOLD,
    Evaluated,
    Evaluation,
    View,
    grid_scores,
    views_of,
)
from hepafed_shared.arrays import Array, Floats, Frozen
from hepafed_shared.protocol.program import Program
from hepafed_shared.stats import curves
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.stats.glm import likelihood, terms
from hepafed_shared.stats.newton import Fit, Likelihood, Newton
from hepafed_shared.study.schema import Study

MOST_STEPS = 5
_WIDEST = 16.0
"""Log odds count up to this far from zero: a risk of one in nine million."""

Shape = Literal["intercept", "line", "spline"]


class Centres(Frozen):
    view: int
    risk: float
    rates: tuple[float, float] | None
    """The share at high risk, of those with the outcome and of those without. None where a cell of
    the confusion matrix is small."""

    @property
    def contrasts(self) -> Floats:
        """What a patient in each cell of the confusion matrix adds to each total: 1, the outcome
        less the risk, and in each class whether at high risk, less that class's rate."""
        hit, alarm = self.rates or (0, 0)
        sides = np.array([[-hit, 1 - hit, 0, 0], [0, 0, -alarm, 1 - alarm]]) * bool(self.rates)
        return np.vstack([np.ones(4), np.array([1, 1, 0, 0]) - self.risk, sides])


class RiskTotals(Evaluation):
    """For each view: its `contrasts`, with the patients' weights and with their squares. Then the
    predicted risks and their squares, and Σwe², Σw²e² and Σw²e⁴ of the errors e."""

    centres: tuple[Centres, ...]

    def size(self, study: Study) -> int:
        return 13 * len(self.centres)

    def of(self, site: Evaluated) -> Sequence[Floats]:
        found, known = [], views_of(site.study)
        for centres in self.centres:
            own = site.scored(known[centres.view])
            each = centres.contrasts[:, 2 * (own.labels != 1) + (own.places >= THRESHOLD)]
            risks, weights = expit(own.scores), own.weights
            errors = weights * ((own.labels == 1) - risks) ** 2
            sums = [risks.sum(), risks @ risks, errors.sum(), weights @ errors, errors @ errors]
            found.append(np.r_[each @ weights, each @ weights**2, sums])
        return found


class Regression(Frozen):
    view: int
    knots: Array
    coefficients: Array
    """A lone one is the intercept, with the slope held at 1."""

    def design(self, scores: Floats) -> tuple[Floats, Floats]:
        """With the offset."""
        scores, width = scores.clip(-_WIDEST, _WIDEST), len(self.coefficients)
        return curves.spline(scores, self.knots)[:, :width], scores * (width == 1)

    @property
    def words(self) -> int:
        return 1 + len(self.coefficients) + 2 * len(self.coefficients) ** 2


class CalibrationSteps(Evaluation):
    """For each regression: its likelihood, and the products of its patients' gradients."""

    regressions: tuple[Regression, ...]

    def size(self, study: Study) -> int:
        return sum(own.words for own in self.regressions)

    def of(self, site: Evaluated) -> Sequence[Floats]:
        known = views_of(site.study)
        scored = {view: site.scored(known[view]) for view in {own.view for own in self.regressions}}
        found = []
        for fit in self.regressions:
            own = scored[fit.view]
            (design, offset), events = fit.design(own.scores), 1.0 * (own.labels == 1)
            summed = likelihood("logistic", design, events, fit.coefficients, own.weights, offset)
            residuals = terms("logistic", design @ fit.coefficients + offset, events)[1]
            gradients = design.T * own.weights * residuals
            found += [summed.flat(), gradients @ gradients.T]
        return found


@dataclass(frozen=True)
class Totals:
    """A model's totals. They are confidential."""

    cells: Floats
    """The confusion matrix of weights. Without `Centres.rates`, only its rows' sums are known."""
    excess: Floats
    """Each cell's variance beyond that of a count."""
    expected: Estimate
    brier: Estimate


def risk_totals(
    asking: Asking, counted: Mapping[View, Histograms], classified: Mapping[View, bool]
) -> Program[dict[View, Totals]]:
    """For the views of `classified`, which says whether the confusion matrix may be asked for."""
    centres = {}
    for view, allowed in classified.items():
        risks = expit(grid_scores(asking.threshold(view)))
        classes = counted[view].fine * np.array([risks, 1 - risks])
        hit, alarm = map(float, classes[:, THRESHOLD:].sum(1) / classes.sum(1))
        risk, rates = float(classes[0].sum() / classes.sum()), (hit, alarm) if allowed else None
        centres[view] = Centres(view=asking.numbers[view], risk=risk, rates=rates)
    total = yield from asking.ask("risk totals", RiskTotals, centres=tuple(centres.values()))
    found = {}
    for (view, own), words in zip(centres.items(), total.reshape(-1, 13), strict=True):
        cells, squares = words[:8].reshape(2, 4) @ np.linalg.pinv(own.contrasts).T
        (risks, risk_squares, errors, mixed, error_squares), n = words[8:], cells.sum()
        patients, brier = counted[view].fine.sum(), errors / n
        spread = max(risk_squares / patients - (risks / patients) ** 2, 0) / (patients - 1)
        variance = max(error_squares - 2 * brier * mixed + brier**2 * squares.sum(), 0) / (
            n * (n - 1)
        )
        found[view] = Totals(
            cells.round(4).reshape(2, 2),
            np.maximum(squares - cells, 0).round(4).reshape(2, 2),
            Estimate.normal(float(risks / patients), spread, (0, 1)),
            Estimate.normal(float(brier), variance, (0, 1)),
        )
    return found


@dataclass(frozen=True)
class Regressed:
    knots: Floats
    fit: Fit
    robust: Floats
    """The sandwich covariance, which weights call for."""

    def for_weights(self, weighted: bool) -> Fit:
        return replace(self.fit, covariance=self.robust) if weighted else self.fit


def regress(
    asking: Asking, counted: Mapping[View, Histograms], wanted: Sequence[tuple[View, Shape]]
) -> Program[dict[tuple[View, Shape], Regressed]]:
    running = {key: _started(asking, *key, counted[key[0]]) for key in wanted}
    found = {}
    while running:
        asked = tuple(
            own.model_copy(update={"coefficients": n.point}) for own, n in running.values()
        )
        total = yield from asking.ask("calibration", CalibrationSteps, regressions=asked)
        parts = np.split(total, np.cumsum([own.words for own in asked])[:-1])
        for (key, (own, newton)), words in zip(list(running.items()), parts, strict=True):
            width = len(own.coefficients)
            newton.update(Likelihood.of(words[: -(width**2)]))
            if fit := newton.fit:
                meat = words[-(width**2) :].reshape(width, width)
                found[key] = Regressed(own.knots, fit, fit.covariance @ meat @ fit.covariance)
                del running[key]
    return found


def _started(
    asking: Asking, view: View, shape: Shape, own: Histograms
) -> tuple[Regression, Newton]:
    classes, scores = own.draft.table[:, 0].astype(float), grid_scores(asking.threshold(view))
    knots, penalty, tolerance = curves.STRAIGHT, None, 1e-3
    if shape == "spline":
        knots = curves.spline_knots(scores, own.fine, classes.sum(1).min())
        penalty, tolerance = curves.spline_penalty(scores, own.fine, knots), 0.05
    start = np.zeros(1 if shape == "intercept" else max(len(knots), 2))
    regression = Regression(view=asking.numbers[view], knots=knots, coefficients=start)
    held = classes.sum(0) > 1e-6
    (design, offset), patients = regression.design(scores[held]), classes.sum(0)[held]
    # Drawn a little towards the base rate, so that the start is finite under separation.
    rate, pull = classes[0].sum() / classes.sum(), 0.25 / classes.sum()
    observed = (1 - pull) * classes[0, held] / patients + pull * rate
    drafted = Newton(start, penalty, 1e-4).run(
        lambda point: likelihood("logistic", design, observed, point, patients, offset)
    )
    return regression, Newton(drafted.coefficients, penalty, tolerance, MOST_STEPS)
