"""Sets a few training patients aside, where a held-out site would withhold a count of an outcome.

A fitted model tells how many of its patients had the event: its risks add up to that count. With
the counts of all sites and of the internal cohort, that would leave the held-out sites' own (see
`held_out`). So no fit takes in a random part of the uncounted patients. It should have `min_cell`
events or more, and a guess at their number is then right about one time in `min_cell`.
"""

import math
from collections.abc import Iterator

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.held_out import subtractable, uncounted_share
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_RELEASE = "small counts"
_SHARES = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.14)
_FEWEST_PATIENTS = 4
"""That are expected among those set aside, in smallest cells."""


class HasSmallCounts(Statistic):
    """For each head, 1 if a few of the site's patients have the outcome, or lack it, or are not
    known to do either. The validation would show as much, by withholding them."""

    def size(self, study: Study) -> int:
        return len(study.predicted)

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(self.size(study))

    def tally(self, rows: Rows) -> Floats:
        gate, labels = Gate.of(rows.study), rows.of("external").labels
        counts = (labels[name].value_counts(dropna=False) for name in rows.study.predicted)
        return np.array([gate.small(*own) for own in counts], float)

    def alone(self, rows: Rows) -> Floats:
        return self.tally(rows)


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    purpose = "whether the site has too few patients with an outcome, or without it, to count them"
    times = len(roles.training_sets) * bool(uncounted_share(study))
    yield Release(_RELEASE, purpose, HasSmallCounts, (roles.held_out,), times)


def withheld(plan: Plan) -> Program[list[str]]:
    """The predicted outcomes whose withheld count a subtraction would give."""
    if _RELEASE not in plan.releases:
        return []
    flags = (yield from plan.ask(_RELEASE, HasSmallCounts())).values
    exposed = subtractable(plan.study)
    return [n for n, flag in zip(plan.study.predicted, flags, strict=True) if flag and n in exposed]


def share(study: Study, counted: Floats) -> float:
    """Of the training cohort. Each row holds the counted patients with such an outcome, and those
    without."""
    if not counted.size:
        return 0.0
    most = uncounted_share(study)
    fewest = min(counted.min(), counted.sum(1).min() / _FEWEST_PATIENTS)
    needed = study.privacy.min_cell * (1 - most) / fewest
    return next((own for own in _SHARES if own >= needed), most)
