"""Trees of one depth over binned inputs, stored as arrays."""

import hashlib
from typing import Self

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Array, Floats, Frozen, Ints
from hepafed_shared.protocol.preprocessing import (
    NumberSummary,
    Preprocessing,
    Summary,
    to_model_scale,
)
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

DEPTH = 3
NODES, LEAVES = 2**DEPTH - 1, 2**DEPTH
_BINS_A_KNOT = 5


def bin_counts(preprocessing: Preprocessing) -> Ints:
    """For each input. Its last bin is for a missing value, where that has a flag."""

    def count(own: Summary) -> int:
        if isinstance(own, NumberSummary):
            return _BINS_A_KNOT * (len(own.knots) - 1) + 2
        return len(own.shares) + 1

    return np.array([count(own) for own in preprocessing.variables.values()])


def binned(study: Study, preprocessing: Preprocessing, values: pd.DataFrame) -> Ints:
    """A row for each input. A number's bins divide the span between each two knots evenly."""
    rows = []
    for (name, own), count in zip(
        preprocessing.variables.items(), bin_counts(preprocessing), strict=True
    ):
        column, variable = values[name].to_numpy(float), study.inputs[name]
        if isinstance(own, NumberSummary) and isinstance(variable, Number):
            scaled = np.nan_to_num(to_model_scale(variable, column), nan=own.median)
            bins = (own.place(scaled) * _BINS_A_KNOT).round()
        elif not isinstance(own, NumberSummary):
            bins = own.levels(column) * 1.0
        else:
            raise ValueError(f"the summary of {name} does not fit the study's declaration")
        rows.append(np.where(np.isnan(column) & own.flagged, count - 1, bins))
    return np.array(rows, np.intp)


class Forest(Frozen):
    """The first axis is the tree. Node i leads to 2i + 1 on the left and 2i + 2 on the right."""

    inputs: Array
    """(trees, nodes): the position of the input that each node asks about."""
    right: Array
    """(trees, nodes, bins): 1 for the bins that go right. A node that does not split has none."""
    leaves: Array
    """(trees, leaves): what each adds to the log odds."""

    @classmethod
    def unsplit(cls, trees: int, bins: int) -> Self:
        shapes = (trees, NODES), (trees, NODES, bins)
        inputs, right = (np.zeros(shape, np.float32) for shape in shapes)
        return cls(inputs=inputs, right=right, leaves=np.zeros((trees, LEAVES)))

    def __len__(self) -> int:
        return len(self.inputs)

    def first(self, trees: int) -> Self:
        return type(self)(
            inputs=self.inputs[:trees], right=self.right[:trees], leaves=self.leaves[:trees]
        )

    def digest(self, trees: int) -> bytes:
        """Of the first so many trees."""
        parts = (own.dtype.str.encode() + own[:trees].tobytes() for _, own in self)
        return hashlib.sha256(b"".join(parts)).digest()

    def plus(self, other: Self) -> Self:
        return type(self)(
            **{name: np.concatenate([own, getattr(other, name)]) for name, own in self}
        )

    def scaled(self, by: float) -> Self:
        return self.model_copy(update={"leaves": by * self.leaves})

    def check(self, bins: Ints) -> None:
        shapes = self.inputs.shape, self.right.shape, self.leaves.shape
        fits = shapes == ((len(self), NODES), (len(self), NODES, bins.max()), (len(self), LEAVES))
        if not (fits and set(self.inputs.ravel().tolist()) <= set(range(len(bins)))):
            raise ValueError("the trees do not fit the inputs")

    def places(self, tree: int, bins: Ints, depth: int = DEPTH) -> Ints:
        """Each patient's place among the nodes of that depth, from the left."""
        inputs, right = self.inputs[tree].astype(np.intp), self.right[tree] > 0
        node, patients = np.zeros(bins.shape[1], np.intp), np.arange(bins.shape[1])
        for _ in range(depth):
            node = 2 * node + 1 + right[node, bins[inputs[node], patients]]
        return np.asarray(node - (2**depth - 1))

    def log_odds(self, bins: Ints) -> Floats:
        total = np.zeros(bins.shape[1])
        for tree, leaves in enumerate(self.leaves):
            total += leaves[self.places(tree, bins)]
        return total
