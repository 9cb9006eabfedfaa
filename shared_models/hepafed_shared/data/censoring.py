"""How many patients are followed to each outcome's horizon, over all of the sites read."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hepafed_shared.data.hints import FEWEST_VALUES
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.outcomes import CENSORED, FollowUp
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.clinical.eligibility import ELIGIBLE, first_failed
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Censoring:
    """Of the eligible patients, for one outcome."""

    outcome: str
    horizon: float
    patients: int
    """Those who are at risk, with a known time and status."""
    censored: int
    """Before the horizon."""
    reached: int
    """Still followed at the horizon, with no event of any kind."""
    untimed: int
    """Without an event, but with no time."""
    longest: float

    def __str__(self) -> str:
        return (
            f"{self.outcome}: {self.censored:,} of {self.patients:,} patients "
            f"({self.censored / max(self.patients, 1):.0%}) are censored before the horizon of "
            f"{self.horizon:g}, and {self.reached:,} are followed to it without an event."
        ) + (f" Another {self.untimed:,} have no time, and are left out." if self.untimed else "")

    @property
    def refusal(self) -> str | None:
        """The few who reach the horizon would have to stand for all who were censored."""
        spared = self.censored + self.reached + self.untimed
        if spared < FEWEST_VALUES or self.reached >= max(spared / 50, min(10, spared / 10)):
            return None
        cause = f"the longest follow-up is {self.longest:.5g}. Choose an earlier horizon, or check "
        cause += "that it has the unit of the times."
        if self.untimed > self.censored:
            cause = f"{self.untimed:,} have no time. Add the column that holds the end of their "
            cause += 'follow-up, as in time = ["event_day", "last_seen"].'
        return (
            f"outcomes.{self.outcome}: almost no one reaches the horizon of {self.horizon:g}, so "
            f"the risk by then cannot be estimated. Of {spared:,} patients without an event, "
            f"{self.reached:,} are followed that long: {cause}"
        )


def censoring(study: Study, sites: Iterable[Patients]) -> list[Censoring]:
    """For each outcome with a horizon."""
    horizons = {name: one.horizon for name, one in study.outcomes.items() if one.horizon}
    if not horizons or not (sites := list(sites)):
        return []
    everyone = Patients.pooled(sites)
    eligible = everyone.take(first_failed(study, everyone.values) == ELIGIBLE)
    return [_at_horizon(eligible, name, horizon) for name, horizon in horizons.items()]


def require_reached(study: Study, sites: Iterable[Patients]) -> None:
    if refusals := [one.refusal for one in censoring(study, sites) if one.refusal]:
        raise HepafedError("\n".join(refusals))


def _at_horizon(patients: Patients, outcome: str, horizon: float) -> Censoring:
    whole = FollowUp.of(patients, outcome)
    early = whole.censored_before(horizon)
    return Censoring(
        outcome,
        horizon,
        patients=int(whole.known.sum()),
        censored=int(early.sum()),
        reached=int(((whole.until(horizon).status == CENSORED) & ~early).sum()),
        untimed=int(((patients.events[outcome] == CENSORED) & ~whole.known).sum()),
        longest=float(np.max(whole.time, where=whole.known, initial=0)),
    )
