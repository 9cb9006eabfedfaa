"""Counts of patients by one network's score, at cut points that the coordinator chooses."""

import numpy as np

from hepafed_shared.arrays import Array, Floats, Frozen
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.stats.roc import binned, tabulated
from hepafed_shared.study.schema import Study

MOST_CUTS = 2047


class Score(Frozen):
    """One network's calibrated log odds of one outcome."""

    model: RiskModel
    kind: str
    outcome: str

    def of(self, rows: Rows, cohort: Cohort) -> Floats:
        logits = self.model.logits(rows, self.kind, cohort)
        return logits[:, rows.study.predicted.index(self.outcome)]

    def with_labels(self, rows: Rows, cohort: Cohort) -> tuple[Floats, Floats]:
        """The scores and labels of the patients whose label is known and whose score is finite."""
        scores, labels = self.of(rows, cohort), rows.of(cohort).labels[self.outcome].to_numpy()
        usable = np.isfinite(scores) & ~np.isnan(labels)
        return scores[usable], labels[usable]


class ScoreCounts(Statistic):
    """Patients in each bin. By outcome: first those with it, then those without."""

    score: Score
    cohort: Cohort
    cuts: Array
    by_outcome: bool

    def size(self, study: Study) -> int:
        if self.cuts.shape != (len(self.cuts),) or len(self.cuts) > MOST_CUTS:
            raise ValueError("too many cut points")
        return (len(self.cuts) + 1) * (1 + self.by_outcome)

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        scores, labels = self.score.with_labels(rows, self.cohort)
        counts = tabulated((1 * (labels == 0), binned(scores, self.cuts)), (2, len(self.cuts) + 1))
        return counts.ravel() if self.by_outcome else np.asarray(counts.sum(0))
