"""Merges the bins that hold only a few patients, before any tree is grown.

A patient who is alone in a bin could be followed through every node's histogram, and the noise on
their residual would average out.
"""

import math

import numpy as np

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.disclosure.sizing import merged_levels
from hepafed_shared.models.boosted.forest import bin_counts
from hepafed_shared.models.boosted.queries import bins_of
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.models.labels import soft_labels
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.preprocessing import NumberSummary
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study

RELEASE = "bin counts"


class BinCounts(Statistic):
    """One head's patients by input and bin, without the tuning rows. Never under DP."""

    encoding: Encoding
    outcome: str

    @property
    def shape(self) -> tuple[int, int]:
        counts = bin_counts(self.encoding.preprocessing)
        return len(counts), int(counts.max())

    def size(self, study: Study) -> int:
        return math.prod(self.shape)

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(self.shape[0])

    def tally(self, rows: Rows) -> Floats:
        labels = soft_labels(rows, self.encoding, "training")
        own = rows.mask("fit")[rows.mask("training")]
        own = own & ~np.isnan(labels[:, rows.study.predicted.index(self.outcome)])
        bins = bins_of(rows, self.encoding.preprocessing, "training")[:, own]
        return np.concatenate([np.bincount(row, None, self.shape[1]) for row in bins], dtype=float)


def merged_bins(fitting: Fitting, encoding: Encoding, outcome: str) -> Program[Ints]:
    """For each input and bin, the bin that it is counted as."""
    query, gate = BinCounts(encoding=encoding, outcome=outcome), Gate.of(fitting.plan.study)
    table = (yield from fitting.plan.ask(RELEASE, query, fitting.sites)).values.reshape(query.shape)
    merged, preprocessing = np.zeros(query.shape, np.intp), encoding.preprocessing
    for own, counts, size, summary in zip(
        merged, table, bin_counts(preprocessing), preprocessing.variables.values(), strict=True
    ):
        if isinstance(summary, NumberSummary):
            starts = gate.merge(counts[: size - 1])
            own[: size - 1] = starts[np.searchsorted(starts, np.arange(size - 1), "right") - 1]
            few = gate.small(counts[size - 1])  # The missing values then go with the median's bin.
            own[size - 1] = own[(size - 1) // 2] if few else size - 1
        else:
            own[:size] = merged_levels(gate, counts[:size])
    return merged
