"""Whether a group's events over the whole follow-up may be known.

A hazard ratio's interval gives them back, as its variance is close to 1/d₀ + 1/d₁. So the ratios
and the counts of events are published together or not at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.patients.census import Census
from hepafed_shared.analyses.patients.disclosure import Disclosure
from hepafed_shared.analyses.patients.strata import risk_outcome
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.columns import token
from hepafed_shared.study.schema import Study


def at_level(counts: Floats, by_group: bool) -> Floats:
    """From the axes kind, arm and risk group, with the groups kept apart or added up."""
    return counts if by_group else counts.sum(axis=2, keepdims=True)


@dataclass(frozen=True)
class HorizonCount:
    """A time up to which another table counts the same events: an outcome's horizon."""

    counts: Floats
    """Events and censored patients up to it, by arm and risk group."""
    events_shown: tuple[bool, bool]
    """By arm, and by arm within the risk groups. If not, they may still be shown by cohort."""
    censored_shown: tuple[bool, bool]
    trained_on: Floats | None = None
    """At least the training cohort's events by risk group. The validation gives the others'."""
    same_event: bool = True
    """False for another event of the column, such as death beside death or transplant."""
    nested: tuple[float, float] = (-np.inf, np.inf)
    """Between these times, one of the two sets of events holds the other."""

    @classmethod
    def of(
        cls, study: Study, census: Census, allowed: Disclosure, outcome: str, beside: str
    ) -> "HorizonCount":
        """The count of an outcome that shares its column with the compared one."""
        labels = census.of["eligible"][outcome][:2]
        by_arm, by_group = (own and own[outcome] for own in (allowed.by_arm, allowed.by_group))
        theirs, ours = (
            set(map(token, getattr(study.outcomes[name], "positive", ())))
            for name in (outcome, beside)
        )
        horizon = study.outcomes[outcome].horizon or np.inf
        first = -np.inf if theirs >= ours else horizon if theirs < ours else np.inf
        return cls(
            np.stack([labels[..., 2], labels[..., 0]]),
            (bool(by_arm and by_arm.informative), bool(by_group and by_group.informative)),
            (bool(by_arm and by_arm.missing_apart), bool(by_group and by_group.missing_apart)),
            census.trained_on(outcome)[:, 2] if outcome == risk_outcome(study) else None,
            theirs == ours,
            (first, horizon if theirs > ours else np.inf),
        )

    def nested_at(self, time: float) -> bool:
        return self.nested[0] <= time <= self.nested[1]

    def repeats(self, totals: Floats, by_group: bool) -> bool:
        gaps = at_level(totals - self.counts, by_group)
        return self.events_shown[by_group] and not gaps[0].any()

    def allows(self, totals: Floats, by_group: bool, gate: Gate) -> bool:
        gaps = at_level(totals - self.counts, by_group)
        events, censored = np.abs(gaps)
        censored = censored if self.censored_shown[by_group] else censored.sum(keepdims=True)
        if gate.small(*censored.ravel()):
            return False
        if self.events_shown[by_group]:
            return not gate.small(*events.ravel())
        # Where none lie in between, the totals would stand in for the counts that are withheld.
        if not by_group:
            return bool(abs(gaps[0].sum()) >= gate.min_cell)
        if self.events_shown[0] and not events.sum(axis=1).all():
            return False
        if self.trained_on is None:
            return True
        unvalidated = self.trained_on + gaps[0].sum(axis=0)
        return bool((unvalidated >= gate.min_cell)[totals[0].any(axis=0)].all())


def obstacle(
    totals: Floats, horizons: Sequence[HorizonCount], by_group: bool, gate: Gate
) -> Absent | None:
    """`totals` has the events and the censored patients, by arm and risk group.

    The two risk groups stand or fall together, as all patients less one of them is the other.
    """
    if any(horizon.repeats(totals, by_group) for horizon in horizons):
        return None
    if gate.small(*at_level(totals, by_group).ravel()):
        return Absent(gate.withheld.reason + " in one of the risk groups" * by_group)
    if all(horizon.allows(totals, by_group, gate) for horizon in horizons):
        return None
    return Absent(
        f"withheld: beside the counts at an outcome's horizon, its events could reveal fewer "
        f"than {gate.min_cell} patients"
    )
