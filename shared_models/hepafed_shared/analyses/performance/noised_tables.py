"""What is released under differential privacy: patients by outcome in a few bins of a score.

Where patients may be censored, each bin is a small life table. A patient adds 1 to one cell, and
the weights are worked out from the noised counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtri

from hepafed_shared.analyses.performance.follow_up import INTERVALS
from hepafed_shared.analyses.performance.views import (
    GRID,
    STEP,
    THRESHOLD,
    Evaluated,
    Evaluation,
    views_of,
)
from hepafed_shared.arrays import Array, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.outcomes import COMPETING
from hepafed_shared.stats import noised_bins
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.stats.roc import Auc, binned, delong, tabulated, unbinned
from hepafed_shared.study.schema import Study

DROWNED = Absent.because("too few events for the privacy noise")
SURVEY = np.arange(16, GRID, 16)
"""The cuts of a first look at a comparator, whose spread is not known beforehand."""
_TYPICAL_SPREAD = 1.35
"""Of calibrated log odds at an AUC of 0.8, with events and non-events given equal weight."""


class CensoredCount(Evaluation):
    """The patients who are censored before one outcome's horizon."""

    outcome: str

    def size(self, study: Study) -> int:
        return 1

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def of(self, site: Evaluated) -> Sequence[Floats]:
        return [site.outcomes[self.outcome].exits.censored.sum(keepdims=True)]


class RiskBins(Evaluation):
    """One view's patients in each bin of its score: those with the event, and last those without.

    With `intervals`, each has a row of events. A row for each of the censored follows, then one
    for each of the competing events if there can be any, and last those who reach the horizon.
    """

    view: int
    cuts: Array
    """The first place of each bin but the first."""
    intervals: int = 0

    def shape(self, study: Study) -> tuple[int, int]:
        if not 0 <= self.intervals <= INTERVALS or self.cuts.shape != (min(len(self.cuts), GRID),):
            raise ValueError("too many bins")
        competes = study.outcomes[views_of(study)[self.view].outcome].competes
        return max(self.intervals * (2 + competes), 1) + 1, len(self.cuts) + 1

    def size(self, study: Study) -> int:
        return int(np.prod(self.shape(study)))

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def of(self, site: Evaluated) -> Sequence[Floats]:
        view, shape = views_of(site.study)[self.view], self.shape(site.study)
        own, exits = site.scored(view), site.outcomes[view.outcome].exits
        part = exits.intervals[own.members].clip(max=INTERVALS - 1) * self.intervals // INTERVALS
        censored, competing = np.isnan(own.labels), exits.statuses[own.members] == COMPETING
        blocks = [part, part + self.intervals, part + 2 * self.intervals]
        leaves = [own.labels == 1, censored, competing & bool(self.intervals)]
        rows = np.select(leaves, blocks, shape[0] - 1).clip(max=shape[0] - 1)
        counted = 1.0 * (~censored | bool(self.intervals))
        return [tabulated((rows, binned(own.places, self.cuts)), shape, counted)]


@dataclass(frozen=True)
class Table:
    """A view's noised patients: a row of those with the outcome and one of those without."""

    starts: Ints
    counts: Floats
    """Weighted, where patients were censored."""
    excess: Floats
    """Each count's variance from noise and from weights."""
    noise: float
    events: float
    """Those that were seen."""
    patients: float

    @classmethod
    def of(cls, starts: Ints, rows: Floats, intervals: int, noise: float) -> "Table":
        if not intervals:
            return cls(
                starts, rows, np.full(rows.shape, noise**2), noise, rows[0].sum(), rows.sum()
            )
        events, censored, competing = np.split(rows[:-1], [intervals, 2 * intervals])
        ended = competing if len(competing) else np.zeros_like(events)
        weights = noised_bins.reweighted(events, ended, censored, rows[-1], noise)
        classes = (
            (events, weights[:-1]),
            (np.vstack([competing, rows[-1]]), weights[-1 - len(competing) :]),
        )
        counts = [(own * w).sum(0) for own, w in classes]
        excess = [((w * noise) ** 2 + (w**2 - w) * np.maximum(own, 0)).sum(0) for own, w in classes]
        return cls(starts, np.array(counts), np.array(excess), noise, events.sum(), rows.sum())

    def auc(self, size: float, gate: Gate, *, tied: bool = False) -> Auc | Absent:
        """`tied` says that the patients of a bin have one score, so the bins cut no area."""
        # The rarer class is at most half of the cohort, whatever the noise makes of its count.
        totals, errors = np.minimum(self.counts.sum(1), size / 2), np.sqrt(self.excess.sum(1))
        if (totals < np.maximum(gate.min_cell, 2 * errors)).any() or self.events < gate.min_cell:
            return DROWNED
        auc = delong(self.counts, self.excess)
        return auc if tied else unbinned(auc, self.counts[1])


