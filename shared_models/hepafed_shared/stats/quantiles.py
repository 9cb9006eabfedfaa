"""A number's distribution from two passes of counts, so that it follows the data and not the range.

The first pass counts patients on a grid that is coarse but has every order of magnitude. The second
is fine where the first found patients. Without noise, patients are counted at the nearest of some
round values, so a median of 0 or of 137 comes out exactly.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from hepafed_shared.arrays import Floats

_MANTISSAS = np.array([1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8])
_DECADES = 8
_FINE = 200
"""A point of the second pass is expected to hold at most one in this many patients."""
_NOISED_FIRST = np.r_[
    2.0 ** np.array([-22, -18.5, -15.5, -13, -10.5, -8.5, -7, -5.5, -4]), np.arange(1, 8) / 8
]
"""Cuts, as shares of the range. Skewed values and doses of zero gather at its bottom."""
_NOISED_SECOND = np.array([2, 5, 10, 18, 27, 38, 50, 62, 73, 82, 90, 95, 98]) / 100


@dataclass(frozen=True)
class Histogram:
    """Patients at each of some ascending values."""

    points: Floats
    counts: Floats

    def quantiles(self, shares: Floats) -> Floats:
        """By linear interpolation between order statistics, as NumPy and R do."""
        ranks, reached = (self.counts.sum() - 1) * shares, self.counts.cumsum()
        below, above = (
            self.points[np.searchsorted(reached, rank, side="right")]
            for rank in (np.floor(ranks), np.ceil(ranks))
        )
        return np.asarray(below + (above - below) * (ranks % 1))

    def finer_points(self) -> Floats:
        """For the second pass: more round values around each point that holds someone."""
        ends = np.r_[self.points[0], between(self.points), self.points[-1]]
        parts = [self.points[[0, -1]]]
        for at in np.flatnonzero(self.counts):
            low, high, share = ends[at], ends[at + 1], self.counts[at] / self.counts.sum()
            parts.append(round_values(low, high, max(_FINE * share, 3)))
        return _distinct(np.concatenate(parts))

    @classmethod
    def from_noised(
        cls, low: float, high: float, passes: list[tuple[Floats, Floats]], noise: float
    ) -> Self:
        """From each pass's cuts and noised counts: 1,000 patients spread as the real ones are."""
        cuts, shares = [np.array([low, high])], [np.array([0.0, 1.0])]
        for index, (own, counts) in enumerate(passes):
            # Most of the first pass's bins are empty, and none of the second's.
            counts = np.where(counts > (0 if index else 1.5 * noise), counts, 0)
            counts = counts + 1e-3 * noise * np.diff([low, *own, high]) / (high - low) + 1e-9
            cuts.append(own)
            shares.append(counts.cumsum()[:-1] / counts.sum())
        order = np.argsort(at := np.concatenate(cuts), kind="stable")
        below = scipy.optimize.isotonic_regression(np.concatenate(shares)[order]).x
        points = np.interp((np.arange(1000) + 0.5) / 1000, below, at[order])
        points = np.where(points <= passes[0][0][0], low, points)
        return cls(
            np.array([float(f"{point:.4g}") for point in points]).clip(low, high), np.ones(1000)
        )

    def noised_cuts(self) -> Floats:
        """For the second pass under noise: a few bins of about equal mass."""
        return np.unique(self.quantiles(_NOISED_SECOND))


def first_points(low: float, high: float) -> Floats:
    """Round values: evenly over the range, and in each decade on both sides of zero."""
    top = math.ceil(math.log10(max(abs(low), abs(high))))
    decades = np.outer(10.0 ** np.arange(top - _DECADES, top), _MANTISSAS).ravel()
    points = np.r_[low, high, 0, round_values(low, high, 40), decades, -decades]
    return _distinct(points[(points >= low) & (points <= high)])


def first_noised_cuts(low: float, high: float) -> Floats:
    return np.asarray(low + (high - low) * _NOISED_FIRST)


def between(points: Floats) -> Floats:
    """The cuts that put each value with its nearest point."""
    return (points[1:] + points[:-1]) / 2


def round_values(low: float, high: float, fewest: float) -> Floats:
    """Those within the ends, at the longest step of 1, 2 or 5 times a power of ten that gives so
    many."""
    unit = 10.0 ** math.floor(math.log10((high - low) / fewest))
    step = unit * max(k for k in (1, 2, 5) if k == 1 or k * unit <= (high - low) / fewest)
    return np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step


def _distinct(points: Floats) -> Floats:
    """Without the error of binary fractions, which would make two points of one."""
    return np.unique([float(f"{point:.12g}") for point in points])
