"""What a site sums for the trees: each node's histograms, or under privacy each leaf's totals."""

import math
from typing import Literal

import numpy as np

from hepafed_shared.arrays import Array, Floats, Frozen, Ints
from hepafed_shared.models.boosted.forest import DEPTH, LEAVES, Forest, bin_counts, binned
from hepafed_shared.models.columns import columns_of, weighted
from hepafed_shared.models.labels import soft_labels
from hepafed_shared.models.state import Encoding
from hepafed_shared.protocol.preprocessing import Preprocessing
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.stats import glm
from hepafed_shared.study.schema import Study

BLUR = np.array([1.0, 0.7, 0.25])
"""Of a bin's count, residuals and variances: as large as one patient's part in each."""
_VARIANCE_WEIGHT = 2.0


def bins_of(rows: Rows, preprocessing: Preprocessing, cohort: Cohort) -> Ints:
    return rows.cached(
        (preprocessing.digest, "bins", cohort),
        lambda: binned(rows.study, preprocessing, rows.of(cohort).values),
    )


class Ensemble(Frozen):
    """One head's model so far."""

    encoding: Encoding
    outcome: str
    start: Array
    """The weights of the spline model's columns, and then an intercept."""
    forest: Forest

    def terms(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """Each training patient's log likelihood, residual and variance. NaN without a label."""
        with np.errstate(all="ignore"):
            value, residual, variance = glm.terms(
                "logistic", self.log_odds(rows), self.labels(rows)
            )
        return value, residual, np.where(np.isnan(residual), np.nan, variance)

    def labels(self, rows: Rows) -> Floats:
        head = rows.study.predicted.index(self.outcome)
        return soft_labels(rows, self.encoding, "training")[:, head]

    def log_odds(self, rows: Rows) -> Floats:
        preprocessing = self.encoding.preprocessing
        self.forest.check(bin_counts(preprocessing))
        columns = columns_of(rows, preprocessing, "knots", "training")
        if self.start.shape != (columns.shape[1] + 1,):
            raise ValueError("the start does not fit the columns")
        key = preprocessing.digest, self.start.tobytes()
        start = rows.cached(key, lambda: weighted(columns, self.start[:-1]) + self.start[-1])
        return np.asarray(start + self._trees(rows))

    def _trees(self, rows: Rows) -> Floats:
        """From what the site has kept of the same forest a tree earlier, if it has."""
        preprocessing, size = self.encoding.preprocessing, len(self.forest)
        bins, forest = bins_of(rows, preprocessing, "training"), self.forest
        kept: dict[bytes, Floats] = rows.cached((preprocessing.digest, "trees", self.outcome), dict)
        before, now = forest.digest(size - 1), forest.digest(size)
        if size and before in kept:
            kept[now] = kept.pop(before) + forest.leaves[-1, forest.places(size - 1, bins)]
        elif now not in kept:
            kept[now] = forest.log_odds(bins)
        while len(kept) > 8 * (1 + rows.study.validation.most_folds):
            del kept[next(key for key in kept if key != now)]
        return kept[now]


class Growing(Frozen):
    """A tree whose nodes of one depth are to be split."""

    tree: Forest
    depth: int
    inputs: tuple[int, ...]


class NodeHistograms(Statistic):
    """The tuning rows' count and log likelihood. Then for each growing tree, each of its nodes and
    each bin of its inputs: the patients, their residuals and their variances. Never under DP.

    A bin of a node cannot be sized first, so all is blurred. Exact counts of so many crossed
    inputs could be pieced together into patients.
    """

    ensemble: Ensemble
    cohort: Literal["fit", "training"]
    growing: tuple[Growing, ...]
    merged: Array
    """For each input and bin, the bin that it is counted as."""

    def shapes(self) -> list[tuple[int, int, int]]:
        counts = bin_counts(self.ensemble.encoding.preprocessing)
        if len(self.growing) > DEPTH or any(own.depth not in range(DEPTH) for own in self.growing):
            raise ValueError("too many trees, or too deep")
        fits = self.merged.shape == (len(counts), counts.max())
        if not (fits and ((self.merged >= 0) & (self.merged < counts[:, None])).all()):
            raise ValueError("the merged bins do not fit the inputs")
        return [(2**own.depth, int(counts[list(own.inputs)].sum()), 3) for own in self.growing]

    def size(self, study: Study) -> int:
        return 2 + sum(map(math.prod, self.shapes()))

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def tally(self, rows: Rows) -> Floats:
        preprocessing = self.ensemble.encoding.preprocessing
        value, residual, variance = self.ensemble.terms(rows)
        tuning, own = (
            rows.mask(c)[rows.mask("training")] & ~np.isnan(residual)
            for c in ("tuning", self.cohort)
        )
        judged = tuning & ~own
        bins, counts = bins_of(rows, preprocessing, "training")[:, own], bin_counts(preprocessing)
        merged = np.take_along_axis(self.merged.astype(np.intp), bins, axis=1)
        parts = [np.array([judged.sum(), value[judged].sum()])]
        for tree, (nodes, width, _) in zip(self.growing, self.shapes(), strict=True):
            inputs = list(tree.inputs)
            firsts = counts[inputs].cumsum() - counts[inputs]
            cells = (
                merged[inputs] + firsts[:, None] + width * tree.tree.places(0, bins, tree.depth)
            ).ravel()
            each = (None, np.tile(residual[own], len(inputs)), np.tile(variance[own], len(inputs)))
            parts.append(
                np.column_stack([np.bincount(cells, w, nodes * width) for w in each]).ravel()
            )
        return np.concatenate(parts, dtype=float)

    def blur(self, study: Study, answer: Floats) -> Floats:
        return np.asarray(np.r_[0, self.cohort == "fit", np.tile(BLUR, len(answer) // 3)])

    def read(self, total: Floats) -> list[Floats]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes()])
        parts = np.split(total[2:], ends[:-1])
        return [own.reshape(shape) for own, shape in zip(parts, self.shapes(), strict=False)]


class LeafSums(Statistic):
    """The residuals in each leaf of a new tree, then the variances. A patient is in one leaf."""

    ensemble: Ensemble
    tree: Forest

    def size(self, study: Study) -> int:
        return int(2 * LEAVES)

    def sensitivity(self, study: Study) -> float:
        return math.hypot(1, _VARIANCE_WEIGHT / 4)

    def tally(self, rows: Rows) -> Floats:
        preprocessing = self.ensemble.encoding.preprocessing
        self.tree.check(bin_counts(preprocessing))
        places = self.tree.places(0, bins_of(rows, preprocessing, "training"))
        _, residual, variance = np.nan_to_num(self.ensemble.terms(rows))
        return np.concatenate(
            [np.bincount(places, own, LEAVES) for own in (residual, _VARIANCE_WEIGHT * variance)]
        )

    @staticmethod
    def read(total: Floats) -> tuple[Floats, Floats]:
        return total[:LEAVES], total[LEAVES:] / _VARIANCE_WEIGHT
