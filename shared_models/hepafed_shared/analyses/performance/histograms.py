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
    Scored,
    View,
)
from hepafed_shared.arrays import Array, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.stats.roc import score_histogram
from hepafed_shared.study.schema import Study

MOST_BINS = 100


class ScoreHistogram(Evaluation):
    """For each view: the patients at each place, and whether the site withheld them. With `cuts`:
    those with and without the outcome in each bin, and whether any had to cross the threshold."""

    cuts: Array | None = None
    """For each view, the first place of each bin but the first, padded with `GRID`."""

    def size(self, study: Study) -> int:
        if self.cuts is not None and self.cuts.shape != (len(self.views(study)), MOST_BINS - 1):
            raise ValueError("the cut points do not fit the study")
        return len(self.views(study)) * (1 + (GRID if self.cuts is None else 2 * MOST_BINS))

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(len(self.views(study)))

    def of(self, study: Study, samples: dict[View, Scored], alone: bool) -> Floats:
        gate, answer = Gate.of(study), []
        for index, own in enumerate(samples.values()):
            cuts = np.arange(1.0, GRID) if self.cuts is None else self.cuts[index]
            counts, flag = score_histogram(1.0 * own.places, 1.0 * own.events, cuts).T, own.withheld
            if self.cuts is None:
                counts = np.asarray(gate.gathered(counts.sum(1)) if alone else counts.sum(1))
            else:
                flag = alone and _gather(counts, int((cuts <= THRESHOLD).sum()), gate)
            answer += [*counts.ravel(), flag]
        return np.array(answer, float)


def _gather(table: Floats, split: int, gate: Gate) -> bool:
    """Makes each cell obey the cell rule, and says if that had to cross the threshold."""
    crossed = False
    for counts in table.T:
        sides = np.split(counts, [split])
        if gate.small(*map(np.sum, sides)):
            sides, crossed = [counts], True
        for side in sides:
            side[:] = gate.gathered(side)
    return crossed


def bin_starts(fine: Floats, gate: Gate) -> Ints:
    """The first place of each bin. One bin begins at the threshold, unless a side is too small."""
    least = max(gate.min_cell, math.ceil(fine.sum() / (MOST_BINS - 2)))
    apart = not gate.small(fine[:THRESHOLD].sum(), fine[THRESHOLD:].sum())
    starts = []
    for first, end in ((0, THRESHOLD), (THRESHOLD, GRID)) if apart else ((0, GRID),):
        held = np.flatnonzero(fine[first:end])
        cuts = Gate(least).merge(fine[first:end])[1:]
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
