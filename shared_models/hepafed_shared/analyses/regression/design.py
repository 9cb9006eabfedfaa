"""A regression's columns: levels, numbers, splines and the products of two covariates.

Sites work with columns of about unit scale that are zero for the usual patient, so that the sums
keep their precision. `Design.to_own_units` takes the coefficients back to the study's terms.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Self

import numpy as np
from pydantic import model_validator

from hepafed_shared.arrays import Array, Bools, Floats, Frozen, Ints
from hepafed_shared.stats.quantiles import Histogram, between

Values = Mapping[str, Floats]
"""Each variable's column, with NaN for missing."""


def cubic_spline(values: Floats, knots: Sequence[float]) -> Floats:
    """The values, and then Harrell's restricted cubic terms: one for each knot but the last two."""
    if not knots:
        return values[:, None]
    cubes = np.maximum(values[:, None] - np.array(knots), 0) ** 3 / (knots[-1] - knots[0]) ** 2
    weights = (knots[-1] - np.array(knots[:-2])) / (knots[-1] - knots[-2])
    curved = cubes[:, :-2] - cubes[:, -2:-1] * weights + cubes[:, -1:] * (weights - 1)
    return np.column_stack([values, curved])


class Factor(Frozen):
    """A category."""

    variable: str
    codes: tuple[int, ...]
    """For each level. Merged levels share one, and the commonest is 0, which has no column."""
    leads: tuple[int, ...]
    """For each code, the level that names it."""
    reference: int = 0
    """The code that the published coefficients are against."""
    fill: float | None = None
    """Stands in for a missing value, where only a few patients lack it."""

    @property
    def width(self) -> int:
        return max(self.codes)

    @property
    def cells(self) -> int:
        return self.width + 1

    @property
    def compared(self) -> list[int]:
        """The codes that have a published coefficient, in the order of their levels."""
        return [code for code in dict.fromkeys(self.codes) if code != self.reference]

    def cell(self, values: Floats) -> Ints:
        # Clipped, since an error for a value beyond the codes would tell that someone has one.
        return np.take(self.codes, np.nan_to_num(values).astype(int), mode="clip")

    def columns(self, values: Floats, own_units: bool) -> Floats:
        codes = self.compared if own_units else range(1, self.cells)
        return np.where(np.isnan(values)[:, None], np.nan, self.cell(values)[:, None] == codes)

    def made_up(self, random: np.random.Generator, size: int) -> Floats:
        return random.choice(np.array(self.leads, float), size)


class Numeric(Frozen):
    """A number."""

    variable: str
    knots: tuple[float, ...] = ()
    centre: float
    mixing: Array
    """Makes a spline's terms, less those at the centre, uncorrelated and of unit scale."""
    usual: tuple[float, float] | None = None
    """Where most patients have one value, as for a dose of zero, the ends of its bin."""
    fill: float | None = None

    @model_validator(mode="after")
    def _mixing_fits(self) -> Self:
        """A further axis would run along the patients, and fail unless it were their number."""
        if self.mixing.shape != (self.width, self.width):
            raise ValueError("the mixing does not fit the knots")
        return self

    @classmethod
    def of(cls, variable: str, histogram: Histogram, knots: Sequence[float] = ()) -> Self:
        points, shares = histogram.points, histogram.counts / max(histogram.counts.sum(), 1)
        ends, top = np.r_[points[0] - 1, between(points), points[-1]], shares.argmax()
        usual = (float(ends[top]), float(ends[top + 1])) if shares[top] >= 0.45 else None
        centre = float(points[top] if usual else shares @ points)
        terms = cubic_spline(points, knots) - cubic_spline(np.array([centre]), knots)
        spread = (terms.T * shares) @ terms
        # The floor is for a constant, and for a spline with more terms than the number has values.
        floor = (
            1e-6 * spread[0, 0]
            + 1e-4 * np.diff(np.unique(points), append=points[-1] + 1).min() ** 2
        )
        root = np.linalg.cholesky(spread + floor * np.eye(len(spread)))
        mixing = np.linalg.inv(root).T
        return cls(variable=variable, knots=tuple(knots), centre=centre, mixing=mixing, usual=usual)

    @property
    def width(self) -> int:
        return max(1, len(self.knots) - 1)

    @property
    def cells(self) -> int:
        return 2

    @property
    def scale(self) -> float:
        return 1 / float(self.mixing[0, 0])

    def cell(self, values: Floats) -> Ints:
        low, high = self.usual or (np.inf, np.inf)
        return ((values <= low) | (values > high)).astype(int)

    def columns(self, values: Floats, own_units: bool) -> Floats:
        terms, centre = (cubic_spline(v, self.knots) for v in (values, np.array([self.centre])))
        return terms if own_units else ((terms - centre)[:, :, None] * self.mixing).sum(axis=1)

    @property
    def tails(self) -> list[tuple[float, float]]:
        """The stretches outside which some combination of a spline's terms and 1 is zero."""
        ends = list(enumerate([-np.inf, *self.knots, np.inf]))
        return [
            (low, high)
            for (i, low), (j, high) in combinations(ends, 2)
            if (finite := np.isfinite([low, high]).sum()) and j - i >= 2 + finite
        ]

    def made_up(self, random: np.random.Generator, size: int) -> Floats:
        marks = [*self.knots, self.centre - self.scale, self.centre + self.scale]
        return random.uniform(min(marks), max(marks), size)


