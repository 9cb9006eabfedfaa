"""How each arm's patients leave the follow-up, by risk group and cell of time. It is all counts."""

from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.patients.strata import Group, high_risk
from hepafed_shared.analyses.timeline import Timeline, cells
from hepafed_shared.analyses.treatment.population import incomparable
from hepafed_shared.arrays import Array, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.outcomes import CENSORED, COMPETING, EVENT, FollowUp
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats import survival
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.newton import CONSTANT
from hepafed_shared.stats.survival import LifeTable
from hepafed_shared.study.schema import Study

RISKS: dict[Group, slice] = {"all": slice(0, 2), "high_risk": slice(0, 1), "low_risk": slice(1, 2)}


class LifeCounts(Statistic):
    """A patient whose follow-up is unknown is censored in the first cell, before it begins."""

    outcome: str
    until: float
    cuts: Array
    model: RiskModel | None

    def size(self, study: Study) -> int:
        return 3 * 2 * 2 * cells(self.cuts)

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        patients = rows.of("eligible")
        seen, known = FollowUp.of(patients, self.outcome).until(self.until), patients.treated >= 0
        low = ~high_risk(rows, self.model, "eligible") if self.model else np.zeros(len(patients))
        cell = np.searchsorted(self.cuts, seen.time) * seen.known
        places = np.nan_to_num([seen.status, patients.treated, low, cell])[:, known].astype(int)
        flat = np.ravel_multi_index(tuple(places), (3, 2, 2, cells(self.cuts)))
        return np.bincount(flat, minlength=self.size(rows.study)).astype(float)


@dataclass(frozen=True)
class Leavers:
    """Confidential."""

    timeline: Timeline
    counts: Floats
    """By status, arm, risk group and cell."""

    def arms(self, group: Group) -> LifeTable:
        """With a column for the reference, and one for the treated."""
        own = self.counts[:, :, RISKS[group]].sum(axis=2).swapaxes(1, 2)
        return LifeTable(own[EVENT], own[CENSORED], own[COMPETING])

    def place(self, times: Floats) -> Ints:
        """The cell of those who leave exactly at each of these marks."""
        return np.searchsorted(self.timeline.cuts, times)

    @property
    def left(self) -> Floats:
        """With the event and without it, by arm and risk group, up to the end of each cell."""
        return np.stack(
            [self.counts[EVENT], self.counts[CENSORED] + self.counts[COMPETING]]
        ).cumsum(-1)

    @property
    def in_the_end(self) -> Floats:
        return self.left[..., -1]

    @property
    def followed(self) -> float:
        """The first mark that nobody was followed beyond, or else the last."""
        left, marks = self.left.sum(axis=(0, 1, 2)), self.timeline.marks
        return float(min(marks[left[self.place(marks)] == left[-1]], default=marks[-1]))

    def totals(self, group: Group) -> tuple[Floats, Floats]:
        """Each arm's patients, and each arm's events."""
        events, others = self.in_the_end[..., RISKS[group]].sum(axis=-1)
        return events + others, events

    def hazard_ratio(self, gate: Gate, group: Group) -> tuple[Estimate | Absent, float | None]:
        """The crude one, with the P value for its being the same at all times."""
        if fault := incomparable(gate, *self.totals(group)):
            return fault, None
        found, p = survival.hazard_ratio(self.arms(group))
        return Absent.because("no event had both arms at risk") if found == CONSTANT else found, p
