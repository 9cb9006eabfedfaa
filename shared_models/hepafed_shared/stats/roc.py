"""The ROC curve, its area, and the variance of DeLong, DeLong and Clarke-Pearson (1988)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from hepafed_shared.arrays import Floats
from hepafed_shared.stats.estimate import Estimate

ROUNDING = 1e-7
"""More than fixed-point sums can move a mean."""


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


def placements(counts: Floats) -> Floats:
    """For each bin, the share of the counted patients below it, with half of those in it."""
    return np.asarray((counts.cumsum() - counts / 2) / counts.sum())


def score_histogram(scores: Floats, labels: Floats, cuts: Floats) -> Floats:
    """The patients in each bin: a row of those with the outcome, and a row of those without."""
    # Sorted here, since a search in unsorted cuts would depend on the other patients' scores.
    cell = np.searchsorted(np.sort(cuts), scores, side="right") + (labels == 0) * (len(cuts) + 1)
    return np.bincount(cell, minlength=2 * len(cuts) + 2).reshape(2, -1).astype(float)


def influence(deviations: Floats, patients: Floats | float) -> Floats:
    """From the deviations of a class's placements, parts whose squares sum to DeLong's variance."""
    return np.asarray(deviations / np.sqrt(patients * np.maximum(patients - 1, 1)))


def delong(events: Floats, others: Floats, noise: float = 0.0) -> Auc:
    """With each bin's patients tied. `noise` is the deviation of the noise in each count."""
    counts, placed = np.array([events, others]), [placements(others), 1 - placements(events)]
    value, totals = float(events @ placed[0] / events.sum()), counts.sum(1, keepdims=True)
    gaps = np.array(placed) - value
    variance = np.maximum(counts, 0) * influence(gaps, totals) ** 2 + (noise * gaps / totals) ** 2
    return Auc(value, float(variance.sum()), bool(noise))


@dataclass(frozen=True)
class Ranking:
    """An AUC, and each patient's `influence` on it. Both subtract and average across scores."""

    auc: float
    parts: Floats

    @classmethod
    def of(cls, labels: Floats, scores: Floats) -> Self:
        """A patient whose label is NaN takes no part."""
        known, (distinct, rank) = ~np.isnan(labels), np.unique(scores, return_inverse=True)
        events, others = score_histogram(scores[known], labels[known], distinct[1:])
        auc, parts = delong(events, others).value, np.zeros(len(labels))
        for group, placed in (
            (labels == 1, placements(others)),
            (labels == 0, 1 - placements(events)),
        ):
            parts[group] = influence(placed[rank[group]] - auc, group.sum())
        return cls(auc, parts)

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

    def binned(separation: float) -> float:
        return float(np.diff(ndtr(cuts - separation)) @ placements(shares))

    def smooth(area: float) -> float:
        if not binned(-4) < area < binned(4):
            return float(np.clip(area, 0, 1))
        return float(ndtr(brentq(lambda d: binned(d) - area, -4, 4) / 2**0.5))

    value, error = smooth(auc.value), auc.variance**0.5
    stretch = (value - 0.5) / (auc.value - 0.5) if abs(auc.value - 0.5) > 1e-3 else 1.0
    return Auc(value, (error * max(stretch, 1.0)) ** 2, auc.noised)
