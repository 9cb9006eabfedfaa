"""Smooth ROC, calibration and decision curves.

All three follow from two things: how the scores are spread, and the observed risk at each score.
The second is a logistic regression on a restricted cubic spline of the score (Harrell, Regression
Modeling Strategies). Both rest on all of the patients, so no curve has a step that counts a few.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy.special import expit, logit, ndtr, ndtri

from hepafed_shared.arrays import Floats
from hepafed_shared.stats.estimate import Z95
from hepafed_shared.stats.roc import Auc, below, delong

_KNOTS = {0: (0.1, 0.5, 0.9), 100: (0.05, 0.35, 0.65, 0.95), 300: (0.05, 0.275, 0.5, 0.725, 0.95)}
"""Harrell's quantiles, by the fewest patients of the rarer class that they are used for."""
STRAIGHT: Floats = np.zeros(0)
"""No knots."""
_RATES = np.r_[0, 0.002, 0.005, 0.01, np.linspace(0.02, 1, 50)]
"""The false positive rates at which an ROC curve is drawn."""


class Line(NamedTuple):
    """A curve, and the ends of its 95% interval at each point."""

    x: Floats
    y: Floats
    low: Floats
    high: Floats


def quantiles(scores: Floats, counts: Floats, shares: Floats) -> Floats:
    return np.asarray(scores[np.searchsorted(counts.cumsum(), shares * counts.sum())])


def spline_knots(scores: Floats, counts: Floats, rarer: float) -> Floats:
    """None where the scores take too few values to bend a line."""
    shares = np.array(_KNOTS[max(least for least in _KNOTS if least <= rarer)])
    knots = np.unique(quantiles(scores, counts, shares))
    return knots if len(knots) > 2 else STRAIGHT


def spline(scores: Floats, knots: Floats) -> Floats:
    """Columns of 1, the score, and a cubic term for each knot but the last two."""
    columns = [np.ones(len(scores)), scores]
    for knot in knots[:-2]:
        first, near, last = (np.maximum(scores - at, 0) ** 3 for at in (knot, *knots[-2:]))
        bend = (near * (knots[-1] - knot) - last * (knots[-2] - knot)) / (knots[-1] - knots[-2])
        columns.append((first - bend) / (knots[-1] - knots[0]) ** 2)
    return np.column_stack(columns)


def spline_penalty(scores: Floats, counts: Floats, knots: Floats) -> Floats:
    """On the variance of the fitted log odds. Too weak to move a curve that the patients
    determine, it keeps the others finite."""
    return np.asarray(0.02 * np.cov(spline(scores, knots).T, aweights=counts, ddof=0))


def smoothed(counts: Floats) -> Floats:
    """A histogram's shares under a Gaussian kernel, which narrows as the patients grow many."""
    shares, places = counts / counts.sum(), np.arange(len(counts))
    spread = np.sqrt(shares @ (places - shares @ places) ** 2)
    return np.asarray(
        scipy.ndimage.gaussian_filter1d(shares, max(0.5 * spread * counts.sum() ** -0.2, 0.5))
    )


