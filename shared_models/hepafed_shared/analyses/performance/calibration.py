"""The calibration slope and intercept, and the Brier score.

The slope is that of a logistic regression of the outcome on the predicted log odds. The intercept
is fitted with the slope held at 1, so it is negative where the risks are too high overall. Both
start from the fit to the bins, and Newton's method finishes them on the patients' own scores.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from hepafed_shared.analyses.performance.histograms import Bins
from hepafed_shared.analyses.performance.views import Evaluation, Scored, View
from hepafed_shared.arrays import Array, Floats
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.glm import likelihood
from hepafed_shared.stats.newton import Likelihood, Newton
from hepafed_shared.study.proposal import Sites
from hepafed_shared.study.schema import Study

_STEPS = 7
_WIDEST = 16.0
"""Log odds count up to this far from zero: a risk of one in nine million."""
_UNFIT = Absent.because("the risks separate the outcomes, or hardly vary")


class CalibrationTotals(Evaluation):
    """For each view: the `_likelihoods` of its patients, then their errors' Σe² and Σe⁴."""

    lines: Array
    """For each view: the free line's intercept and slope, and the intercept at a slope of 1."""

    def size(self, study: Study) -> int:
        if self.lines.shape != (len(self.views(study)), 3):
            raise ValueError("the lines do not fit the study")
        return len(self.lines) * 12

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def of(self, study: Study, samples: dict[View, Scored], alone: bool) -> Floats:
        totals: list[Floats] = []
        for line, own in zip(self.lines, samples.values(), strict=True):
            scores, events = own.scores.clip(-_WIDEST, _WIDEST), 1.0 * own.events
            errors = (events - expit(scores)) ** 2
            totals += [each.flat() for each in _likelihoods(line, scores, events)]
            totals.append(np.array([errors.sum(), errors @ errors]))
        return np.concatenate(totals)


def _likelihoods(
    line: Floats, scores: Floats, observed: Floats, weights: Floats | float = 1.0
) -> tuple[Likelihood, Likelihood]:
    design = np.column_stack([np.ones(len(scores)), scores])
    return (
        likelihood("logistic", design, observed, line[:2], weights),
        likelihood("logistic", design[:, :1], observed, line[2:], weights, scores),
    )


@dataclass(frozen=True)
class Calibration:
    slope: Estimate | Absent
    intercept: Estimate | Absent
    brier: Estimate | Absent


def _started(bins: Bins) -> tuple[Newton, Newton]:
    held = bins.counts.sum(1) > 0
    events, patients = bins.counts[held, 0], bins.counts[held].sum(1)
    scores, rate = logit(bins.expected[held] / patients), events.sum() / patients.sum()
    # Drawn a little towards the base rate, so that the start is finite under separation.
    data = scores, (events + rate / len(events) / 4) / (patients + 1 / len(events) / 4), patients
    free = Newton(np.zeros(2)).run(lambda b: _likelihoods(np.r_[b, 0], *data)[0])
    level = Newton(np.zeros(1)).run(lambda b: _likelihoods(np.r_[0, 0, b], *data)[1])
    return Newton(free.coefficients, None, 1e-3, _STEPS), Newton(
        level.coefficients, None, 1e-3, _STEPS
    )


def _result(fits: tuple[Newton, Newton], errors: Floats, patients: float) -> Calibration:
    slope, intercept = (
        replace(own, p=None) if isinstance(own := n.fit and n.fit.estimate(i), Estimate) else _UNFIT
        for n, i in zip(fits, (1, 0), strict=True)
    )
    mean, square = errors / patients
    variance = max(square - mean**2, 0) / (patients - 1)
    return Calibration(slope, intercept, Estimate.normal(float(mean), variance, (0, 1)))


def release(name: str, whom: str, groups: tuple[Sites, ...], cohort: Cohort) -> Release:
    purpose = f"totals of predicted and observed risk among {whom}"
    fixed = {"cohort": cohort, "detailed": False}
    return Release(f"{name} calibration", purpose, CalibrationTotals, groups, _STEPS, fixed)


def calibrations(
    plan: Plan,
    name: str,
    sites: Sites,
    model: RiskModel,
    cohort: Cohort,
    bins: dict[View, Bins | Absent],
) -> Program[dict[View, Calibration]]:
    """`bins` has each model's view of the whole cohort, in order."""
    fits, errors = {view: _started(own) for view, own in bins.items() if isinstance(own, Bins)}, {}
    while any(newton.fit is None for own in fits.values() for newton in own):
        lines = [np.r_[*(n.point for n in fits[v])] if v in fits else np.zeros(3) for v in bins]
        query = CalibrationTotals(model=model, cohort=cohort, lines=np.array(lines))
        total = yield from plan.ask(f"{name} calibration", query, sites)
        for view, totals in zip(bins, total.values.reshape(len(bins), -1), strict=True):
            *likelihoods, errors[view] = np.split(totals, [7, 10])
            for newton, own in zip(fits.get(view, ()), likelihoods, strict=False):
                newton.update(Likelihood.of(own))
    return {
        view: Calibration(own, own, own)
        if isinstance(own, Absent)
        else _result(fits[view], errors[view], own.counts.sum())
        for view, own in bins.items()
    }
