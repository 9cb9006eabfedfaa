"""Patients by score, and only then by score and outcome.

The first histogram is fine and blind to the outcome. Bins of at least `min_cell` patients are
chosen from it, and the second counts the outcomes in those.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from hepafed_shared.analyses.performance.views import (
    GRID,
    STEP,
    THRESHOLD,
    Evaluation,
    Sample,
    View,
)
from hepafed_shared.arrays import Array, Floats, Ints
from hepafed_shared.disclosure import cells
from hepafed_shared.study.schema import Study

MOST_BINS = 100


class Places(Evaluation):
    """For each view: the patients at each place, and whether the site withheld them."""

    def size(self, study: Study) -> int:
        return len(self.views(study)) * (GRID + 1)

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(len(self.views(study)))

    def of(self, study: Study, samples: dict[View, Sample], alone: bool) -> Floats:
        answer = np.zeros((len(samples), GRID + 1))
        for row, sample in zip(answer, samples.values(), strict=True):
            counts = np.bincount(sample.places, minlength=GRID).astype(float)
            row[:GRID] = cells.gathered(counts, study.privacy.min_cell) if alone else counts
            row[GRID] = sample.withheld
        return answer.ravel()


class Outcomes(Evaluation):
    """For each view: the patients with and without the outcome in each bin, and
    whether the site had to move any patient across the threshold."""

    cuts: Array
    """For each view, the first place of each bin but the first, padded with `GRID`."""

    def size(self, study: Study) -> int:
        if self.cuts.shape != (len(self.views(study)), MOST_BINS - 1):
            raise ValueError("the cut points do not fit the study")
        return len(self.cuts) * (2 * MOST_BINS + 1)

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(len(self.views(study)))

    def of(self, study: Study, samples: dict[View, Sample], alone: bool) -> Floats:
        answer = np.zeros((len(samples), 2 * MOST_BINS + 1))
        # Sorted here, since a search in unsorted cuts would depend on the other patients' scores.
        for row, cuts, sample in zip(answer, np.sort(self.cuts), samples.values(), strict=True):
            bins = np.searchsorted(cuts, sample.places, side="right")
            row[:-1] = np.bincount(2 * bins + ~sample.events, minlength=2 * MOST_BINS)
            if alone:
                split = int(np.searchsorted(cuts, THRESHOLD, side="right"))
                row[-1] = _gather(row[:-1].reshape(-1, 2), split, study.privacy.min_cell)
        return answer.ravel()


def _gather(table: Floats, split: int, min_cell: int) -> bool:
    """Makes each cell obey the cell rule, and says if that had to cross the threshold."""
    crossed = False
    for counts in table.T:
        sides = np.split(counts, [split])
        if cells.small(min_cell, *map(np.sum, sides)):
            sides, crossed = [counts], True
        for side in sides:
            side[:] = cells.gathered(side, min_cell)
    return crossed


def bin_starts(fine: Floats, min_cell: int) -> Ints:
    """The first place of each bin. One bin begins at the threshold, unless a side is too small."""
    least = max(min_cell, math.ceil(fine.sum() / (MOST_BINS - 2)))
    apart = not cells.small(min_cell, fine[:THRESHOLD].sum(), fine[THRESHOLD:].sum())
    starts = []
    for first, end in ((0, THRESHOLD), (THRESHOLD, GRID)) if apart else ((0, GRID),):
        held = np.flatnonzero(fine[first:end])
        cuts = cells.merge(fine[first:end], least)[1:]
        # Midway between two patients, since a cut just above one would be that patient's score.
        starts += [first, *(first + (cuts + held[np.searchsorted(held, cuts)]) // 2)]
    return np.array(starts)


@dataclass(frozen=True)
class Bins:
    """A model's patients by predicted risk, lowest first."""

    counts: Floats
    """A row for each bin: its patients with the outcome, and those without."""
    floors: Floats
    """The risk at which each bin begins."""
    expected: Floats
    """The sum of each bin's predicted risks."""

    @classmethod
    def of(cls, counts: Floats, starts: Ints, fine: Floats, threshold: float) -> Self:
        edges = logit(threshold) + (np.arange(GRID) - THRESHOLD) * STEP
        risks = np.add.reduceat(within_bins(fine, starts) * expit(edges + STEP / 2), starts)
        return cls(counts, np.r_[0, expit(edges[starts[1:]])], risks * counts.sum(1))

    def joined(self, starts: Ints) -> Self:
        counts, expected = (np.add.reduceat(own, starts) for own in (self.counts, self.expected))
        return type(self)(counts, self.floors[starts], expected)


def within_bins(fine: Floats, starts: Ints) -> Floats:
    """Each place's share of its bin's patients. An empty bin is shared evenly."""
    weights = fine + 1e-12
    return np.asarray(
        weights / np.repeat(np.add.reduceat(weights, starts), np.diff([*starts, GRID]))
    )
