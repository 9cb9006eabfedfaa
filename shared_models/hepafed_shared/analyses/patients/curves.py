"""The risk over time in a study without a model: exact values at round times.

Each value is a count of events in disguise. So a time is drawn only if the events between it and
every other drawn time, and every horizon of the outcome's column, obey the cell rule. Numbers at
risk obey it for the censored and for the competing events as well.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses import horizons
from hepafed_shared.analyses.patients.baseline import Table
from hepafed_shared.analyses.patients.risks import life_table, marks_up_to
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count, Gate, Label, Measure, Measures
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.stats.survival import LifeTable, risk_interval


@dataclass(frozen=True)
class Curve:
    title: Label
    times: Measures
    risks: Measures
    """The estimates, then the two ends of their 95% intervals."""
    at_risk: dict[Measure, Count | Absent]


def curves(tables: Iterable[Table]) -> dict[str, list[Curve]]:
    """For each outcome, from the first of the tables that gives it any.

    Two sets of curves of one column could be subtracted, so only its longest outcome has them.
    """
    found: dict[str, list[Curve]] = {}
    for table in tables:
        study, ends = table.sums.study, table.sums.followed.ends
        told: dict[tuple[int, float], list[float]] = {}
        for name in sorted(ends, key=lambda name: -(ends[name] or 0)):
            taken = found.keys() & set(horizons.sharing_a_column(study, name))
            if ends[name] and not taken and (2,) in table.outcomes[name].levels:
                each = (_curve(table, name, column, told) for column in range(len(table.columns)))
                found |= {name: drawn} if (drawn := [own for own in each if own]) else {}
    return found


def _curve(
    table: Table, name: str, column: int, told: dict[tuple[int, float], list[float]]
) -> Curve | None:
    """`told` has other outcomes' numbers at risk, which may be nearly the same patients."""
    sums, place = table.sums, table.places[column]
    gate, cuts = Gate.of(sums.study), sums.followed.cuts[name]
    life, marks = life_table(sums.followed.tables.rows(name)[place]), marks_up_to(cuts[-1])
    labels = [sums.outcomes.rows(own)[place] for own in horizons.sharing_a_column(sums.study, name)]
    at = np.searchsorted(cuts, marks)
    events, seen = life.events.cumsum(), [0.0, *(own[2] for own in labels)]
    drawn: list[int] = []
    for index in at[::-1]:
        if life.at_risk[index] >= gate.min_cell and not gate.small(*abs(events[index] - seen)):
            drawn.insert(0, index)
            seen.append(events[index])
    if len(drawn) < 2:
        return None
    risk, variance = (own[drawn] for own in life.incidence())
    risks = np.pad([risk, *risk_interval(risk, variance)], [(0, 0), (1, 0)])
    at_risk = _at_risk(gate, life, dict(zip([0.0, *marks], [0, *at], strict=True)), seen, labels)
    for time, count in at_risk.items():
        others = told.setdefault((column, time), [])
        if isinstance(count, int) and gate.small(*(abs(count - other) for other in others)):
            at_risk[time] = gate.withheld
        elif isinstance(count, int):
            others.append(count)
    return Curve(table.columns[column].title, np.r_[0, cuts[drawn]], risks, at_risk)


def _at_risk(
    gate: Gate, life: LifeTable, at: dict[float, int], events: list[float], labels: list[Floats]
) -> dict[Measure, Count | Absent]:
    """At each time's interval. `events` and `labels` are the counts that are published already."""
    kinds = np.array([life.events, life.censored, life.competing])
    before = np.pad(kinds.cumsum(axis=1), [(0, 0), (1, 0)])
    unknown = labels[0].sum() - life.at_risk[0]
    seen = [[*events], [0.0, *(own[0] - unknown for own in labels)], [0.0]]
    found: dict[Measure, Count | Absent] = dict.fromkeys(map(float, at), gate.withheld)
    for time, index in at.items():
        gaps = (
            abs(count - own)
            for count, known in zip(before[:, index], seen, strict=True)
            for own in known
        )
        if not gate.small(unknown, life.at_risk[index], *gaps):
            found[time] = round(life.at_risk[index])
            seen = [[*known, count] for known, count in zip(seen, before[:, index], strict=True)]
    return found
