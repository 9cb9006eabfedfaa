"""Survival analysis from life tables: risks, and the comparison of two arms."""

from dataclasses import dataclass

import numpy as np
import scipy

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.stats.estimate import Z95, Absent, Estimate
from hepafed_shared.stats.newton import Likelihood, Newton


def at_risk(leaving: Floats) -> Floats:
    """From those whose last interval each is, along the first axis, to those still there."""
    return leaving[::-1].cumsum(axis=0)[::-1]


@dataclass(frozen=True)
class LifeTable:
    """Patients by the interval in which they leave, along the first axis. Further axes are groups.

    Whoever leaves in an interval is at risk of its events, so its risks are exact where nobody is
    censored between two of them.
    """

    events: Floats
    censored: Floats
    competing: Floats | float = 0.0

    @property
    def at_risk(self) -> Floats:
        return at_risk(self.events + self.censored + self.competing)

    def incidence(self) -> tuple[Floats, Floats]:
        """The risk of the event by each interval's end, and its variance by the delta method.

        It is Aalen and Johansen's. Without competing events, that is one less the Kaplan-Meier
        estimate, with Greenwood's variance.

        >>> LifeTable(np.array([1.0, 1]), np.array([0.0, 1]), np.array([1.0, 0])).incidence()[0]
        array([0.25, 0.5 ])
        """
        n = self.at_risk
        n, ended = np.where(n > 0, n, 1), self.events + self.competing
        free = np.cumprod(1 - ended / n, axis=0)
        before = np.concatenate([np.ones_like(free[:1]), free[:-1]])
        step = before * self.events / n
        risk = step.cumsum(axis=0)
        greenwood = ended / (n * np.where(n > ended, n - ended, np.inf))
        # Σ (risk − risk then)² × greenwood − 2 (risk − risk then) × step / n, multiplied out.
        own = step * (before - step) / n + risk**2 * greenwood + 2 * risk * step / n
        variance = risk**2 * greenwood.cumsum(axis=0) + own.cumsum(axis=0)
        variance -= 2 * risk * (risk * greenwood + step / n).cumsum(axis=0)
        return risk, np.maximum(variance, 0)


def risk_interval(risk: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The ends of the 95% interval, from the log-log scale. A risk of 0 or 1 is its own ends."""
    free = np.clip(1 - risk, 0, 1)
    inside = np.where((free > 0) & (free < 1), free, 0.5)
    spread = np.minimum(Z95 * np.sqrt(variance) / -(inside * np.log(inside)), 50)
    return 1 - free ** np.exp(-spread), 1 - free ** np.exp(spread)


def efron(events: Floats) -> tuple[Ints, Floats]:
    """For each event: its interval, and the share of those tied with it that has gone before."""
    counts = np.rint(events).astype(int)
    interval = np.repeat(np.arange(len(counts)), counts)
    return interval, (np.arange(len(interval)) - (counts.cumsum() - counts)[interval]) / counts[
        interval
    ]


def ranks(events: int) -> Floats:
    """The events' ranks in time, with a mean of 0 and a variance of almost 1."""
    return 3**0.5 * ((2 * np.arange(events) + 1) / max(events, 1) - 1)


def log_rank(arms: LifeTable) -> float | None:
    """The P value for a table with a column for each of two arms. None where no event had both at
    risk."""
    risk = arms.at_risk
    n, d = np.maximum(risk.sum(axis=1), 1), arms.events.sum(axis=1)
    share = risk[:, 1] / n
    variance = (d * share * (1 - share) * (n - d) / np.maximum(n - 1, 1)).sum()
    excess = (arms.events[:, 1] - d * share).sum()
    return float(scipy.stats.chi2.sf(excess**2 / variance, 1)) if variance > 0 else None


def hazard_ratio(arms: LifeTable) -> tuple[Estimate | Absent, float | None]:
    """The second arm's log hazard ratio by Cox regression, and the P value for its being the same
    at all times, by Grambsch and Therneau's test on the events' ranks."""
    interval, gone = efron(arms.events.sum(axis=1))
    left = arms.at_risk[interval] - gone[:, None] * arms.events[interval]
    observed = arms.events[interval, 1] / arms.events[interval].sum(axis=1)

    def expected(point: Floats) -> Floats:
        return np.asarray(1 - left[:, 0] / (left @ [1, np.exp(point[0])]))

    def evaluate(point: Floats) -> Likelihood:
        value = observed.sum() * point[0] - np.log(left @ [1, np.exp(point[0])]).sum()
        share = expected(point)
        return Likelihood(value, np.array([sum(observed - share)]), np.diag([share @ (1 - share)]))

    fit = Newton(np.zeros(1)).run(evaluate)
    if fit.faults:
        return fit.estimate(0), None
    trend = ranks(len(interval)) @ (observed - expected(fit.coefficients))
    return fit.estimate(0), float(scipy.stats.chi2.sf(trend**2 * fit.covariance[0, 0], 1))
