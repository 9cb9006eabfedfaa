"""Survival analysis from life tables and from sums over risk sets. Ties are Efron's."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.stats.estimate import Z95, Absent, Estimate
from hepafed_shared.stats.newton import Likelihood, Newton

_PRODUCTS = np.array([[[1.0, 0], [0, 0]], [[1, 1], [1, 1]]])
"""[1, x][1, x]ᵀ for the reference and for the treated."""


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


@dataclass(frozen=True)
class Ties:
    """The events of each interval, which no coefficient changes."""

    counts: Floats
    weights: Floats
    """Their total weight; `counts` where patients are not weighted."""
    covariates: Floats
    """The weighted sum of all events' covariates."""

    def spread(self) -> tuple[Ints, Floats, Floats]:
        """For each event: its interval, the share of its ties that has gone, and its weight."""
        counts = np.rint(self.counts).astype(int)
        interval = np.repeat(np.arange(len(counts)), counts)
        before = np.arange(len(interval)) - (counts.cumsum() - counts)[interval]
        return interval, before / counts[interval], self.weights[interval] / counts[interval]

    def likelihood(self, point: Floats, censored: Floats, events: Floats) -> Likelihood | None:
        """Both tables hold Σ weight × exp(x·point) × [1, x][1, x]ᵀ for each interval, over the
        patients who leave in it."""
        risk, (interval, gone, weight) = at_risk(censored + events), self.spread()
        total = risk[interval, 0, 0] - gone * events[interval, 0, 0]
        if not (total > 1e-6).all():
            return None

        def summed(power: int, degree: int) -> Floats:
            each = weight * gone**power / total**degree
            return np.bincount(interval, each, len(risk)).astype(float)

        moments = np.tensordot(summed(0, 1), risk, 1) - np.tensordot(summed(1, 1), events, 1)
        s, d = risk[:, 0, 1:], events[:, 0, 1:]
        cross = (s.T * summed(1, 2)) @ d
        means = (s.T * summed(0, 2)) @ s - cross - cross.T + (d.T * summed(2, 2)) @ d
        value = self.covariates @ point - weight @ np.log(total)
        return Likelihood(float(value), self.covariates - moments[0, 1:], moments[1:, 1:] - means)


@dataclass(frozen=True)
class TwoArms:
    """A row for each interval; a column for the reference and one for the treated."""

    events: Floats
    censored: Floats
    """By the last interval at risk."""

    def kaplan_meier(self) -> Floats:
        """Survival after each interval, then the ends of Greenwood's log-log 95% interval."""
        n, d = at_risk(self.events + self.censored), self.events
        survival = np.cumprod(1 - d / np.maximum(n, 1), axis=0)
        variance = np.cumsum(d / np.maximum(n * (n - d), 1), axis=0)
        inside = (survival > 0) & (survival < 1)
        spread = Z95 * np.sqrt(variance) / -np.log(np.where(inside, survival, 0.5))
        return np.array([survival, survival ** np.exp(spread), survival ** np.exp(-spread)])

    def log_rank(self) -> float | None:
        """The P value; None where no event had both arms at risk."""
        risk = at_risk(self.events + self.censored)
        n, d = np.maximum(risk.sum(axis=1), 1), self.events.sum(axis=1)
        share = risk[:, 1] / n
        variance = (d * share * (1 - share) * (n - d) / np.maximum(n - 1, 1)).sum()
        excess = (self.events[:, 1] - d * share).sum()
        return float(chi2.sf(excess**2 / variance, 1)) if variance > 0 else None

    def hazard_ratio(self) -> Estimate | Absent:
        """On the log scale."""
        return self._fit(self._ties(self.events.sum(axis=1)))

    def weighted_hazard_ratio(self, counts: Floats, squares: "TwoArms") -> Estimate | Absent:
        """For a table of weights, given each interval's number of events and the table of squared
        weights. The error is Lin and Wei's sandwich, with the weights taken as known."""
        ties = self._ties(counts)
        fit = self._fit(ties)
        if isinstance(fit, Absent) or not fit.error:
            return fit
        risk = np.exp(fit.value * np.arange(2))
        interval, gone, weight = ties.spread()
        left = (
            at_risk(self.events + self.censored)[interval] - gone[:, None] * self.events[interval]
        )
        total = left @ risk
        excess = np.arange(2) - (left[:, 1] * risk[1] / total)[:, None]

        def by_interval(each: Floats) -> Floats:
            return np.column_stack([np.bincount(interval, arm, len(counts)) for arm in each.T])

        # A patient's score residual depends only on the arm, the last interval and the event.
        expected = (weight / total)[:, None] * risk * excess
        of_censored = -by_interval(expected).cumsum(axis=0)
        observed = by_interval(excess / counts[interval, None])
        of_events = of_censored + by_interval(gone[:, None] * expected) + observed
        meat = (squares.events * of_events**2 + squares.censored * of_censored**2).sum()
        return Estimate.tested(fit.value, fit.error**4 * float(meat))

    def _ties(self, counts: Floats) -> Ties:
        return Ties(counts, self.events.sum(axis=1), self.events[:, 1:].sum(axis=0))

    def _fit(self, ties: Ties) -> Estimate | Absent:
        def evaluate(point: Floats) -> Likelihood | None:
            products = _PRODUCTS * np.exp(point * np.arange(2))[:, None, None]
            tables = (np.tensordot(table, products, 1) for table in (self.censored, self.events))
            return ties.likelihood(point, *tables)

        return Newton(np.zeros(1)).run(evaluate).estimate(0)
