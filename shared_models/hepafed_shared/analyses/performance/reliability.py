"""The calibration slope and intercept, and the Brier score.

The slope is that of a logistic regression of the outcome on the predicted log odds. The intercept
is fitted with the slope held at 1, so it is negative where the risks are too high overall. Both
start from the fit to the bins, and Newton's method finishes them on the patients' own scores.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from hepafed_shared.analyses.performance.histograms import Bins
from hepafed_shared.analyses.performance.views import Evaluation, Sample, View
from hepafed_shared.arrays import Array, Floats
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.proposal import Sites
from hepafed_shared.study.schema import Study

_STEPS = 7
_WIDEST = 16.0
"""Log odds count up to this far from zero: a risk of one in nine million."""
_SETTLED = 1e-3
_TOTALS = 9


class Agreement(Evaluation):
    """For each view, the `_totals` of its patients. Each patient adds at most 1 to each."""

    lines: Array
    """For each view: the free line's intercept and slope, and the intercept at a slope of 1."""

    def size(self, study: Study) -> int:
        if self.lines.shape != (len(self.views(study)), 3):
            raise ValueError("the lines do not fit the study")
        return len(self.lines) * _TOTALS

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(self.size(study))

    def of(self, study: Study, samples: dict[View, Sample], alone: bool) -> Floats:
        lines = np.clip(np.nan_to_num(self.lines), -1e4, 1e4)
        totals = [
            _totals(line, own.scores, own.events.astype(float), np.ones(len(own.scores)))
            for line, own in zip(lines, samples.values(), strict=True)
        ]
        return np.concatenate(totals)


def _totals(line: Floats, scores: Floats, observed: Floats, weights: Floats) -> Floats:
    """Σr, Σru, Σw, Σwu and Σwu² of the free line, Σr and Σw of the other, then Σe² and Σe⁴.

    r is the residual, w its variance, u the score over `_WIDEST`, and e the model's own error.
    """
    scores = np.clip(scores, -_WIDEST, _WIDEST)
    free, shifted, u = expit(line[0] + line[1] * scores), expit(line[2] + scores), scores / _WIDEST
    r, w, square = observed - free, free * (1 - free), (observed - expit(scores)) ** 2
    parts = [r, r * u, w, w * u, w * u**2, observed - shifted, shifted * (1 - shifted)]
    return np.asarray(np.array([*parts, square, square**2]) @ weights)


@dataclass(frozen=True)
class Reliability:
    slope: Estimate | Absent
    intercept: Estimate | Absent
    brier: Estimate | Absent


class _Newton:
    def __init__(self, bins: Bins) -> None:
        held = bins.counts.sum(1) > 0
        events, patients = bins.counts[held, 0], bins.counts[held].sum(1)
        scores, rate = logit(bins.expected[held] / patients), events.sum() / patients.sum()
        self.patients = float(patients.sum())
        self.line = np.array([logit(rate), 0, logit(rate) - np.average(scores, weights=patients)])
        # Drawn a little towards the base rate, so that the start is finite under separation.
        observed = (events + rate / len(events) / 4) / (patients + 1 / len(events) / 4)
        for _ in range(12):
            self.advance(_totals(self.line, scores, observed, patients))

    def advance(self, totals: Floats) -> None:
        r, ru, w, wu, wuu, shifted_r, shifted_w, *self._squares = totals
        self._variances, self._steps = np.full(3, np.inf), np.full(3, np.inf)
        if (determinant := w * wuu - wu**2) > 1e-7 * max(w, 1):
            inverse = np.array([[wuu, -wu], [-wu, w]]) / determinant
            self._steps[:2] = inverse @ [r, ru] / [1, _WIDEST]
            self._variances[1] = inverse[1, 1] / _WIDEST**2
        if shifted_w > 1e-6:
            self._steps[2], self._variances[2] = (
                np.clip(shifted_r / shifted_w, -2, 2),
                1 / shifted_w,
            )
        self.line = self.line + np.nan_to_num(self._steps, posinf=0)

    @property
    def moving(self) -> bool:
        return bool(np.any(np.isfinite(self._steps) & (abs(self._steps) >= _SETTLED)))

    def result(self) -> Reliability:
        slope, intercept = (
            Estimate.normal(float(self.line[i]), self._variances[i])
            if abs(self._steps[i]) < _SETTLED
            else Absent.because("the risks separate the outcomes, or hardly vary")
            for i in (1, 2)
        )
        mean, square = np.array(self._squares) / self.patients
        variance = max(square - mean**2, 0) / (self.patients - 1)
        return Reliability(slope, intercept, Estimate.normal(float(mean), variance, (0, 1)))


def release(name: str, whom: str, groups: tuple[Sites, ...], cohort: Cohort) -> Release:
    purpose = f"totals of predicted and observed risk among {whom}"
    fixed = {"cohort": cohort, "detailed": False}
    return Release(f"{name} calibration", purpose, Agreement, groups, _STEPS, fixed)


def reliabilities(
    plan: Plan,
    name: str,
    sites: Sites,
    model: RiskModel,
    cohort: Cohort,
    bins: dict[View, Bins | Absent],
) -> Program[dict[View, Reliability]]:
    """`bins` has each model's view of the whole cohort, in order."""
    fits = {view: _Newton(own) for view, own in bins.items() if isinstance(own, Bins)}
    for _ in range(_STEPS if fits else 0):
        lines = np.array([fits[view].line if view in fits else np.zeros(3) for view in bins])
        query = Agreement(model=model, cohort=cohort, lines=lines)
        total = yield from plan.ask(f"{name} calibration", query, sites)
        for view, totals in zip(bins, total.values.reshape(len(bins), -1), strict=True):
            if view in fits:
                fits[view].advance(totals)
        if not any(fit.moving for fit in fits.values()):
            break
    return {
        view: Reliability(own, own, own) if isinstance(own, Absent) else fits[view].result()
        for view, own in bins.items()
    }
