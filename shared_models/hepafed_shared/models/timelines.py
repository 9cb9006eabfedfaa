"""Each head's follow-up in the training rows, as counts by span of time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.hazards import exposures
from hepafed_shared.models.regression.table import Cause
from hepafed_shared.protocol.outcomes import CENSORED, COMPETING, EVENT, FollowUp
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

_FINE = np.r_[
    2.0 ** np.arange(-10, -4, 0.5), np.arange(2, 32) / 32, 2.0 ** np.arange(0, 6.1, 0.0625)
]
_NOISED = np.array([1 / 8, 1 / 3, 2 / 3, 1])
"""Where cells of time end, in horizons."""
FEWEST_EVENTS = 10
"""Of an interval, and of a cause whose hazard depends on the inputs."""


def timed(study: Study) -> dict[str, float]:
    """The horizon of each head that has one."""
    return {name: own for name in study.predicted if (own := study.outcomes[name].horizon)}


def _cuts(study: Study, horizon: float) -> Floats:
    """Round times, none of which is any patient's own but by chance."""
    shares = _NOISED if study.private else _FINE
    rounded = np.array([float(f"{horizon * share:.2g}") for share in shares if share != 1])
    return np.unique(np.r_[rounded[abs(rounded / horizon - 1) > 0.01], horizon])


class FollowUpCounts(Statistic):
    """For each head with a horizon: patients by how their follow-up ended, and by when."""

    def size(self, study: Study) -> int:
        return sum(3 * (len(_cuts(study, horizon)) + 1) for horizon in timed(study).values())

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(len(timed(study)))

    def tally(self, rows: Rows) -> Floats:
        parts = []
        for name, horizon in timed(rows.study).items():
            seen, cuts = FollowUp.of(rows.of("counted"), name), _cuts(rows.study, horizon)
            time, status = seen.time[seen.known], seen.status[seen.known].astype(int)
            # A patient last seen on a cut has outlasted it, and an event on it has not.
            cell = np.where(
                status, np.searchsorted(cuts, time), np.searchsorted(cuts, time, "right")
            )
            parts.append(
                np.bincount(status * (len(cuts) + 1) + cell, minlength=3 * (len(cuts) + 1))
            )
        return np.concatenate(parts, dtype=float)


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    sets = roles.training_sets
    purpose = "how many training patients had an event, or were last seen, in each span of time"
    yield Release(
        "follow-up", purpose, FollowUpCounts, sets, len(sets) * bool(timed(study)), share=3
    )


@dataclass(frozen=True)
class Timeline:
    """One head's pooled follow-up. It is confidential."""

    horizon: float
    cuts: Floats
    counts: Floats
    """A row for each status, and a column for each cell of time."""
    noise: float

    @property
    def censored(self) -> float:
        """The share of patients who are censored before the horizon. Noise alone makes it none."""
        cells = self.cuts <= self.horizon
        early = self.counts[CENSORED, :-1][cells].sum()
        return early / max(self.counts.sum(), 1) if early > self.noise * cells.sum() ** 0.5 else 0.0

    def causes(self, study: Study, name: str) -> list[int]:
        competes = study.outcomes[name].competes and self.counts[COMPETING].sum() > 2 * self.noise
        return [EVENT, COMPETING] if competes else [EVENT]

    def baseline(
        self, gate: Gate, status: int, until: float | None, intervals: int
    ) -> tuple[Cause, Floats, Floats]:
        """Intervals of enough events, and in each the log of the crude rate and the events.

        One ends at the horizon, or early events would be spread over the quiet time after it. If
        too few come later to have an interval of their own, the follow-up ends there.
        """
        later = int(np.searchsorted(self.cuts, self.horizon)) + 1
        if self.counts[status, later:].sum() < gate.min_cell:
            until = until or self.horizon
        cells = int(np.searchsorted(self.cuts, until or np.inf)) + 1
        counts, ends = np.maximum(self.counts, 0), np.r_[self.cuts, 2 * self.cuts[-1]]
        events = counts[status, :cells]
        fewest = max(gate.min_cell, FEWEST_EVENTS, 3 * self.noise, events.sum() / intervals)
        merge = Gate(math.ceil(fewest)).merge
        starts = merge(events)
        if cells > later and events[:later].sum() >= gate.min_cell:
            starts = np.r_[merge(events[:later]), later + merge(events[later:])]
        # One cell has all of an interval's events: one of several, or the one that holds time 0.
        tied = np.add.reduceat(events > 0, starts) == 1
        tied[1:] &= np.diff([*starts, cells])[1:] > 1
        cause = Cause(
            status=status,
            cuts=ends[starts[1:] - 1],
            until=until,
            tied=() if self.noise else tuple(np.flatnonzero(tied).tolist()),
        )
        left = np.minimum((np.r_[0, ends[:-1]] + ends) / 2, until or np.inf)
        at_risk = counts.sum(axis=0) @ exposures(cause.cuts, 0, left)
        events = np.add.reduceat(events, starts)
        # Every small count becomes the same one, or the published rate would tell them apart.
        events = np.maximum(events * (events >= gate.min_cell), max(self.noise, gate.min_cell / 2))
        return cause, np.log(events / np.maximum(at_risk, events * left[0])), events


def timelines(plan: Plan, sites: Sites) -> Program[dict[str, Timeline]]:
    if not (horizons := timed(plan.study)):
        return {}
    total = yield from plan.ask("follow-up", FollowUpCounts(), sites)
    found, values = {}, total.values
    for name, horizon in horizons.items():
        cuts = _cuts(plan.study, horizon)
        own, values = np.split(values, [3 * (len(cuts) + 1)])
        found[name] = Timeline(horizon, cuts, own.reshape(3, -1), total.noise)
    return found
