"""Cox regression on complete rows, with risk sets that span all sites.

Each step of Newton's method is one exchange. A site sums exp(x·β) [1, x][1, x]ᵀ over the patients
who leave in each interval, apart for events and the censored. All models of a group go together.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hepafed_shared.analyses.treatment import ratios
from hepafed_shared.analyses.treatment.balance import Spread
from hepafed_shared.analyses.treatment.efron import Ties
from hepafed_shared.analyses.treatment.intervals import Intervals
from hepafed_shared.analyses.treatment.newton import Search
from hepafed_shared.analyses.treatment.population import (
    Population,
    Scaling,
    covariates,
    follow_up,
    terms_of,
)
from hepafed_shared.analyses.treatment.ratios import LogRatio, Result
from hepafed_shared.arrays import Array, Floats, Frozen
from hepafed_shared.disclosure import cells
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study

_ROOM = fixed_point.SITE_LIMIT * fixed_point.exact_step(math.inf)
_CHUNK = 8192


class Trial(Frozen):
    """A model's columns of `covariates`, and the coefficients to try."""

    columns: tuple[int, ...]
    point: Array

    @property
    def products(self) -> int:
        return (len(self.columns) + 1) * (len(self.columns) + 2) // 2


class RiskSets(Statistic):
    """For each trial, the sums and then a 1 if they overflow. Only for studies without DP."""

    outcome: str
    population: Population
    scaling: Scaling
    intervals: Intervals
    trials: tuple[Trial, ...]

    def size(self, study: Study) -> int:
        self.scaling.check(study)
        known = range(len(self.scaling.centre))
        columns = [column for trial in self.trials for column in trial.columns]
        if not 0 < len(self.trials) <= len(known) or len(columns) >= 2 * len(known):
            raise ValueError("more models than the study calls for")
        if set(columns) - set(known) or any(
            t.point.shape != (len(t.columns),) for t in self.trials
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
        sums = [np.zeros((size, trial.products)) for trial in self.trials]
        for start in range(0, len(cell), _CHUNK):
            at = cell[start : start + _CHUNK]
            placed = csr_array((np.ones(len(at)), at, np.arange(len(at) + 1)), (len(at), size)).T
            for trial, total in zip(self.trials, sums, strict=True):
                x = table[start : start + _CHUNK, list(trial.columns)]
                full = np.column_stack([np.ones(len(x)), x])
                i, j = np.triu_indices(full.shape[1])
                with np.errstate(all="ignore"):
                    total += placed @ (np.exp(x @ trial.point)[:, None] * full[:, i] * full[:, j])
        return np.concatenate(
            [
                np.append(s, 0) if (abs(s) < _ROOM).all() else np.eye(1, s.size + 1, s.size)[0]
                for s in sums
            ]
        )

    def read(self, values: Floats) -> list[Floats | None]:
        """For each trial, the censored patients' matrices and the events', by interval."""
        tables: list[Floats | None] = []
        parts = np.split(values, np.cumsum(self._widths())[:-1])
        for trial, part in zip(self.trials, parts, strict=True):
            side = len(trial.columns) + 1
            table, (i, j) = np.zeros((len(self.intervals), 2, side, side)), np.triu_indices(side)
            table[..., i, j] = table[..., j, i] = part[:-1].reshape(len(table), 2, -1)
            tables.append(None if part[-1] else table.swapaxes(0, 1))
        return tables

    def _widths(self) -> list[int]:
        return [2 * len(self.intervals) * trial.products + 1 for trial in self.trials]


@dataclass(frozen=True)
class Regression:
    """Log hazard ratios for each of `terms_of(study)`, a number's for one of its own units."""

    univariate: list[Result]
    multivariate: list[Result]
    treatment: Result
    """In the multivariate model."""

    @classmethod
    def absent(cls, reason: str, terms: int) -> "Regression":
        return cls([reason] * terms, [reason] * terms, reason)


def regress(
    plan: Plan, outcome: str, population: Population, intervals: Intervals, spread: Spread
) -> Program[Regression]:
    terms, scaling, min_cell = terms_of(plan.study), spread.scaling, plan.study.privacy.min_cell
    # The treatment comes last, so it is the one given up if the covariates determine it.
    full = tuple(range(len(terms) + 1))
    variables = dict.fromkeys(term.variable for term in terms)
    singles = [tuple(i for i, t in enumerate(terms) if t.variable == name) for name in variables]
    searches = {columns: Search(len(columns)) for columns in (full, *singles)}
    ties: dict[tuple[int, ...], Ties] = {}
    while active := [columns for columns, search in searches.items() if not search.results]:
        trials = tuple(Trial(columns=own, point=searches[own].point.copy()) for own in active)
        query = RiskSets(
            outcome=outcome,
            population=population,
            scaling=scaling,
            intervals=intervals,
            trials=trials,
        )
        total = yield from plan.ask("risk sets", query)
        for trial, table in zip(trials, query.read(total.values), strict=True):
            found = None
            if table is not None:
                if trial.columns not in ties:  # At zero, every patient counts as one.
                    counts, sums = table[1, :, 0, 0], table[1, :, 0, 1:].sum(axis=0)
                    ties[trial.columns] = Ties(counts, counts, sums)
                found = ties[trial.columns].likelihood(trial.point, *table)
            searches[trial.columns].update(found)
    if full not in ties:
        return Regression.absent(ratios.UNSETTLED, len(terms))

    events = ties[full].counts.sum()
    with_level = np.rint(ties[full].covariates * scaling.scale + events * scaling.centre)

    def published(column: int, result: Result) -> Result:
        term = terms[column]
        own = [i for i, other in enumerate(terms) if other.variable == term.variable]
        if term.level and cells.small(min_cell, with_level[column], events - with_level[own].sum()):
            return cells.reason(min_cell)
        return in_units(column, result, term.width)

    def in_units(column: int, result: Result, width: float = 1.0) -> Result:
        scale = float(scaling.scale[column]) * width
        return result.scaled(1 / scale) if isinstance(result, LogRatio) else result

    *adjusted, treatment = searches[full].results
    arms = (events - with_level[-1], with_level[-1])
    return Regression(
        [
            published(*pair)
            for own in singles
            for pair in zip(own, searches[own].results, strict=True)
        ],
        [published(*pair) for pair in enumerate(adjusted)],
        ratios.obstacle(min_cell, spread.patients, arms) or in_units(-1, treatment),
    )
