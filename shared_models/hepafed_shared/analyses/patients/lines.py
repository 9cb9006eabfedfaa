"""Levels that are counted together, because one of them has too few patients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate


@dataclass(frozen=True)
class Lines:
    """A partition of one variable's levels, of which 0 is missing."""

    levels: tuple[tuple[int, ...], ...]

    @classmethod
    def each(cls, levels: int) -> Self:
        return cls(tuple((level,) for level in range(levels)))

    @classmethod
    def safe_for(cls, columns: Floats, gate: Gate, *, hide_missing: bool = False) -> Self:
        """With no small count in any of the columns, each of which is a row of levels.

        Rare levels join their neighbours. A few missing values then go with the smallest line, or
        with the first of two levels, which a table does not print.
        """
        recorded = cls(cls.each(columns.shape[1]).levels[1:]).merged(columns, gate).levels
        if not (hide_missing or gate.small(*columns[:, 0])):
            return cls(((0,), *recorded)).merged(columns, gate)
        sizes = cls(recorded).sums(columns).sum(axis=1)
        host = 0 if columns.shape[1] == 3 else np.where(sizes > 0, sizes, np.inf).argmin()
        lines = tuple((0, *line) if i == host else line for i, line in enumerate(recorded))
        return cls(lines).merged(columns, gate)

    @property
    def informative(self) -> bool:
        """Whether any two recorded levels are still told apart."""
        return sum(line != (0,) for line in self.levels) > 1

    @property
    def missing_apart(self) -> bool:
        return (0,) in self.levels

    def sums(self, columns: Floats) -> Floats:
        """From a row for each column of a table, to a row for each line."""
        return np.array([columns[..., list(line)].sum(axis=-1) for line in self.levels])

    def merged(self, columns: Floats, gate: Gate) -> Self:
        table = self.sums(columns)
        if np.isnan(table).any() or gate.small(*table.sum(axis=0)):
            return self.collapsed()
        held = np.flatnonzero(table.any(axis=1))
        if not len(held):
            return self
        runs = np.split(held, gate.merge(table[held])[1:])
        lines = [tuple(sorted(level for i in run for level in self.levels[i])) for run in runs]
        empty = [line for i, line in enumerate(self.levels) if i not in held]
        return type(self)(tuple(sorted(lines + empty, key=max)))

    def collapsed(self) -> Self:
        return type(self)((tuple(sorted(level for line in self.levels for level in line)),))
