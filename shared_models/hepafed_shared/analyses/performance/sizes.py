"""Each group is counted before anything of it is described."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hepafed_shared.analyses.performance.asking import Asking
from hepafed_shared.analyses.performance.views import (
    THRESHOLD,
    Evaluated,
    Evaluation,
    Group,
    View,
    groups_of,
)
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.program import Program
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.schema import Study


class GroupSizes(Evaluation):
    """For each outcome: each group's patients, events and known non-events, whether the site left
    it out, and by how many patients it differs from each group. Then each model's confusion
    matrix, and whether the site left that out."""

    detailed: bool

    def size(self, study: Study) -> int:
        groups = len(_groups(study, self.detailed))
        return len(study.predicted) * (groups * (4 + groups) + 5 * len(study.kinds))

    def of(self, site: Evaluated) -> Sequence[Floats]:
        found, groups = [], _groups(site.study, self.detailed)
        for name, outcome in site.outcomes.items():
            members = np.array([site.group(name, group) for group in groups], float)
            sizes, labels = members.sum(1), outcome.exits.labels
            apart = sizes[:, None] + sizes - 2 * members @ members.T
            apart *= not site.alone or apart >= site.gate.min_cell
            left_out = [site.withholds(name, group) for group in groups]
            classes = [members @ (labels == label) for label in (1, 0)]
            found.append(np.column_stack([sizes, *classes, left_out, apart]))
            for kind in site.study.kinds:
                own = site.scored(View(kind, name))
                high = own.places >= THRESHOLD
                cells = [(side & (own.labels == y)).sum() for y in (1, 0) for side in (~high, high)]
                hidden = site.alone and site.gate.small(*cells)
                found.append(np.array([0, 0, 0, 0, 1] if hidden else [*cells, 0]))
        return found


@dataclass(frozen=True)
class Sized:
    """One outcome's counts in one cohort. They are confidential."""

    counts: dict[Group, Floats]
    """Patients, events and known non-events."""
    left_out: dict[Group, int]
    """By how many sites."""
    obstacles: dict[Group, Absent]
    twins: dict[Group, Group]
    """A group that differs from an earlier one by a few patients. Totals of one score over both
    would describe those few."""
    inexact: set[Group]
    """Those that are not known to have the very same patients as their twin."""
    confusion: dict[str, Floats | None]
    """Rows of those with and without the outcome, and columns of low and high risk."""

    def stand_in(self, view: View) -> View:
        """A model's view, moved to its group's twin if it has one."""
        return replace(view, among=self.twins.get(view.among, view.among))


def sizes(asking: Asking, detailed: bool) -> Program[dict[str, Sized]]:
    study, groups = asking.study, _groups(asking.study, detailed)
    total = yield from asking.ask("group sizes", GroupSizes, detailed=detailed)
    found = {}
    for outcome, words in zip(
        study.predicted, total.reshape(len(study.predicted), -1), strict=True
    ):
        table, matrices = np.split(words, [len(groups) * (4 + len(groups))])
        rows = dict(zip(groups, table.reshape(len(groups), -1), strict=True))
        obstacles = {
            group: why
            for group, row in rows.items()
            if (why := _obstacle(asking.gate, row, rows[None]))
        }
        twins: dict[Group, Group] = {}
        inexact: set[Group] = set()
        for index, (group, row) in enumerate(rows.items()):
            for other, apart in zip(groups[:index], row[4:], strict=False):
                if apart < asking.gate.min_cell and other not in twins and other not in obstacles:
                    twins[group] = other
                    # Sites that answer alone give 0 for any small count.
                    if apart or (asking.alone and (other is not None or row[0] != rows[None][0])):
                        inexact.add(group)
                    break
        found[outcome] = Sized(
            {group: row[:3] for group, row in rows.items()},
            {group: round(row[3]) for group, row in rows.items()},
            obstacles,
            twins,
            inexact,
            {
                kind: None if own[4] else own[:4].reshape(2, 2)
                for kind, own in zip(study.kinds, matrices.reshape(-1, 5), strict=True)
            },
        )
    return found


def _groups(study: Study, detailed: bool) -> list[Group]:
    return groups_of(study) if detailed else [None]


def _obstacle(gate: Gate, own: Floats, whole: Floats) -> Absent | None:
    (events, others, left_out), fewer = own[1:4], min(own[1:3])
    if gate.small(events, others) or left_out > whole[3] or (left_out and not fewer):
        return gate.withheld
    if not events + others:
        return Absent.because("there is no such patient with a known outcome")
    if not fewer:
        return Absent.because(f"{'every' if events else 'no'} patient had the outcome")
    if fewer < 2:
        return Absent.because("it needs two patients with the outcome and two without")
    return None
