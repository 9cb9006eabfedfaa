"""Whether one model's AUC differs from another's on the same patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from hepafed_shared.analyses.performance.auc import placements
from hepafed_shared.arrays import Floats
from hepafed_shared.stats.estimate import Estimate


@dataclass(frozen=True)
class Ranking:
    """An AUC, and each patient's part in its error.

    DeLong's variance is the sum of the parts' squares. The parts of a difference or of a mean of
    AUCs on the same patients are the difference or the mean of theirs.
    """

    auc: float
    parts: Floats

    @classmethod
    def of(cls, labels: Floats, scores: Floats) -> Self:
        """A patient whose label is NaN takes no part."""
        distinct, rank = np.unique(scores, return_inverse=True)
        events, others = labels == 1, labels == 0
        counts = (np.bincount(rank[group], minlength=len(distinct)) for group in (others, events))
        below = [placements(each.astype(float)) for each in counts]
        beaten, beating = below[0][rank[events]], 1 - below[1][rank[others]]
        auc, parts = float(beaten.mean()), np.zeros(len(labels))
        for group, placed in ((events, beaten), (others, beating)):
            parts[group] = (placed - auc) / np.sqrt(len(placed) * max(len(placed) - 1, 1))
        return cls(auc, parts)

    @classmethod
    def mean(cls, rankings: Sequence["Ranking"]) -> Self:
        aucs, parts = [each.auc for each in rankings], [each.parts for each in rankings]
        return cls(float(np.mean(aucs)), np.mean(parts, 0))


@dataclass(frozen=True)
class Contrast:
    """A model against the reference, over seeds. The difference is the model's less the other's."""

    auc: float
    sd: float | None
    difference: Estimate
    """With DeLong's interval and test, unless the two rank the patients alike."""
    t_p: float | None
    """Of the paired t-test over seeds."""

    @classmethod
    def of(cls, model: Sequence[Ranking], reference: Sequence[Ranking]) -> Self:
        """Seeds share their patients, so averaging them is not credited with a smaller error."""
        pairs = list(zip(model, reference, strict=True))
        aucs = np.array([own.auc for own in model])
        gaps = aucs - [other.auc for other in reference]
        gap = float(gaps.mean())
        variance = np.mean([np.square(own.parts - other.parts).sum() for own, other in pairs])
        return cls(
            float(aucs.mean()),
            float(aucs.std(ddof=1)) if len(aucs) > 1 else None,
            Estimate.tested(gap, float(variance)) if variance else Estimate(gap, (gap, gap)),
            float(stats.ttest_1samp(gaps, 0).pvalue) if np.ptp(gaps) > 1e-12 else None,
        )
