"""The ROC, calibration and decision curves, drawn from one partition of the patients.

Curves on different partitions could be subtracted from each other. So each side of the threshold
is cut into calibration groups, and each group into the steps of the other two curves. Every step
obeys the cell rule, and whatever is published is a union of steps.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hepafed_shared.analyses.performance.histograms import Bins
from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.disclosure.gate import Gate, Measure, Measures
from hepafed_shared.stats.estimate import Estimate, proportion


@dataclass(frozen=True)
class Curves:
    roc: Measures
    """False positive rates, then sensitivities."""
    net_benefit: Measures
    """Thresholds, then the net benefit of treating from each. The first, 0, treats everyone."""
    calibration: list[tuple[Measure, Estimate]]
    """Each group's mean predicted risk and observed risk."""


def partition(bins: Bins, split: int | None, gate: Gate) -> tuple[Ints, Ints]:
    """The bins at which groups begin, and those at which steps do. `split` begins both.

    Groups start out even in patients and expected events together, which is blind to the outcomes
    and still looks closely at high risks.
    """
    counts, groups = bins.counts, []
    wanted = np.clip(counts.sum(0).min() // 6, 4, 10)
    weights = wanted * (counts.sum(1) / counts.sum() + bins.expected / bins.expected.sum()) / 2
    for first, end in pairwise([0, *([split] if split else []), len(counts)]):
        own = weights[first:end] + 1e-9
        parts = max(1, round(own.sum()))
        even = np.flatnonzero(np.diff((parts * (own.cumsum() - own / 2) // own.sum()), prepend=-1))
        groups += [*first + even[gate.merge(np.add.reduceat(counts[first:end], even))]]
    runs = pairwise([*groups, len(counts)])
    return np.array(groups), np.concatenate([a + gate.merge(counts[a:b]) for a, b in runs])


def roc(steps: Floats) -> Floats:
    reached = np.vstack([[0, 0], steps[::-1].cumsum(0)])
    return np.asarray((reached / reached[-1]).T[::-1])


def net_benefit(steps: Bins) -> Floats:
    """Vickers and Elkin (2006): true positives less false ones weighted by the threshold's odds."""
    hits, alarms = steps.counts[::-1].cumsum(0)[::-1].T
    thresholds = np.minimum(steps.floors, 0.999)
    benefit = (hits - alarms * thresholds / (1 - thresholds)) / steps.counts.sum()
    return np.array([thresholds, benefit])


def curves(bins: Bins, groups: Ints, steps: Ints) -> Curves:
    grouped, stepped = bins.joined(groups), bins.joined(steps)
    calibration = [
        (float(expected / counts.sum()), observed)
        for counts, expected in zip(grouped.counts, grouped.expected, strict=True)
        if (observed := proportion(*counts))
    ]
    return Curves(roc(stepped.counts), net_benefit(stepped), calibration)


def coarse_roc(counts: Floats, cohort: Floats, gate: Gate) -> Floats:
    """A clinical score's curve, from which no count can be read.

    Exact corners would tell how many patients lack the score, and could be subtracted from the
    score's classes in the table of patients. So the corners move to whole patients of the
    `cohort`'s published totals, and in the larger class to whole runs of `min_cell`.
    """
    grains = cohort.copy()
    grains[cohort.argmax()] //= gate.min_cell
    curve = roc(np.add.reduceat(counts, gate.merge(counts)))
    return np.asarray(np.floor(curve * grains[::-1, None] + 0.5) / grains[::-1, None])
