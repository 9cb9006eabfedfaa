"""Whether one model's AUC differs from another's on the same patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.stats.roc import Ranking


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
