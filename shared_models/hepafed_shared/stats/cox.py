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
    """The pooled life table, spread out to a row for each event."""

    def __init__(self, table: LifeTable, terms: int) -> None:
        interval, self._gone = efron(table.events)
        self._hazard = 1 / (table.at_risk[interval] - self._gone * table.events[interval])
        # The first term is 1, and the second is the event's rank.
        polynomials = legvander(ranks(len(interval)) / 3**0.5, terms - 1)
        self._basis = polynomials * np.sqrt(2 * np.arange(terms) + 1)
        self._before = np.r_[0, np.rint(table.events).cumsum()].astype(int)

    def among(self, interval: Ints, event: Bools, weights: Floats) -> "CoxRows":
        """For patients who leave in these intervals."""
        first, last = self._before[interval], self._before[interval + 1]
        reached = _running(self._basis)
        observed = (reached[last] - reached[first]) / np.maximum(last - first, 1)[:, None]
        observed[:, 0] = 1
        first = np.where(event, first, last)
        return CoxRows(
            self._basis, self._hazard, self._gone, first, last, observed * event[:, None], weights
        )


def _running(values: Floats) -> Floats:
    """The total of the rows before each row, and then of all."""
    totals = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=totals[1:])
    return totals


@dataclass(frozen=True, repr=False)  # A repr would put patient values into errors and logs.
class CoxRows:
    basis: Floats
    hazard: Floats
    gone: Floats
    first: Ints
    last: Ints
    """A patient is wholly at risk of the events before `first`. Those up to `last` are tied with
    the patient's own."""
    observed: Floats
    weights: Floats

    def sums(self, design: Floats, point: Floats) -> tuple[Likelihood, Floats]:
        """The likelihood, and each patient's own gradient.

        `point` has the correction's coefficients, then the design's. The gradients' second column
        times the design is the trend (see below).
        """
        (size, terms), first, last, weights = self.basis.shape, self.first, self.last, self.weights
        each = self.basis * (self.hazard * np.exp(self.basis @ point[:terms]))[:, None]
        predictor = design @ point[terms:]
        risk, whole, spared = np.exp(predictor), _running(each), _running(each * self.gone[:, None])
        expected = (whole[last] - spared[last] + spared[first]) * risk[:, None]
        residuals = weights[:, None] * (self.observed - expected)
        scores = np.hstack([residuals, residuals[:, :1] * design])

        begun, ended = (np.bincount(at, weights * risk, size + 1).cumsum() for at in (first, last))
        left = (ended[-1] - ended - np.append(self.gone, 0) * (begun - ended))[:-1]
        information = np.empty((len(point), len(point)))
        information[:terms, :terms] = (each.T * left) @ self.basis
        information[:, terms:] = (
            np.hstack([expected, expected[:, :1] * design]).T * weights
        ) @ design
        information[terms:, :terms] = information[:terms, terms:].T
        value = self.observed @ point[:terms] + self.observed[:, 0] * predictor - expected[:, 0]
        return Likelihood(float(weights @ value), scores.sum(axis=0), information), scores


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
