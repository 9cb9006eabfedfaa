"""What follows from the confusion matrix."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count
from hepafed_shared.stats.estimate import Absent, Estimate, proportion


class Confusion(NamedTuple):
    true_positives: Count | Absent
    false_negatives: Count | Absent
    false_positives: Count | Absent
    true_negatives: Count | Absent


@dataclass(frozen=True)
class Classification:
    confusion: Confusion
    sensitivity: Estimate | Absent
    specificity: Estimate | Absent
    ppv: Estimate | Absent
    npv: Estimate | Absent
    f1: Estimate | Absent

    @classmethod
    def absent(cls, why: Absent) -> Self:
        return cls(Confusion(why, why, why, why), why, why, why, why, why)

    @classmethod
    def of(cls, cells: Floats, excess: Floats) -> Self:
        """`cells` has rows of those with and without the outcome, and columns of low and high
        risk. `excess` is each one's variance beyond a count's own, from weights or from noise."""
        (fn, tp), (tn, fp) = np.stack([cells, excess], axis=-1)

        def share(hits: Floats, misses: Floats, of: str) -> Estimate | Absent:
            found = proportion(hits[0], misses[0], (hits[1], misses[1]))
            few = "too few patients" if hits[1] + misses[1] else "no patient"
            return found or Absent.because(f"{few} {of}")

        # F1 is 2J / (1 + J), where J is a plain proportion.
        f1 = share(tp, fp + fn, "had the outcome")
        if isinstance(f1, Estimate) and f1.interval:
            value, lower, upper = (2 * j / (1 + j) for j in (f1.value, *f1.interval))
            f1 = Estimate(value, (lower, upper))
        # Rounded as a running total, so that the cells add up as the unrounded ones do.
        whole = np.diff(np.rint(np.cumsum([0, tp[0], fn[0], fp[0], tn[0]])))
        return cls(
            Confusion(*map(int, whole)),
            share(tp, fn, "had the outcome"),
            share(tn, fp, "stayed free of the outcome"),
            share(tp, fp, "reached the threshold"),
            share(tn, fn, "fell below the threshold"),
            f1,
        )
