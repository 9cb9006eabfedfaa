"""What may be shown of a life table: totals, Kaplan-Meier steps and numbers at risk.

Each is a count of patients up to some time, and so is Table 2's count at each horizon of the
outcome's column. A time is kept only if the counts between it and every other kept time obey the
cell rule. The risk groups use some of the times of all patients, so one group is not left over when
the other is subtracted.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.patients.strata import Group
from hepafed_shared.analyses.treatment.horizon_counts import HorizonCount, at_level, obstacle
from hepafed_shared.analyses.treatment.intervals import round_step
from hepafed_shared.analyses.treatment.life_table import LifeTable
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count, Gate, Measures
from hepafed_shared.stats.estimate import Absent


@dataclass(frozen=True)
class Curve:
    """One arm's cumulative incidence, rounded to no less than one patient."""

    times: Measures
    incidence: Measures
    """The estimate, then the ends of its 95% interval."""


@dataclass(frozen=True)
class Panel:
    """For the reference and the treated. None is withheld."""

    events: tuple[Count, Count] | None = None
    curves: tuple[Curve | None, Curve | None] = (None, None)
    at_risk: dict[float, tuple[Count | None, Count | None]] | None = None
    obstacle: Absent | None = None
    """Why the events are withheld, and with them every estimate that would give them back."""


def panels(
    table: LifeTable,
    marks: Floats,
    horizons: Sequence[HorizonCount],
    sized: tuple[bool, bool],
    host: int | None,
    gate: Gate,
) -> dict[Group, Panel]:
    """`sized` says whether the tables show the arms' sizes, overall and within the risk groups.
    They show the `host` arm's only together with the few patients of no known arm."""
    places = np.searchsorted(table.ends, marks)
    passed = np.stack([x.cumsum(-1)[..., places] for x in (table.events, table.lost)])
    steps = [list(range(len(marks)))] * 2
    quarters = (np.abs(marks - marks[-1] * s).argmin() for s in (1, 0.5, 0.25, 0.75) if len(marks))
    ticks = list(dict.fromkeys(map(int, quarters)))
    found: dict[Group, Panel] = {}
    why = None
    levels: dict[bool, list[Group]] = {False: ["all"], True: ["high_risk", "low_risk"]}
    for by_group, groups in levels.items():
        # Events and censored patients up to each mark, and in the end.
        upto, total = (at_level(x, by_group) for x in (passed, table.in_the_end))
        why = why or obstacle(table.in_the_end, horizons, by_group, gate)
        # Where the tables withhold the count at a horizon, no other count may stand in for it.
        shown, secret = (
            [at_level(m.counts, by_group) for m in horizons if m.events_shown[by_group] == told]
            for told in (True, False)
        )
        for arm in range(2):
            steps[arm] = [
                step
                for step in steps[arm]
                if all(_clear_of(upto[0, arm, :, step], own[0, arm], gate) for own in secret)
            ]
            few = gate.small(*total[0, arm])
            fixed = [own[0, arm] for own in (total, *shown)]
            steps[arm] = [] if few else _kept(upto[0, arm], steps[arm], fixed, gate)
        exact = not secret and all(horizon.censored_shown[by_group] for horizon in horizons)
        exact = exact and _obey(gate, total, [0 * total, *shown])
        ticks = _kept(upto, ticks, [*shown, total], gate) if exact else []
        for index, group in enumerate(groups):
            patients, survival = total.sum(axis=0)[:, index], table.arms(group).kaplan_meier()
            left = patients[:, None] - upto.sum(axis=0)[:, index]
            curves = [
                _curve(marks[own], survival[:, places[own], arm], patients[arm], gate)
                for arm, own in enumerate(steps)
            ]
            at_risk = {0.0: patients} | {float(marks[i]): left[:, i] for i in sorted(ticks)}
            found[group] = Panel(
                None if why else (round(total[0, 0, index]), round(total[0, 1, index])),
                (curves[0], curves[1]),
                {time: _told(n, host) for time, n in at_risk.items()} if sized[by_group] else None,
                why,
            )
    return found


def _obey(gate: Gate, counts: Floats, others: Iterable[Floats]) -> bool:
    return not any(gate.small(*np.abs(counts - other).ravel()) for other in others)


def _clear_of(events: Floats, at_horizon: Floats, gate: Gate) -> bool:
    """Whether a time is `min_cell` events before the horizon, or in every group as many after."""
    return bool(
        (at_horizon - events).sum() >= gate.min_cell or (events - at_horizon).min() >= gate.min_cell
    )


def _kept(upto: Floats, candidates: list[int], fixed: list[Floats], gate: Gate) -> list[int]:
    kept, counts = [], [0 * fixed[0], *fixed]
    for candidate in candidates:
        if _obey(gate, upto[..., candidate], counts):
            kept.append(candidate)
            counts.append(upto[..., candidate])
    return kept


def _curve(times: Floats, survival: Floats, patients: float, gate: Gate) -> Curve | None:
    if patients < gate.min_cell or len(np.unique(survival[0][survival[0] < 1])) < 2:
        return None
    grain = round_step(1 / patients)
    incidence = np.round((1 - survival[[0, 2, 1]]) / grain) * grain
    return Curve(np.r_[0, times], np.column_stack([np.zeros(3), incidence]))


def _told(counts: Floats, host: int | None) -> tuple[int | None, int | None]:
    return None if host == 0 else round(counts[0]), None if host == 1 else round(counts[1])
