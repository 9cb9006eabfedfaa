"""Time intervals that each hold at least `min_cell` events over all sites.

They are chosen from the events' times alone, before anything is counted by arm or covariate.
Events in one interval are tied. A censored patient is at risk in the intervals whose median
event they outlast.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hepafed_shared.analyses.patients.strata import Group, high_risk
from hepafed_shared.analyses.treatment.population import (
    Population,
    comparison_of,
    follow_up,
    horizon_of,
)
from hepafed_shared.arrays import Array, Bools, Floats, Frozen, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study

MOST_MARKS = 25
"""Round times at which a curve may step."""
_CELLS_A_MARK = 50
_ENOUGH_INTERVALS = 200


class Intervals(Frozen):
    ends: Array
    medians: Array

    def __len__(self) -> int:
        if self.ends.shape != self.medians.shape or self.ends.shape != (self.ends.size,):
            raise ValueError("the intervals are malformed")
        if not 0 < self.ends.size <= _ENOUGH_INTERVALS + MOST_MARKS:
            raise ValueError("too many intervals, or none")
        return self.ends.size

    def last(self, time: Floats, event: Bools) -> Ints:
        """The last interval in which each patient is at risk, from 1. 0 is none."""
        of_events = 1 + np.searchsorted(np.sort(self.ends)[:-1], time)
        return np.where(event, of_events, np.searchsorted(np.sort(self.medians), time, "right"))

    @classmethod
    def holding(cls, cuts: Floats, events: Floats, min_cell: int, within: Ints) -> Self:
        """From a fine histogram. No interval crosses the start of a run of `within`."""
        fewest = max(min_cell, math.ceil(events.sum() / _ENOUGH_INTERVALS))
        runs = zip(within, np.split(events, within[1:]), strict=True)
        starts = np.concatenate([start + _from_the_end(run, fewest) for start, run in runs])
        stops, reached = np.r_[starts[1:], len(events)] - 1, events.cumsum()
        halfway = reached[stops] - np.add.reduceat(events, starts) / 2
        return cls(ends=cuts[stops], medians=cuts[np.searchsorted(reached, halfway)])


def _from_the_end(events: Floats, fewest: int) -> Ints:
    """Where intervals start. The events left over join the first, whose risk set is the largest:
    ties cost least there, and most in the last, where the few who remain are being censored."""
    held = np.flatnonzero(events)
    if not len(held):
        return np.array([0])
    later = Gate(fewest).merge(events[held][::-1])[:0:-1]
    return np.concatenate([[0], held[len(held) - later - 1] + 1])


class EventTimes(Statistic):
    """Events up to each cut: of complete rows at high risk, then at low risk, then of the rest."""

    outcome: str
    cuts: Array
    model: RiskModel | None = None

    def size(self, study: Study) -> int:
        if self.cuts.ndim != 1 or not 0 < len(self.cuts) <= MOST_MARKS * _CELLS_A_MARK:
            raise ValueError("too many cut points, or none")
        return len(self.cuts) * (3 if self.model else 1)

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        time, event = follow_up(rows, self.outcome)
        cell = np.searchsorted(np.sort(self.cuts)[:-1], time)
        if self.model:
            low = ~high_risk(rows, self.model, "eligible")
            cell += len(self.cuts) * np.where(Population().mask(rows), low, 2)
        counted = event & ~np.isnan(rows.of("eligible").treated)
        return np.bincount(cell[counted], minlength=self.size(rows.study)).astype(float)


@dataclass(frozen=True)
class Timeline:
    marks: Floats
    """Round times with `min_cell` events between them. Each ends one of `intervals`."""
    intervals: Intervals
    of_complete_rows: dict[Group, Intervals]
    complete_events: dict[Group, float]


def round_step(least: float) -> float:
    """The smallest 1, 2 or 5 times a power of ten that is at least this."""
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * k for k in (1, 2, 5, 10) if unit * k >= least * (1 - 1e-9))


def choose(plan: Plan, model: RiskModel, outcome: str) -> Program[Timeline]:
    study, min_cell = plan.study, plan.study.privacy.min_cell
    end, horizon = comparison_of(study).follow_up, horizon_of(study, outcome)
    # The time axis ends at the horizon if no event is later, else at a declared time after all.
    spans = np.unique([horizon, *(end / 2.0 ** np.arange(12))])
    rough = yield from plan.ask("event times", EventTimes(outcome=outcome, cuts=spans))
    span = spans[np.flatnonzero(rough.values).max(initial=0)]
    span = horizon if horizon / 4 <= span <= horizon else span
    cell = round_step(span / MOST_MARKS) / _CELLS_A_MARK
    cuts = np.minimum(np.round(cell * np.arange(1, math.ceil(span / cell - 1e-9) + 1), 12), span)
    cuts[-1] = span
    fine = yield from plan.ask("event times", EventTimes(outcome=outcome, cuts=cuts, model=model))

    high, low, rest = fine.values.reshape(3, -1)
    by_mark = np.add.reduceat(high + low + rest, np.arange(0, len(cuts), _CELLS_A_MARK))
    starts = Gate.of(study).merge(by_mark) * _CELLS_A_MARK
    complete: dict[Group, Floats] = {"all": high + low, "high_risk": high, "low_risk": low}
    return Timeline(
        np.r_[cuts[starts[1:] - 1], span],
        Intervals.holding(cuts, high + low + rest, min_cell, starts),
        {g: Intervals.holding(cuts, own, min_cell, np.array([0])) for g, own in complete.items()},
        {group: float(own.sum()) for group, own in complete.items()},
    )
