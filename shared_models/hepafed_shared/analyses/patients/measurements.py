"""Each number's quartiles, mean and standard deviation.

Three passes count the patients at the nearest of some round values: over the declared range, then
where the patients lie, then around each column's quartiles. Sums of the number and of its square
go with the last pass. Each step is asked only of columns that the one before found large enough.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from hepafed_shared.analyses.patients.census import Asked, Census, ask, releases_of
from hepafed_shared.analyses.patients.levels import recorded
from hepafed_shared.analyses.patients.sizes import blocked, exposed, in_blocks
from hepafed_shared.analyses.patients.strata import ByVariable
from hepafed_shared.arrays import Array, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.quantiles import Histogram, between, first_points
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.columns import Number, Range
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

QUARTILES = np.array([0.25, 0.5, 0.75])
_MOST_CUTS = 20_000


def numbers(study: Study) -> dict[str, Number]:
    return {name: v for name, v in characteristics(study).items() if isinstance(v, Number)}


class Histograms(ByVariable):
    """The patients between each number's cuts."""

    cuts: dict[str, Array]

    def only(self, names: tuple[str, ...]) -> Self:
        return self.model_copy(update={"names": names, "cuts": {n: self.cuts[n] for n in names}})

    def sensitivity(self, study: Study) -> float:
        return math.inf if in_blocks(study, self.cohort) else math.sqrt(len(self.names))

    def width(self, study: Study, name: str) -> int:
        if self.cuts[name].ndim != 1 or len(self.cuts[name]) > _MOST_CUTS:
            raise ValueError("too many cut points")
        return len(self.cuts[name]) + 1

    def cells(self, rows: Rows, name: str, stratum: Ints) -> Floats:
        values = recorded(rows, self.cohort, name)
        seen = ~np.isnan(values)
        own = seen & blocked(rows, self.cohort)
        values[own] = Gate.of(rows.study).in_blocks(values[own])
        bins = np.searchsorted(np.sort(self.cuts[name]), values[seen])
        return self.count(stratum[seen], bins, self.width(rows.study, name))


class PowerSums(ByVariable):
    """The patients, the sum and the sum of squares of each number within its span, and the
    patients who lie outside it."""

    spans: dict[str, Range]

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(4 * len(self.names))

    def width(self, study: Study, name: str) -> int:
        return 4

    def cells(self, rows: Rows, name: str, stratum: Ints) -> Floats:
        values, (low, high) = recorded(rows, self.cohort, name), self.spans[name]
        seen = ~np.isnan(values)
        unit = (values[seen] - low) / (high - low)
        terms = [*(unit.clip(0, 1) ** k for k in range(3)), np.abs(unit - 0.5) > 0.5 + 1e-9]
        return np.column_stack([np.bincount(stratum[seen], own, self.strata) for own in terms])

    def cells_alone(self, rows: Rows, name: str, stratum: Ints) -> Floats | None:
        cells = self.cells(rows, name, stratum)
        return None if Gate.of(rows.study).small(*cells[:, 0]) or cells[:, -1].any() else cells


@dataclass(frozen=True)
class Measured:
    """Confidential."""

    points: dict[str, Floats]
    histograms: Census
    spans: dict[str, Range]
    sums: Census

    def moments(self, name: str, sums: Floats, counts: Floats) -> tuple[float, float, float]:
        """One column's mean, standard deviation and size, from its sums and its histogram."""
        (size, total, squares, _), (low, high) = sums, self.spans[name]
        spread = max(squares - total**2 / size, 0) / (size - 1)
        # Of a constant, only the rounding of the sums is left.
        constant = spread * size < 1e-7 and not counts.max() < size
        return low + (high - low) * total / size, (high - low) * spread**0.5 * (not constant), size


def nearly_constant(gate: Gate, counts: Floats) -> bool:
    """Whether a mean would give away the few patients who differ from all the others."""
    return gate.small(counts.sum(), counts.sum() - counts.max())


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    any_number = bool(numbers(study))
    what = "each number's histogram"
    yield from releases_of(study, roles, Histograms, "histograms", what, 3 * any_number)
    what = "each number's sum and sum of squares"
    yield from releases_of(study, roles, PowerSums, "measurements", what, int(any_number))


def measure(plan: Plan, levels: Census) -> Program[Measured]:
    study, gate, strata = plan.study, Gate.of(plan.study), levels.strata
    declared = {name: variable.range for name, variable in numbers(study).items()}
    sized = {name: levels.describable(name, lambda own: gate.small(own[1])) for name in declared}
    # All sites less the training sites would be the histogram of the one or two held-out sites.
    mixed = {name for name, own in sized.items() if exposed(study) and "eligible" in own}
    asked = {name: own - {"internal"} if name in mixed else own for name, own in sized.items()}

    def counted(points: dict[str, Floats]) -> Program[Census]:
        cuts = {name: between(own) for name, own in points.items()}
        query = Histograms(cohort="training", names=tuple(cuts), cuts=cuts)
        return ask(plan, strata, "histograms", query, asked)

    points = {name: first_points(*ends) for name, ends in declared.items()}
    first = yield from counted(points)
    points = {name: _where_patients_lie(own, _rows(first, name)) for name, own in points.items()}
    second = yield from counted(points)
    spans = {n: _span(study, own, _rows(second, n), declared[n]) for n, own in points.items()}
    summed: Asked = {
        name: own & _with_internal(second, name).describable(name, partial(nearly_constant, gate))
        for name, own in sized.items()
    }
    points = {name: _around_quartiles(own, _rows(second, name)) for name, own in points.items()}
    query = PowerSums(cohort="training", names=tuple(spans), spans=spans)
    third, sums = yield from both(counted(points), ask(plan, strata, "measurements", query, summed))
    return Measured(points, third, spans, sums)


def _rows(census: Census, name: str) -> Floats:
    """The histograms that were asked and hold someone."""
    rows = census.rows(name)
    return np.asarray(rows[rows.sum(axis=1) > 0])


def _with_internal(census: Census, name: str) -> Census:
    """With the internal cohort's histogram by subtraction, which is good enough to size it."""
    training, internal, external, _ = census.parts(name)
    if np.isnan(internal).any():
        internal = census.total("modelled", name) - training - external
    return Census({**census.of, "internal": {name: internal[None, None]}}, census.strata)


def _where_patients_lie(points: Floats, rows: Floats) -> Floats:
    shares = (rows / rows.sum(axis=1, keepdims=True)).max(axis=0, initial=0)
    return Histogram(points, shares).finer_points()


def _around_quartiles(points: Floats, rows: Floats) -> Floats:
    """And around each point that holds many patients, who may yet differ."""
    focus = np.zeros(len(points), bool)
    for counts in rows:
        ranks = (counts.sum() - 1) * QUARTILES
        focus[np.searchsorted(counts.cumsum(), [np.floor(ranks), np.ceil(ranks)], "right")] = True
        focus |= counts > max(1, counts.sum() / 50)
    finer = Histogram(points, focus.astype(float)).finer_points()
    return np.union1d(finer, points[rows.any(axis=0)])


def _span(study: Study, points: Floats, rows: Floats, declared: Range) -> Range:
    """Ends that hold every patient. A range far wider than the data would cost the sums digits."""
    held = np.flatnonzero(rows.any(axis=0))
    if not len(held):
        return declared
    low, high = points[max(held[0] - 1, 0)], points[min(held[-1] + 1, len(points) - 1)]
    # Blocks do not show how far their patients reach.
    room = 30 * (high - low) * (0 < len(study.validation.held_out) < FEWEST_SITES)
    return float(max(declared[0], low - room)), float(min(declared[1], high + room))
