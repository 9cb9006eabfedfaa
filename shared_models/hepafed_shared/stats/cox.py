"""Cox regression from sums that each run over all patients.

Cox's partial likelihood needs the covariates of those at risk at each event, and two such sums
differ by the few patients who left in between. So it is fitted here as Poisson regression, which
gives the same coefficients when the baseline hazard is free at every event (Whitehead, 1980). The
baseline hazard is Nelson and Aalen's, which takes counts alone, times a smooth correction for the
risk sets' changing case mix. The correction is a polynomial in the rank of the event, and its
coefficients are fitted with the others. Ties are Efron's.
"""

from functools import cached_property

import numpy as np
from numpy.polynomial.legendre import legvander

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.stats.newton import Likelihood
from hepafed_shared.stats.survival import LifeTable, at_risk, efron, ranks

_MOST_TERMS = 12


def correction_terms(events: float, events_a_term: int) -> int:
    return min(_MOST_TERMS, max(2, int(events // events_a_term) + 1))


class Baseline:
    """The pooled life table, spread out to a row for each event."""

    def __init__(self, table: LifeTable, terms: int) -> None:
        self.terms, self._events = terms, np.rint(table.events).astype(int)
        self._interval, self._gone = efron(table.events)
        left = table.at_risk[self._interval] - self._gone * table.events[self._interval]
        self._hazard = 1 / left
        self._basis = legvander(ranks(len(left)) / 3**0.5, terms - 1) * np.sqrt(
            2 * np.arange(terms) + 1
        )

    @cached_property
    def _of_events(self) -> Floats:
        means = self._by_interval(self._basis[:, 1:]) / np.maximum(self._events, 1)[:, None]
        return np.column_stack([np.ones(len(means)), means])

    def _by_interval(self, values: Floats) -> Floats:
        return np.column_stack(
            [np.bincount(self._interval, v, len(self._events)) for v in values.T]
        )

    def sums(
        self, interval: Ints, event: Bools, design: Floats, point: Floats, weights: Floats
    ) -> tuple[Likelihood, Floats]:
        """The likelihood of patients who leave in these intervals, and each one's own gradient.

        `point` has the correction's coefficients, then the design's. The second term of the basis
        is the rank, so the gradients' second column times the design is the trend (see below).
        """
        basis, gone, size = self._basis, self._gone, len(self._events)
        hazard = self._hazard * np.exp(basis @ point[: self.terms])
        risk = np.exp(design @ point[self.terms :])
        # The first term of the basis is 1, so the first column is the cumulative hazard.
        each = basis * hazard[:, None]
        spared = self._by_interval(each * gone[:, None])[interval] * event[:, None]
        expected = (self._by_interval(each).cumsum(axis=0)[interval] - spared) * risk[:, None]
        observed = self._of_events[interval] * event[:, None]
        residuals = observed - expected
        scores = weights[:, None] * np.column_stack([residuals, residuals[:, :1] * design])

        left = at_risk(np.bincount(interval, weights * risk, size).astype(float))[self._interval]
        left = left - gone * np.bincount(interval, weights * risk * event, size)[self._interval]
        cross = (expected.T * weights) @ design
        own = (design.T * (weights * expected[:, 0])) @ design
        information = np.block([[(each.T * left) @ basis, cross], [cross.T, own]])
        predictor = observed @ point[: self.terms] + event * (design @ point[self.terms :])
        value = float(weights @ (predictor - expected[:, 0]))
        return Likelihood(value, scores.sum(axis=0), information), scores


def partial_likelihood(
    time: Floats, event: Bools, design: Floats, point: Floats
) -> tuple[Likelihood, Floats]:
    """Of one stratum whose rows are all at hand, such as one site's. Also the trend: the sum of
    the Schoenfeld residuals, each times its event's rank."""
    times, at = np.unique(time, return_inverse=True)
    deaths, risk = np.bincount(at, event, len(times)).astype(float), np.exp(design @ point)
    interval, gone = efron(deaths)
    leaving, dying = np.zeros((2, len(times), 1 + design.shape[1]))
    moments = risk[:, None] * np.column_stack([np.ones(len(time)), design])
    np.add.at(leaving, at, moments)
    np.add.at(dying, at[event], moments[event])
    left = at_risk(leaving)[interval] - gone[:, None] * dying[interval]
    hazard, means = 1 / left[:, 0], left[:, 1:] / left[:, :1]
    steps, spared = (np.bincount(interval, own, len(times)) for own in (hazard, hazard * gone))
    expected = risk * (steps.cumsum()[at] - event * spared[at])
    value = float(event @ design @ point + np.log(hazard).sum())
    information = (design.T * expected) @ design - means.T @ means
    rank = ranks(len(interval))
    tied = np.bincount(interval, rank, len(times)) / np.maximum(deaths, 1)
    trend = (event * tied[at]) @ design - rank @ means
    return Likelihood(value, (event - expected) @ design, information), trend
