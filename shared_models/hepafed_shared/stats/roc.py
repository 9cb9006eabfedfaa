"""Concordance: the area under the ROC curve, Harrell's C, and DeLong's variance of both.

Each is the share of comparable pairs in which the patient with the event has the higher score.
Patients come as a table with three axes: the event or not, the time, and the score. An AUC has one
time, at which every patient with the event is comparable to every patient without.

>>> round(delong(np.array([[0.0, 1, 3], [4, 2, 0]])).value, 3)
0.958
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.stats.estimate import Estimate

ROUNDING = 1e-6
"""More than fixed-point sums can move a share."""
_MOST_RANKS = 2**20
"""Cells of a table of ranks. Harrell's C of more than 1,024 patients ties close neighbours."""


@dataclass(frozen=True)
class Auc:
    value: float
    variance: float
    noised: bool = False

    @property
    def estimate(self) -> Estimate:
        """Without an interval where the scores separate the outcomes, as it would have no width."""
        if not ROUNDING < self.value < 1 - ROUNDING and not self.noised:
            return Estimate(round(self.value))
        return Estimate.normal(self.value, self.variance, within=(0, 1))


def binned(scores: Floats | Ints, cuts: Floats) -> Ints:
    # Sorted here, since a search in unsorted cuts would depend on the other patients' scores.
    return np.searchsorted(np.sort(cuts), scores, side="right")


def tabulated(cells: Sequence[Ints], shape: Sequence[int], weights: Floats | None = None) -> Floats:
    """The patients in each cell of a table, from each one's position on each axis."""
    flat = np.ravel_multi_index(tuple(cells), tuple(shape))
    return np.bincount(flat, weights, int(np.prod(shape))).reshape(shape).astype(float)


def below(counts: Floats) -> Floats:
    """For each score, the patients below it, with half of those at it."""
    return np.asarray(counts.cumsum(-1) - counts / 2)


@dataclass(frozen=True)
class Pairs:
    """For a patient in each cell, the pairs that they make with the patients of a table."""

    table: Floats
    concordant: Floats
    comparable: Floats

    @classmethod
    def of(cls, table: Floats, untied: Floats | float = 0.0) -> Self:
        """`untied` is 1 for a time that stands for many, in no known order. At a tied time, the
        events are not comparable with each other, and come before the others."""
        events, others = table
        half, everyone = np.reshape(untied, (-1, 1)) / 2, events + others
        later = everyone[::-1].cumsum(0)[::-1] - (1 - half) * events - half * others
        earlier = events.cumsum(0) - np.array([1 - half, half]) * events
        comparable = earlier.sum(-1, keepdims=True)
        concordant = comparable - below(earlier)
        concordant[0] += below(later)
        comparable[0] += later.sum(-1, keepdims=True)
        return cls(table, concordant, comparable)

    def made_with(self, table: Floats) -> Floats:
        """The concordant and the comparable pairs between this table's patients and another's."""
        return np.array([(table * self.concordant).sum(), (table * self.comparable).sum()])

    @property
    def totals(self) -> Floats:
        return self.made_with(self.table) / 2

    @property
    def influence(self) -> Floats:
        """How far a patient in each cell moves the concordance. The squares of all patients' sum
        to the variance of DeLong, DeLong and Clarke-Pearson (1988)."""
        concordant, comparable = self.totals
        if comparable <= 0:
            return np.zeros_like(self.table)
        patients = np.maximum(self.table.sum((1, 2), keepdims=True), 2)
        deviations = self.concordant - concordant / comparable * self.comparable
        return np.asarray(deviations / comparable * np.sqrt(patients / (patients - 1)))


def delong(counts: Floats, excess: Floats | float = 0.0) -> Auc:
    """`counts` has a row for those with the outcome and one for those without, by bin of score.
    `excess` is the variance of each beyond a count's own, from weights or from privacy noise."""
    pairs = Pairs.of(counts[:, None])
    variance = (np.maximum(counts, 0) + excess) * pairs.influence[:, 0] ** 2
    return Auc(float(np.divide(*pairs.totals)), float(variance.sum()), bool(np.any(excess)))


def ranked(
    labels: Floats, scores: Floats, weights: Floats, times: Floats
) -> tuple[Pairs, tuple[Ints, ...]]:
    """The pairs among patients who are at hand, and each patient's cell."""

    def ranks(values: Floats, most: int) -> Ints:
        distinct, rank = np.unique(values, return_inverse=True)
        return rank * most // len(distinct) if len(distinct) > most else rank

    when = ranks(times, int(_MOST_RANKS**0.5))
    rows = int(when.max(initial=0)) + 1
    cells = (labels != 1).astype(int), when, ranks(scores, _MOST_RANKS // rows)
    return Pairs.of(tabulated(cells, (2, rows, cells[2].max(initial=0) + 1), weights)), cells


@dataclass(frozen=True)
class Ranking:
    """An AUC, and each patient's influence on it. Both subtract and average across scores."""

    auc: float
    parts: Floats

    @classmethod
    def of(cls, labels: Floats, scores: Floats, weights: Floats | float = 1.0) -> Self:
        """A patient whose label is NaN takes no part. With the inverse probabilities of censoring
        as `weights`, it is the cumulative and dynamic AUC of Uno and others (2007)."""
        weights = np.where(np.isnan(labels), 0.0, weights)
        pairs, cells = ranked(labels, scores, weights, np.zeros(len(labels)))
        return cls(float(np.divide(*pairs.totals)), weights * pairs.influence[cells])

    @classmethod
    def mean(cls, rankings: Sequence["Ranking"]) -> Self:
        aucs, parts = [each.auc for each in rankings], [each.parts for each in rankings]
        return cls(float(np.mean(aucs)), np.mean(parts, 0))


def unbinned(auc: Auc, others: Floats) -> Auc:
    """Gives back the area that a few wide bins cut from a smooth curve.

    It finds the equal-variance binormal curve that has the measured area at these bins.
    """
    shares = np.maximum(others, 0) / np.maximum(others, 0).sum()
    cuts = ndtri(np.clip(np.r_[0, shares.cumsum()], 0, 1))
    cuts[-1] = np.inf

    def in_bins(separation: float) -> float:
        return float(np.diff(ndtr(cuts - separation)) @ below(shares))

    def smooth(area: float) -> float:
        if not in_bins(-4) < area < in_bins(4):
            return float(np.clip(area, 0, 1))
        return float(ndtr(scipy.optimize.brentq(lambda d: in_bins(d) - area, -4, 4) / 2**0.5))

    value, error = smooth(auc.value), auc.variance**0.5
    stretch = (value - 0.5) / (auc.value - 0.5) if abs(auc.value - 0.5) > 1e-3 else 1.0
    return Auc(value, (error * max(stretch, 1.0)) ** 2, auc.noised)
