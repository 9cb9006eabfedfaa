"""What follows from the confusion matrix."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from hepafed_shared.analyses.performance.histograms import Bins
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
    def of(cls, bins: Bins, split: int, noise: float = 0.0) -> Self:
        """High risk begins at bin `split`. `noise` is the deviation in each count."""
        (fn, tp), (tn, fp) = ((own[:split].sum(), own[split:].sum()) for own in bins.counts.T)
        low, high = noise**2 * split, noise**2 * (len(bins.counts) - split)

        def share(
            hits: float, misses: float, variances: tuple[float, float], of: str
        ) -> Estimate | Absent:
            cause = f"too few patients {of} for the privacy noise" if noise else f"no patient {of}"
            return proportion(hits, misses, variances) or Absent.because(cause)

        # F1 is 2J / (1 + J), where J is a plain proportion.
        f1 = share(tp, fp + fn, (high, high + low), "had the outcome")
        if isinstance(f1, Estimate) and f1.interval:
            value, lower, upper = (2 * j / (1 + j) for j in (f1.value, *f1.interval))
            f1 = Estimate(value, (lower, upper))
        return cls(
            Confusion(round(tp), round(fn), round(fp), round(tn)),
            share(tp, fn, (high, low), "had the outcome"),
            share(tn, fp, (low, high), "stayed free of the outcome"),
            share(tp, fp, (high, high), "reached the threshold"),
            share(tn, fn, (low, low), "fell below the threshold"),
            f1,
        )
