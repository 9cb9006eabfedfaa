"""Cox regression on complete rows, with risk sets that span all sites.

Each step of Newton's method is one exchange. A site sums exp(x·β) [1, x][1, x]ᵀ over the patients
who leave in each interval, apart for events and the censored. All models of a group go together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hepafed_shared.analyses.treatment.balance import Spread
from hepafed_shared.analyses.treatment.intervals import Intervals
from hepafed_shared.analyses.treatment.population import (
    Population,
    Scaling,
    covariates,
    follow_up,
    incomparable,
    terms_of,
)
from hepafed_shared.arrays import Array, Floats, Frozen
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.newton import (
    UNSETTLED,
    Newton,
)
from hepafed_shared.stats.survival import Ties
from hepafed_shared.study.schema import Study

_ROOM = fixed_point.SITE_LIMIT * fixed_point.exact_step(math.inf)
_CHUNK = 8192


class Candidate(Frozen):
    """A model's columns of `covariates`, and the coefficients to try."""

    columns: tuple[int, ...]
    point: Array

    @property
    def products(self) -> int:
        return (len(self.columns) + 1) * (len(self.columns) + 2) // 2


class RiskSets(Statistic):
    """For each candidate, the sums and then a 1 if they overflow. Only for studies without DP."""

    outcome: str
    population: Population
    scaling: Scaling
    intervals: Intervals
    candidates: tuple[Candidate, ...]

    def size(self, study: Study) -> int:
        self.scaling.check(study)
        known = range(len(self.scaling.centre))
        columns = [column for candidate in self.candidates for column in candidate.columns]
        if not 0 < len(self.candidates) <= len(known) or len(columns) >= 2 * len(known):
            raise ValueError("more models than the study calls for")
        if set(columns) - set(known) or any(
            t.point.shape != (len(t.columns),) for t in self.candidates
        ):
            raise ValueError("a model does not fit the study's covariates")
        return sum(self._widths())

    def sensitivity(self, study: Study) -> float:
        return math.inf

    def tally(self, rows: Rows) -> Floats:
        time, event = follow_up(rows, self.outcome)
        last = self.intervals.last(time, event)
        kept = self.population.mask(rows) & (last > 0)
        table, cell = self.scaling.apply(covariates(rows)[kept]), (2 * (last - 1) + event)[kept]
        size = 2 * len(self.intervals)
        sums = [np.zeros((size, candidate.products)) for candidate in self.candidates]
        for start in range(0, len(cell), _CHUNK):
            at = cell[start : start + _CHUNK]
            placed = csr_array((np.ones(len(at)), at, np.arange(len(at) + 1)), (len(at), size)).T
            for candidate, total in zip(self.candidates, sums, strict=True):
                x = table[start : start + _CHUNK, list(candidate.columns)]
                full = np.column_stack([np.ones(len(x)), x])
                i, j = np.triu_indices(full.shape[1])
                with np.errstate(all="ignore"):
                    total += placed @ (
                        np.exp(x @ candidate.point)[:, None] * full[:, i] * full[:, j]
                    )
        fits = [(abs(total) < _ROOM).all() for total in sums]
        parts = zip(fits, sums, strict=True)
        return np.concatenate([np.append(np.where(ok, total, 0), not ok) for ok, total in parts])

    def read(self, values: Floats) -> list[Floats | None]:
        """For each candidate, the censored patients' matrices and the events', by interval."""
        tables: list[Floats | None] = []
        parts = np.split(values, np.cumsum(self._widths())[:-1])
        for candidate, part in zip(self.candidates, parts, strict=True):
            side = len(candidate.columns) + 1
            table, (i, j) = np.zeros((len(self.intervals), 2, side, side)), np.triu_indices(side)
            table[..., i, j] = table[..., j, i] = part[:-1].reshape(len(table), 2, -1)
            tables.append(None if part[-1] else table.swapaxes(0, 1))
        return tables

    def _widths(self) -> list[int]:
        return [2 * len(self.intervals) * candidate.products + 1 for candidate in self.candidates]


@dataclass(frozen=True)
class Regression:
    """Log hazard ratios for each of `terms_of(study)`, a number's for one of its own units."""

    univariate: list[Estimate | Absent]
    multivariate: list[Estimate | Absent]
    treatment: Estimate | Absent
    """In the multivariate model."""

    @classmethod
    def absent(cls, reason: Absent, terms: int) -> "Regression":
        return cls([reason] * terms, [reason] * terms, reason)


def regress(
    plan: Plan, outcome: str, population: Population, intervals: Intervals, spread: Spread
) -> Program[Regression]:
    terms, scaling, gate = terms_of(plan.study), spread.scaling, Gate.of(plan.study)
    # The treatment comes last, so it is the one given up if the covariates determine it.
    full = tuple(range(len(terms) + 1))
    variables = dict.fromkeys(term.variable for term in terms)
    singles = [tuple(i for i, t in enumerate(terms) if t.variable == name) for name in variables]
    solvers = {columns: Newton(np.zeros(len(columns))) for columns in (full, *singles)}
    ties: dict[tuple[int, ...], Ties] = {}
    while active := [columns for columns, newton in solvers.items() if not newton.fit]:
        candidates = tuple(Candidate(columns=own, point=solvers[own].point) for own in active)
        query = RiskSets(
            outcome=outcome,
            population=population,
            scaling=scaling,
            intervals=intervals,
            candidates=candidates,
        )
        total = yield from plan.ask("risk sets", query)
        for candidate, table in zip(candidates, query.read(total.values), strict=True):
            found = None
            if table is not None:
                if candidate.columns not in ties:  # At zero, every patient counts as one.
                    counts, sums = table[1, :, 0, 0], table[1, :, 0, 1:].sum(axis=0)
                    ties[candidate.columns] = Ties(counts, counts, sums)
                found = ties[candidate.columns].likelihood(candidate.point, *table)
            solvers[candidate.columns].update(found)
    if full not in ties:
        return Regression.absent(UNSETTLED, len(terms))

    events = ties[full].counts.sum()
    with_level = np.rint(ties[full].covariates * scaling.scale + events * scaling.centre)

    def published(columns: tuple[int, ...]) -> Iterator[Estimate | Absent]:
        fit = solvers[columns].fit
        assert fit
        for position, column in enumerate(columns):
            found, scale = fit.estimate(position), float(scaling.scale[column])
            if column == len(terms):
                arms = np.array([events - with_level[-1], with_level[-1]])
                found = incomparable(gate, spread.patients, arms) or found
            else:
                own = list(next(own for own in singles if column in own))
                scale *= terms[column].width
                rest = events - with_level[own].sum()
                if terms[column].level and gate.small(with_level[column], rest):
                    found = gate.withheld
            yield found.scaled(1 / scale) if isinstance(found, Estimate) else found

    *adjusted, treatment = published(full)
    return Regression([found for own in singles for found in published(own)], adjusted, treatment)
