"""Sizes groups of patients before they are described, and merges the small ones.

A sum of patients' values must cover no patient, or at least `min_cell`. So a program first asks
for plain counts, and then uses these functions to choose the groups that it will describe. Ordered
bins are merged by `Gate.merge`. What cannot be sized gets noise instead: see `Query.blur`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.disclosure.gate import Gate


def merged_levels(gate: Gate, counts: Floats) -> Ints:
    """For each level of a category, the level that it is counted as.

    `counts` has a row for each level, and a column for each set of patients that will be described.
    Rare levels become one, and join the commonest other one if they are still too few. Empty
    levels go with them, or the merging would tell which levels have someone.

    >>> merged_levels(Gate(5), np.array([40, 3, 30, 4, 0])).tolist()
    [0, 1, 2, 1, 1]
    >>> merged_levels(Gate(5), np.array([40, 3, 30, 1, 0])).tolist()
    [0, 0, 2, 0, 0]
    """
    table, levels = counts.reshape(len(counts), -1), np.arange(len(counts))
    rare = np.array([gate.small(*row) or not row.any() for row in table])
    if not rare.any() or gate.min_cell == 1:
        return levels
    held = table[rare].sum(axis=0)
    joins = gate.small(*held) or not held.any()
    host = (table.sum(axis=1) + table.sum() * ~rare).argmax()
    return np.where(rare, host if joins else rare.argmax(), levels)


@dataclass(frozen=True)
class Overlaps:
    """How many patients stand out in each column of a design, and in each pair of columns.

    A patient stands out where their value is not the column's usual one: they have the level, or a
    dose above zero. A column's sum rests on those patients, and a cross product on those of both.
    """

    patients: float
    both: Floats

    @staticmethod
    def tally(unusual: Bools) -> Floats:
        """A site's part: 1 + k(k + 1)/2 counts, for k columns."""
        table = unusual.astype(np.float32)  # Exact up to 2²⁴, which no site reaches.
        return np.asarray(np.r_[len(table), (table.T @ table)[np.triu_indices(table.shape[1])]])

    @classmethod
    def read(cls, total: Floats) -> Self:
        return cls(float(total[0]), symmetric(total[1:]))

    def lone(self, gate: Gate) -> Bools:
        """The cross products that, alone or less a column's sum, rest on a few patients."""
        only = np.diag(self.both)[:, None] - self.both
        neither = self.patients - self.both - only - only.T
        found = _small(gate, self.both) | _small(gate, only) | _small(gate, neither)
        return np.asarray((found | found.T) & ~np.eye(len(found), dtype=bool))

    def sparse(self, indicators: Bools) -> Bools:
        """The numbers that many patients do not stand out in, such as a dose or a spline's column.
        Such a number's product with one level, less that with another, may rest on a few."""
        return np.asarray(~indicators & (np.diag(self.both) < 0.8 * self.patients))

    def usable(self, gate: Gate, indicators: Bools) -> Bools:
        """The columns that may have a coefficient. `indicators` marks those of two values.

        Left out is a column that only a few patients stand out in, and an indicator that only a few
        patients keep from repeating the intercept, an earlier indicator or that one's opposite.
        """
        own = np.diag(self.both)
        kept = ~_small(gate, own) & (own > 0) & ~(indicators & _small(gate, self.patients - own))
        apart = own[:, None] + own - 2 * self.both
        twins = (_small(gate, apart) | _small(gate, self.patients - apart)) & indicators
        for column in np.flatnonzero(kept & indicators):
            kept[column] = not (twins[column] & kept)[:column].any()
        return np.asarray(kept)


def symmetric(upper: Floats) -> Floats:
    """The matrix with this upper triangle, row by row."""
    size = int((2 * len(upper)) ** 0.5)
    matrix, (rows, columns) = np.zeros((size, size)), np.triu_indices(size)
    matrix[rows, columns] = matrix[columns, rows] = upper
    return matrix


def _small(gate: Gate, counts: Floats) -> Bools:
    return (counts > 0) & (counts < gate.min_cell)