@dataclass(frozen=True)
class RiskCurve:
    """The observed risk at each of a fine row of scores, which are log odds for a model."""

    scores: Floats
    shares: Floats
    patients: float
    knots: Floats
    coefficients: Floats
    covariance: Floats

    @property
    def log_odds(self) -> Floats:
        return np.asarray(spline(self.scores, self.knots) @ self.coefficients)

    def levelled(self, risk: float) -> Self:
        """Moved up or down, so that its mean is the cohort's observed risk."""
        own = self.log_odds.clip(-30, 30)
        shift = scipy.optimize.brentq(lambda by: self.shares @ expit(own + by) - risk, -60, 60)
        return replace(
            self, coefficients=self.coefficients + shift * np.eye(len(self.covariance))[0]
        )

    def mean(self, with_event: Floats, without: Floats) -> tuple[Floats, Floats]:
        """The mean, and its variance, of what has these values at each score (the last axis)."""
        risks = expit(self.log_odds)
        each = with_event * risks + without * (1 - risks)
        slopes = (with_event - without) * risks * (1 - risks) * self.shares
        gradient, mean = slopes @ spline(self.scores, self.knots), each @ self.shares
        of_scores = np.maximum(each**2 @ self.shares - mean**2, 0) / self.patients
        return mean, ((gradient @ self.covariance) * gradient).sum(-1) + of_scores

    def reach(self, fewest: int) -> Floats:
        """The predicted risks that have `fewest` patients, and 1% of them, beyond each."""
        tail = min(max(0.01, fewest / self.patients), 0.25)
        return np.asarray(expit(quantiles(self.scores, self.shares, np.array([tail, 1 - tail]))))

    def calibration(self, fewest: int) -> Line:
        low, high = self.reach(fewest).clip(1e-4, 1 - 1e-4)
        predicted = np.linspace(low, high, 25).round(4)
        design = spline(logit(predicted), self.knots)
        centre = design @ self.coefficients
        margin = Z95 * np.sqrt(((design @ self.covariance) * design).sum(1))
        return Line(predicted, expit(centre), expit(centre - margin), expit(centre + margin))

    def net_benefit(self, fewest: int) -> Line:
        """Vickers and Elkin (2006): true positives, less false ones weighted by the threshold's
        odds. The first threshold, 0, treats everyone."""
        top = min(float(self.reach(fewest)[1]), 0.95)
        step = 0.01 if top > 0.2 else 0.002 if top > 0.04 else 0.0005
        thresholds = np.arange(0, max(top, 2 * step), step).round(4)
        treated = expit(self.scores) >= thresholds[:, None]
        odds = (thresholds / (1 - thresholds))[:, None]
        benefit, variance = self.mean(1.0 * treated, -odds * treated)
        margin = Z95 * np.sqrt(variance)
        high = np.minimum(benefit + margin, benefit[0] + margin[0])
        return Line(thresholds, benefit, benefit - margin, high)

    def roc(self, auc: Auc) -> Line | None:
        """Tilted, by the little that smoothing costs, until its area is the AUC.

        The band is that of two normal distributions' quantiles, widened as weights or noise widen
        the AUC's interval. None where no smooth curve has that area.
        """
        log_odds, rank = self.log_odds.clip(-30, 30), below(self.shares)
        rank -= rank @ (weight := self.shares * expit(log_odds) * expit(-log_odds)) / weight.sum()

        def classes(tilt: float) -> Floats:
            return np.asarray(self.shares * expit(np.outer([1, -1], log_odds + tilt * rank)))

        def drawn(tilt: float) -> Floats:
            reached = np.pad(classes(tilt)[:, ::-1].cumsum(1), ((0, 0), (1, 0)))
            hits, alarms = reached / reached[:, -1:]
            return np.concatenate([[0], np.interp(_RATES[1:-1], alarms, hits), [1]])

        def gap(tilt: float) -> float:
            return float(np.trapezoid(drawn(tilt), _RATES)) - auc.value

        tilt = scipy.optimize.brentq(gap, -200, 200, xtol=1e-3) if gap(-200) < 0 < gap(200) else 0.0
        if abs(gap(tilt)) > 0.005:
            return None
        rates, counts = drawn(tilt), self.patients * classes(tilt)
        deviates = ndtri(np.clip([rates, _RATES], 1e-6, 1 - 1e-6))
        variance = 1 / counts.sum(1) @ (np.pi / 2 + deviates**2 / 2)
        margin = Z95 * np.sqrt(variance * max(auc.variance / delong(counts).variance, 1))
        low, high = (np.r_[0, ndtr(deviates[0] + side * margin)[1:-1], 1] for side in (-1, 1))
        low, high = np.maximum.accumulate(low), np.minimum.accumulate(high[::-1])[::-1]
        return Line(_RATES, rates, np.minimum(low, rates), np.maximum(high, rates))
