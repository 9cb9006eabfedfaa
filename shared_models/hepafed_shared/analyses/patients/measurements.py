"""Each number's mean, deviation and quartiles.

A site sums the number and its square, scaled to the declared range, and counts its patients at
the nearest of a fixed grid of round values. No step of the grid is above 1/150 of the range.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hepafed_shared.analyses.patients.strata import ByVariable, baseline, joined
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

_MOMENTS = 3
_DECADE = np.r_[np.arange(100, 200, 2), np.arange(200, 500, 5), np.arange(500, 1000, 10)] / 100


@lru_cache(maxsize=4096)
def grid(variable: Number) -> Floats:
    """Evenly spaced, and for a skewed (`log`) variable also 1 to 2% apart among the low values."""
    low, high = variable.range
    unit = 10.0 ** math.floor(math.log10((high - low) / 150))
    step = unit * (5 if 5 * unit <= (high - low) / 150 else 1)
    points = np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
    if variable.log:
        fine = np.outer(unit * 10.0 ** np.arange(-1, 3), _DECADE).ravel()
        fine = fine[(fine >= low) & (fine < min(high, 50 * step))]
        points = np.r_[points, fine]
    return np.unique(np.round(points / unit, 4)) * unit


def numbers(study: Study) -> dict[str, Number]:
    return {name: v for name, v in characteristics(study).items() if isinstance(v, Number)}


@dataclass(frozen=True)
class NumberSums:
    """One number in one group of patients. It is confidential."""

    variable: Number
    sums: Floats

    @property
    def size(self) -> float:
        return float(self.sums[0])

    @property
    def histogram(self) -> Floats | None:
        counts = self.sums[_MOMENTS:]
        return counts if counts.sum() == self.size else None

    @property
    def mean(self) -> float:
        low, high = self.variable.range
        return float(low + (high - low) * self.sums[1] / self.size)

    @property
    def sd(self) -> float:
        squares = self.sums[2] - self.sums[1] ** 2 / self.size
        if squares < 1e-6 and (self.histogram is None or self.histogram.max() == self.size):
            return 0.0  # What is left is the rounding of the sums.
        return float(np.ptp(self.variable.range) * math.sqrt(max(squares, 0) / (self.size - 1)))

    def quartiles(self) -> Floats:
        """By linear interpolation between order statistics, as NumPy and R do."""
        ranks = (self.size - 1) * np.array([0.25, 0.5, 0.75])
        reached = self.sums[_MOMENTS:].cumsum()
        below, above = (
            grid(self.variable)[np.searchsorted(reached, rank, side="right")]
            for rank in (np.floor(ranks), np.ceil(ranks))
        )
        return np.asarray(below + (above - below) * (ranks % 1))

    def discloses(self, gate: Gate) -> bool:
        """Whether the mean would be that of a few patients, or count the few who stand apart."""
        if not self.size >= max(gate.min_cell, 2):
            return True
        counts = self.histogram
        return counts is not None and gate.small(self.size - counts.max())


class Measurements(ByVariable):
    def widths(self, study: Study) -> dict[str, int]:
        return {name: _MOMENTS + len(grid(v)) for name, v in numbers(study).items()}

    def sensitivity(self, study: Study) -> float:
        return math.sqrt((_MOMENTS + 1) * len(numbers(study)))

    def alone(self, rows: Rows) -> Floats | None:
        """The moments only, and only of numbers that neither few patients have nor few lack."""
        parts, gate = self.parts(rows), Gate.of(rows.study)
        sizes, withheld = np.bincount(self.stratum(rows), minlength=self.strata), []
        for part, variable in zip(parts, numbers(rows.study).values(), strict=True):
            few = any(sums[0] and NumberSums(variable, sums).discloses(gate) for sums in part)
            withheld.append(few or gate.small(*(sizes - part[:, 0])))
            part[:, _MOMENTS:] = 0
        return joined(list(zip(parts, withheld, strict=True)))

    def parts(self, rows: Rows) -> list[Floats]:
        table, strata, parts = baseline(rows, self.cohort), self.stratum(rows), []
        for name, variable in numbers(rows.study).items():
            column = table[name].to_numpy()
            seen, stratum = column[~np.isnan(column)], strata[~np.isnan(column)]
            unit = np.clip((seen - variable.range[0]) / np.ptp(variable.range), 0, 1)
            moments = [np.bincount(stratum, unit**k, self.strata) for k in range(_MOMENTS)]
            points = grid(variable)
            nearest = np.searchsorted((points[1:] + points[:-1]) / 2, seen)
            parts.append(np.column_stack([*moments, self.count(stratum, nearest, len(points))]))
        return parts
