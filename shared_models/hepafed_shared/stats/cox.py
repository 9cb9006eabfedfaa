"""Cox regression from sums that each run over all patients.

Cox's partial likelihood needs the covariates of those at risk at each event, and two such sums
differ by the few patients who left in between. So it is fitted here as Poisson regression, which
gives the same coefficients when the baseline hazard is free at every event (Whitehead, 1980). The
baseline hazard is Nelson and Aalen's, which takes counts alone, times a smooth correction for the
risk sets' changing case mix. The correction is a polynomial in the rank of the event, and its
coefficients are fitted with the others. Ties are Efron's.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.stats.newton import Likelihood
from hepafed_shared.stats.survival import LifeTable, at_risk, efron, ranks

_MOST_TERMS = 12


def correction_terms(events: float, events_a_term: int) -> int:
    return min(_MOST_TERMS, max(2, int(events // events_a_term) + 1))


class Baseline:
    """The pooled life table, spread out to a column for each event."""

    def __init__(self, table: LifeTable, terms: int) -> None:
        interval, self._gone = efron(table.events)
        self._hazard = 1 / (table.at_risk[interval] - self._gone * table.events[interval])
        # The first term is 1, and the second is the event's rank.
        polynomials = legvander(ranks(len(interval)) / 3**0.5, terms - 1)
        self._basis = np.ascontiguousarray((polynomials * np.sqrt(2 * np.arange(terms) + 1)).T)
        before = np.r_[0, np.rint(table.events).cumsum()].astype(int)
        self._edges, self._before = np.unique(before, return_inverse=True)

    def among(self, interval: Ints, event: Bools, weights: Floats) -> "CoxRows":
        """For patients who leave in these intervals."""
        first, last = self._before[interval], self._before[interval + 1]
        reached, tied = _running(self._basis, self._edges), self._edges[last] - self._edges[first]
        observed = (reached[last] - reached[first]) / np.maximum(tied, 1)[:, None]
        observed[:, 0] = 1
        first = np.where(event, first, last)
        return CoxRows(
            self._basis,
            self._hazard,
            self._gone,
            self._edges,
            first,
            last,
            observed * event[:, None],
            weights,
        )


def _running(values: Floats, edges: Ints) -> Floats:
    """A row for each edge, with the total of the columns before it."""
    totals = np.zeros((len(edges), len(values)))
    np.cumsum(np.add.reduceat(values, edges[:-1], axis=1).T, axis=0, out=totals[1:])
    return totals


@dataclass(frozen=True, repr=False)  # A repr would put patient values into errors and logs.
class CoxRows:
    basis: Floats
    hazard: Floats
    gone: Floats
    edges: Ints
    """Where each run of tied events begins, and where the last ends."""
    first: Ints
    last: Ints
    """A patient is wholly at risk of the events before the edge `first`. Those up to `last` are
    tied with the patient's own."""
    observed: Floats
    weights: Floats

    def sums(self, design: Floats, point: Floats) -> tuple[Likelihood, Floats]:
        """The likelihood, and each patient's own gradient.

        `point` has the correction's coefficients, then the design's. The gradients' second column
        times the design is the trend (see below).
        """
        terms, edges, weights = len(self.basis), self.edges, self.weights
        each = self.basis * (self.hazard * np.exp(point[:terms] @ self.basis))
        predictor = design @ point[terms:]
        risk, spared = np.exp(predictor), _running(each * self.gone, edges)
        expected = (_running(each, edges) - spared).take(self.last, 0)
        expected += spared.take(self.first, 0)
        expected *= risk[:, None]
        residuals = weights[:, None] * (self.observed - expected)
        scores = np.hstack([residuals, residuals[:, :1] * design])

        begun, ended = (
            np.bincount(at, weights * risk, len(edges)).cumsum() for at in (self.first, self.last)
        )
        staying, leaving = np.repeat(
            [(ended[-1] - ended)[:-1], (begun - ended)[:-1]], np.diff(edges), 1
        )
        information, weighted = np.empty((len(point), len(point))), design * weights[:, None]
        each *= staying - self.gone * leaving
        information[:terms, :terms] = each @ self.basis.T
        information[:terms, terms:] = expected.T @ weighted
        information[terms:, terms:] = (expected[:, :1] * design).T @ weighted
        information[terms:, :terms] = information[:terms, terms:].T
        value = self.observed @ point[:terms] + self.observed[:, 0] * predictor - expected[:, 0]
        gradient = np.ones(len(scores)) @ scores
        return Likelihood(float(weights @ value), gradient, information), scores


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