@dataclass(frozen=True)
class Totals:
    """One outcome's totals in one cohort, which every model's figures then agree with."""

    classes: Floats
    excess: Floats
    events: int
    counted: float
    """The tables' own number of patients, before any was held to the cohort's size."""

    @classmethod
    def of(cls, tables: Sequence[Table], size: int | None) -> "Totals":
        """The tables' means by precision, with no more patients than the cohort is said to have."""
        precisions = [table.noise**-2 / len(table.starts) for table in tables]
        classes = np.average([table.counts.sum(1) for table in tables], 0, precisions)
        events = np.average([table.events for table in tables], 0, precisions)
        counted = np.average([table.patients for table in tables], 0, precisions)
        # Each class makes up what the weights gained or lost, as far as it is in doubt.
        excess = tables[0].excess.sum(1)
        risk = (classes[0] + (counted - classes.sum()) * excess[0] / excess.sum()) / counted
        patients = max(min(round(float(counted)), size or np.inf), 2)
        had = np.clip(round(risk * patients), 1, patients - 1)
        seen = np.clip(round(had * events / classes[0]), 1, had)
        excess *= (patients / counted) ** 2
        return cls(np.array([had, patients - had], float), excess, int(seen), float(counted))

    def confusion(self, table: Table) -> tuple[Floats, Floats]:
        """The table's two sides of the threshold, moved to these totals, and their excess."""
        sides = [0, int(np.searchsorted(table.starts, THRESHOLD))]
        cells, excess = (
            np.add.reduceat(own, sides, axis=1) for own in (table.counts, table.excess)
        )
        cells *= self.classes.sum() / self.counted
        high = cells[:, 1] + (self.classes - cells.sum(1)) * excess[:, 1] / excess.sum(1)
        high = np.rint(high.clip(0, self.classes))
        return np.column_stack([self.classes - high, high]), excess


def bins_for(base_rate: float, patients: float, noise: float) -> int:
    """More as the rarer class outgrows the noise."""
    rarer = patients * min(base_rate, 1 - base_rate)
    return 2 * int(np.clip(round(0.45 * (rarer / noise) ** 0.5), 2, 16))


def surveyed_cuts(counts: Floats, noise: float, bins: int) -> tuple[Ints, bool]:
    """A comparator's cuts from its counts in the `SURVEY`, and whether it takes few values."""
    held = counts > 3 * noise
    if not held.any():
        return SURVEY[:0], False
    if held.sum() <= 16 and (held[1:] & held[:-1]).sum() < held.sum() / 4:
        return (np.flatnonzero(held)[1:] * SURVEY[0]), True
    reached = np.cumsum([0, *np.where(counts > 2 * noise, counts, 1e-9)])
    cuts = np.interp(np.arange(1, bins) / bins * reached[-1], reached, [0, *SURVEY, GRID])
    return np.unique(np.rint(cuts).clip(1, GRID - 1)).astype(int), False


def private_cuts(base_rate: float, threshold: float, bins: int) -> Ints:
    """The threshold, and cuts around the base rate."""
    cuts = logit(base_rate) - logit(threshold) + _TYPICAL_SPREAD * ndtri(np.arange(1, bins) / bins)
    kept = np.delete(cuts, abs(cuts).argmin()) if abs(cuts).min() < 0.5 else cuts
    return np.unique(np.rint(np.r_[kept, 0] / STEP + THRESHOLD).clip(1, GRID - 1)).astype(int)
