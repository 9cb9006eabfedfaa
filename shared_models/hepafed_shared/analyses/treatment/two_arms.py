"""What follows from two arms' life table: Kaplan-Meier, log-rank and the hazard ratio."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from hepafed_shared.analyses.treatment.efron import Ties, at_risk
from hepafed_shared.analyses.treatment.newton import Likelihood, Search
from hepafed_shared.analyses.treatment.ratios import LogRatio, Result
from hepafed_shared.arrays import Floats
from hepafed_shared.stats.estimate import Z95

_PRODUCTS = np.array([[[1.0, 0], [0, 0]], [[1, 1], [1, 1]]])
"""[1, x][1, x]ᵀ for the reference and for the treated."""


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

    def hazard_ratio(self) -> Result:
        return self._fit(self._ties(self.events.sum(axis=1)))

    def weighted_hazard_ratio(self, counts: Floats, squares: "TwoArms") -> Result:
        """For a table of weights, given each interval's number of events and the table of squared
        weights. The error is Lin and Wei's sandwich, with the weights taken as known."""
        ties = self._ties(counts)
        fit = self._fit(ties)
        if not isinstance(fit, LogRatio):
            return fit
        risk = np.exp(fit.log_ratio * np.arange(2))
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
        return LogRatio(fit.log_ratio, fit.error**2 * float(meat) ** 0.5)

    def _ties(self, counts: Floats) -> Ties:
        return Ties(counts, self.events.sum(axis=1), self.events[:, 1:].sum(axis=0))

    def _fit(self, ties: Ties) -> Result:
        def evaluate(point: Floats) -> Likelihood | None:
            products = _PRODUCTS * np.exp(point * np.arange(2))[:, None, None]
            tables = (np.tensordot(table, products, 1) for table in (self.censored, self.events))
            return ties.likelihood(point, *tables)

        return Search(1).run(evaluate)[0]
