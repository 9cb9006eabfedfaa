"""The cells of time in which patients are counted.

A first histogram finds how long events go on, and a second is fine enough to tell them apart. The
life tables then use only the cut points beside an event, so that the order of events and censoring
is kept and little else is learnt of the censored.
"""

import math
from dataclasses import dataclass

import numpy as np

from hepafed_shared.arrays import Array, Floats
from hepafed_shared.protocol.outcomes import CENSORED, EVENT, FollowUp
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study

QUERIES = 2
_MOST_MARKS = 25
_CUTS_A_MARK = 100
_EARLY = 0.5 ** np.arange(0, 10, 1 / 24)
"""Events often crowd at the start, so the first mark's stretch is cut in proportion too."""
_MOST_CUTS = 3000


def cells(cuts: Floats) -> int:
    """One up to each cut point, which it includes, and one beyond them all."""
    if cuts.ndim != 1 or not 0 < len(cuts) <= _MOST_CUTS or not (np.diff(cuts) > 0).all():
        raise ValueError("the cut points must ascend, and not be too many")
    return len(cuts) + 1


class EventTimes(Statistic):
    """The eligible patients' events in each cell. With `competing`, those of either kind."""

    outcome: str
    until: float | None
    cuts: Array
    competing: bool = False

    def size(self, study: Study) -> int:
        return cells(self.cuts)

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        seen = FollowUp.of(rows.of("eligible"), self.outcome).until(self.until or np.inf)
        counted = seen.status > CENSORED if self.competing else seen.status == EVENT
        cell = np.searchsorted(self.cuts, seen.time[counted])
        return np.bincount(cell, minlength=cells(self.cuts)).astype(float)


@dataclass(frozen=True)
class Timeline:
    marks: Floats
    """Round times from 0, for curves. Each has a cell for those who leave exactly then."""
    cuts: Floats


def round_step(least: float) -> float:
    """The smallest 1, 2 or 5 times a power of ten that is at least this."""
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * k for k in (1, 2, 5, 10) if unit * k >= least * (1 - 1e-9))


def choose(plan: Plan, release: str, outcome: str, until: float | None) -> Program[Timeline]:
    end = until or 2.0**40
    horizon = min(plan.study.outcomes[outcome].horizon or end, end)
    # The time axis ends at the horizon if no event is later, else at a declared time after all.
    spans = np.unique([horizon, *(end / 2.0 ** np.arange(12 if until else 56))])
    rough = yield from plan.ask(release, EventTimes(outcome=outcome, until=until, cuts=spans))
    span = spans[min(np.flatnonzero(rough.values).max(initial=0), len(spans) - 1)]
    span = horizon if horizon / 4 <= span <= horizon else span
    step = round_step(span / _MOST_MARKS)

    def up_to_the_span(times: Floats) -> Floats:
        return np.unique(np.minimum([float(f"{time:.12g}") for time in times], span))

    marks = up_to_the_span(np.r_[step * np.arange(_MOST_MARKS + 1), horizon])
    exact = np.add.outer(np.r_[marks, horizon], [0, -1e-9 * step]).ravel()
    even = step / _CUTS_A_MARK * np.arange(_MOST_MARKS * _CUTS_A_MARK)
    cuts = np.union1d(up_to_the_span(np.r_[even, step * _EARLY]), exact)
    query = EventTimes(outcome=outcome, until=until, cuts=cuts, competing=True)
    held = (yield from plan.ask(release, query)).values > 0
    return Timeline(marks, np.union1d(cuts[held[:-1] | held[1:]], exact))
