"""Each number's distribution among the eligible patients, for its scale and a spline's knots."""

from collections.abc import Iterable

import numpy as np

from hepafed_shared.analyses.regression.sample import jittered, values_of, variables_of
from hepafed_shared.arrays import Array, Floats
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Query, RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.quantiles import Histogram, between, first_points
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

QUERIES = 2
_MOST_CUTS = 2047
_KNOTS = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}
"""Harrell's: the share of patients outside each outer knot. The others lie evenly between."""


class ValueCounts(Query):
    """For each number, the patients in each bin. The counts are a little jittered."""

    cuts: dict[str, Array]

    def size(self, study: Study) -> int:
        if self.cuts.keys() - variables_of(study).keys() or any(
            own.ndim != 1 or len(own) > _MOST_CUTS for own in self.cuts.values()
        ):
            raise ValueError("the cut points do not fit the study")
        return sum(len(own) + 1 for own in self.cuts.values())

    def sensitivity(self, study: Study) -> float:
        return np.inf

    def answer(self, rows: Rows, source: RandomSource) -> Floats:
        parts = []
        for name, cuts in self.cuts.items():
            own = values_of(rows)[name]
            bins = np.searchsorted(np.sort(cuts), own[~np.isnan(own)])
            parts.append(np.bincount(bins, jittered(source.random, len(bins), 0.2), len(cuts) + 1))
        return np.concatenate(parts, dtype=float)


def measure(plan: Plan, release: str, names: Iterable[str]) -> Program[dict[str, Histogram]]:
    """Of the numbers among `names`."""
    known = {name: variables_of(plan.study).get(name) for name in names}
    points = {n: first_points(*own.range) for n, own in known.items() if isinstance(own, Number)}
    found: dict[str, Histogram] = {}
    for _ in range(QUERIES if points else 0):
        query = ValueCounts(cuts={name: between(own) for name, own in points.items()})
        total = (yield from plan.ask(release, query)).values
        parts = np.split(np.rint(total), np.cumsum([len(own) for own in points.values()])[:-1])
        found = {n: Histogram(points[n], own) for n, own in zip(points, parts, strict=True)}
        points = {name: own.finer_points() for name, own in found.items()}
    return found


def knots_of(histogram: Histogram, count: int, min_cell: int) -> tuple[float, ...]:
    """Empty where the number has too few values for a curve. No knot is near an extreme."""
    patients = histogram.counts.sum()
    if patients < count * min_cell:
        return ()
    outside = max(_KNOTS[count], min_cell / patients)
    quantiles = histogram.quantiles(np.linspace(outside, 1 - outside, count))
    nearest = np.unique(histogram.points[np.searchsorted(between(histogram.points), quantiles)])
    return tuple(map(float, nearest)) if len(nearest) > 2 else ()
