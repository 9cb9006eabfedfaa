"""What may be shown of a life table: totals, points of the curves and numbers at risk.

Each is a count of patients up to some time, and so is the baseline table's count at each horizon of
the outcome's column. A time is kept only if the counts between it and every other kept time obey
the cell rule. The risk groups use some of the times of all patients, so one group is not left over
when the other is subtracted. What is kept is exact.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hepafed_shared.analyses.patients.strata import Group
from hepafed_shared.analyses.timeline import round_step
from hepafed_shared.analyses.treatment.horizon_counts import HorizonCount, at_level, obstacle
from hepafed_shared.analyses.treatment.life_table import Leavers
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count, Gate, Measures
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.stats.survival import risk_interval


@dataclass(frozen=True)
class Curve:
    """One arm's cumulative incidence at round times, with the ends of its 95% interval."""

    times: Measures
    risks: Measures
    low: Measures
    high: Measures


@dataclass(frozen=True)
class Panel:
    """For the reference and the treated. None is withheld."""

    events: tuple[Count, Count] | None = None
    curves: tuple[Curve | None, Curve | None] = (None, None)
    at_risk: dict[float, tuple[Count | None, Count | None]] = field(default_factory=dict)
    """The patients who are still followed at each time, with those who leave exactly then."""
    obstacle: Absent | None = None
    """Why the events are withheld, and with them every estimate that would give them back."""


def panels(
    table: Leavers,
    drawn: bool,
    horizons: Sequence[HorizonCount],
    sized: Sequence[bool],
    host: int | None,
    gate: Gate,
) -> dict[Group, Panel]:
    """`sized` says whether the tables show the arms' sizes: overall, and within the risk groups if
    the study has any. They show the `host` arm's only together with the few of no known arm."""
    marks = table.timeline.marks[: None if drawn else 1]
    levels = [_Level(table, marks, horizons, bool(at), gate) for at in range(len(sized))]
    ticks = [levels[0].ticks(_round_times(marks), sized[0])]
    ticks += [own.ticks([[tick] for tick in ticks[0]], sized[1]) for own in levels[1:]]
    steps, why = [], None
    for arm in range(2):
        # The times that suit the risk groups come first, since all patients have more to spare.
        every = list(range(len(marks)))
        overall = levels[0].steps(arm, levels[-1].steps(arm, every, ticks[-1]) + every, ticks[0])
        steps.append([overall, levels[-1].steps(arm, overall, ticks[-1])])
    found: dict[Group, Panel] = {}
    for at, level in enumerate(levels):
        why = why or obstacle(table.in_the_end, horizons, level.by_group, gate)
        for index, group in enumerate(level.groups):
            left = (level.total[..., None] - level.before).sum(axis=0)[:, index]
            risk, variance = (own[table.place(marks)] for own in table.arms(group).incidence())
            values = np.array([risk, *risk_interval(risk, variance)])
            first, second = (
                _curve(marks, values[..., arm], left[arm], sorted(steps[arm][at]), gate)
                for arm in range(2)
            )
            if level.by_group and not (first and second):
                first = second = None  # One arm alone compares nothing.
            found[group] = Panel(
                None if why else (round(level.total[0, 0, index]), round(level.total[0, 1, index])),
                (first, second),
                {float(marks[tick]): _told(left[:, tick], host) for tick in sorted(ticks[at])},
                why,
            )
    return found


