"""Events and censored patients by interval, arm and risk group."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hepafed_shared.analyses.patients.strata import Group, Stratified
from hepafed_shared.analyses.treatment.intervals import Intervals
from hepafed_shared.analyses.treatment.population import follow_up
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.survival import TwoArms
from hepafed_shared.study.schema import Study

RISKS: dict[Group, slice] = {"all": slice(0, 2), "high_risk": slice(0, 1), "low_risk": slice(1, 2)}


@dataclass(frozen=True)
class LifeTable:
    """Confidential. Each array has the axes arm, risk group and interval."""

    ends: Floats
    events: Floats
    censored: Floats
    """By the last interval at risk."""
    lost: Floats
    """Censored before each interval's end; a last cell holds those followed beyond all."""

    def arms(self, group: Group) -> TwoArms:
        return TwoArms(*(x[:, RISKS[group]].sum(axis=1).T for x in (self.events, self.censored)))

    @property
    def in_the_end(self) -> Floats:
        """Events and censored patients, by arm and risk group."""
        return np.stack([self.events.sum(-1), self.lost.sum(-1)])

    def totals(self, group: Group) -> tuple[Floats, Floats]:
        """Each arm's patients, and each arm's events."""
        events, lost = self.in_the_end[..., RISKS[group]].sum(axis=-1)
        return events + lost, events


class LifeCounts(Stratified):
    cohort: Literal["eligible"] = "eligible"
    outcome: str
    intervals: Intervals

    def size(self, study: Study) -> int:
        return self.strata * 3 * (len(self.intervals) + 1)

    def sensitivity(self, study: Study) -> float:
        return 2**0.5

    def tally(self, rows: Rows) -> Floats:
        time, event = follow_up(rows, self.outcome)
        stratum, cells = self.stratum(rows), len(self.intervals) + 1
        last = self.intervals.last(time, event)
        outlasted = np.searchsorted(np.sort(self.intervals.ends), time, "right")
        parts = ((last, event), (last, ~event), (outlasted, ~event))
        return np.array([self.count(stratum[who], at[who], cells) for at, who in parts]).ravel()

    def read(self, values: Floats) -> LifeTable:
        events, censored, lost = values.reshape(3, *self.shape, -1)[:, :2]
        return LifeTable(self.intervals.ends, events[..., 1:], censored[..., 1:], lost)