Covariate = Factor | Numeric


@dataclass(frozen=True)
class Block:
    """The columns of one covariate, or of one interaction, in which a spline enters as a line.

    It divides the patients into cells. Those of cell 0 are zero in all of its columns, those of
    the last lack a value, and each column rests on the patients of one cell in between.
    """

    parts: tuple[Covariate, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(part.variable for part in self.parts)

    @property
    def width(self) -> int:
        return self.parts[0].width if len(self.parts) == 1 else self.cells - 2

    @property
    def cells(self) -> int:
        return 2 + math.prod(part.cells - 1 for part in self.parts)

    @property
    def cell_of_column(self) -> Ints:
        return np.minimum(1 + np.arange(self.width), self.cells - 2)

    @property
    def indicators(self) -> bool:
        return all(isinstance(part, Factor) for part in self.parts)

    def cell(self, values: Values) -> Ints:
        own = [_filled(part, values) for part in self.parts]
        cells = np.array([part.cell(column) for part, column in zip(self.parts, own, strict=True)])
        shape = [part.cells - 1 for part in self.parts]
        joint = cells.all(axis=0) * (1 + np.ravel_multi_index(tuple(cells - 1), shape, "clip"))
        return np.where(np.isnan(own).any(axis=0), self.cells - 1, joint)

    def columns(self, values: Values, own_units: bool) -> Floats:
        own = [part.columns(_filled(part, values), own_units) for part in self.parts]
        if len(own) == 1:
            return own[0]
        first, second = (x[:, : part.cells - 1].T for x, part in zip(own, self.parts, strict=True))
        return np.column_stack([a * b for a, b in product(first, second)])


def _filled(covariate: Covariate, values: Values) -> Floats:
    own = values[covariate.variable]
    return own if covariate.fill is None else np.nan_to_num(own, nan=covariate.fill)


class Design(Frozen):
    """It has no column for an intercept."""

    covariates: tuple[Covariate, ...]
    interactions: tuple[tuple[str, str], ...] = ()

    @cached_property
    def blocks(self) -> list[Block]:
        named = {own.variable: own for own in self.covariates}
        pairs = [(named[first], named[second]) for first, second in self.interactions]
        return [*(Block((own,)) for own in self.covariates), *map(Block, pairs)]

    @cached_property
    def owners(self) -> Ints:
        """Each column's block."""
        return np.repeat(np.arange(len(self.blocks)), [block.width for block in self.blocks])

    @cached_property
    def tails(self) -> list[tuple[str, float, float]]:
        numbers = (own for own in self.covariates if isinstance(own, Numeric))
        return [(own.variable, *ends) for own in numbers for ends in own.tails]

    def in_tails(self, values: Values) -> Bools:
        """A column for each of `tails`."""
        found = [(low < values[name]) & (values[name] < high) for name, low, high in self.tails]
        return np.reshape(found, (len(found), len(next(iter(values.values()))))).T.astype(bool)

    def only(self, variables: Sequence[str]) -> "Design":
        kept = tuple(own for own in self.covariates if own.variable in variables)
        pairs = tuple(pair for pair in self.interactions if set(pair) <= set(variables))
        return Design(covariates=kept, interactions=pairs)

    def columns(self, values: Values, own_units: bool = False) -> Floats:
        none = np.zeros((len(next(iter(values.values()))), 0))
        return np.hstack([none, *(block.columns(values, own_units) for block in self.blocks)])

    def to_own_units(self) -> Floats:
        """The matrix that turns an intercept and the sites' coefficients into the published ones.

        Both sets of columns span one space, so made-up patients are enough to find it.
        """
        random, size = np.random.default_rng(0), 100 * (1 + len(self.owners))
        values = {own.variable: own.made_up(random, size) for own in self.covariates}
        values = values or {"": np.zeros(size)}
        own, scaled = (np.c_[np.ones(size), self.columns(values, flag)] for flag in (True, False))
        lengths = np.linalg.norm(own, axis=0)
        found = np.linalg.lstsq(own / lengths, scaled, rcond=None)[0]
        return np.asarray(np.where(np.abs(found) > 1e-6, found, 0) / lengths[:, None])