class _Level:
    """All patients, or the two risk groups. Counts are by kind (with the event, and without), arm
    and risk group."""

    def __init__(
        self,
        table: Leavers,
        marks: Floats,
        horizons: Sequence[HorizonCount],
        by_group: bool,
        gate: Gate,
    ) -> None:
        self.marks, self.horizons, self.by_group, self.gate = marks, horizons, by_group, gate
        self.groups: list[Group] = ["high_risk", "low_risk"] if by_group else ["all"]
        places = table.place(marks)
        parts = table.left[..., places], table.left[..., places - 1], table.in_the_end
        self.upto, self.before, self.total = (at_level(own, by_group) for own in parts)

    def ticks(self, wishes: list[list[int]], sized: bool) -> list[int]:
        """The marks that have numbers at risk."""
        same = [own for own in self.horizons if own.same_event]
        shown = [at_level(own.counts, self.by_group) for own in same]
        told = all(
            own.events_shown[self.by_group] and own.censored_shown[self.by_group] for own in same
        )
        if sized and told and _obey(self.gate, self.total, [0 * self.total, *shown]):
            allowed = [
                [mark for mark in own if self._clear(self.before, slice(None), mark)]
                for own in wishes
            ]
            return _kept(self.before, allowed, [*shown, self.total], self.gate)
        # The arms' sizes are at risk at the start, unless someone's follow-up is unknown.
        return [0] if sized and not self.before[..., 0].any() else []

    def steps(self, arm: int, candidates: list[int], ticks: list[int]) -> list[int]:
        """The marks at which an arm's curve is given."""
        if self.gate.small(*self.total[0, arm]):
            return []
        fixed = [self.total[0, arm], *(self.before[0, arm, :, tick] for tick in ticks)]
        wishes = [[mark] for mark in candidates if self._clear(self.upto, arm, mark)]
        return _kept(self.upto[0, arm], wishes, fixed, self.gate)

    def _clear(self, counts: Floats, arm: int | slice, mark: int) -> bool:
        """Whether the events by a mark may stand beside those by every horizon."""
        for own in self.horizons:
            gaps = counts[0, arm, :, mark] - at_level(own.counts, self.by_group)[0, arm]
            shown = own.events_shown[self.by_group]
            if own.same_event and not shown:
                # No other count may stand in for one that the tables withhold. So the mark is
                # `min_cell` events before the horizon, or in every group as many after it.
                if max(-gaps.sum(), gaps.min()) < self.gate.min_cell:
                    return False
            elif (
                (shown or not self.by_group)
                and own.nested_at(self.marks[mark])
                and self.gate.small(*np.abs(gaps).ravel())
            ):
                return False
        return True


def _round_times(marks: Floats) -> list[list[int]]:
    """The start, the end and the quarters between, each with its neighbours to fall back on."""
    places = (int(np.abs(marks - marks[-1] * share).argmin()) for share in (1, 0.5, 0.25, 0.75))
    near = ([own for own in (at, at - 1, at + 1, at - 2) if 0 < own < len(marks)] for at in places)
    return [[0], *near]


def _obey(gate: Gate, counts: Floats, others: Iterable[Floats]) -> bool:
    return not any(gate.small(*np.abs(counts - other).ravel()) for other in others)


def _kept(counts: Floats, wishes: list[list[int]], fixed: list[Floats], gate: Gate) -> list[int]:
    """Of each list of marks, the first whose counts may stand beside all that are shown so far."""
    kept, shown = list[int](), [0 * fixed[0], *fixed]
    for marks in wishes:
        mark = next((own for own in marks if _obey(gate, counts[..., own], shown)), None)
        if mark is not None and mark not in kept:
            kept.append(mark)
            shown.append(counts[..., mark])
    return kept


def _curve(
    marks: Floats, values: Floats, at_risk: Floats, steps: list[int], gate: Gate
) -> Curve | None:
    """It ends while `min_cell` patients are at risk. More digits would tell the censoring."""
    steps = [step for step in steps if at_risk[step] >= gate.min_cell]
    if len({*values[0, steps]} - {0}) < 2:
        return None
    grain = min(round_step(1 / at_risk[0]), 0.01)
    return Curve(marks[steps], *(np.round(values[:, steps] / grain) * grain).round(8))


def _told(counts: Floats, host: int | None) -> tuple[int | None, int | None]:
    return None if host == 0 else round(counts[0]), None if host == 1 else round(counts[1])
