"""What a patient's follow-up means at a horizon, for flat tables and dated records alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.protocol.patients import Patients

CENSORED, EVENT, COMPETING = 0, 1, 2


@dataclass(frozen=True, repr=False)  # A repr would put patient values into errors and logs.
class FollowUp:
    """Each patient's follow-up for one outcome. With a horizon of 365:

    | time | status    | `until(365)`   | `labels(365)` |
    |------|-----------|----------------|---------------|
    | 100  | EVENT     | 100, EVENT     | 1             |
    | 100  | COMPETING | 100, COMPETING | 0             |
    | 100  | CENSORED  | 100, CENSORED  | NaN           |
    | 365  | CENSORED  | 365, CENSORED  | 0             |
    | 500  | any       | 365, CENSORED  | 0             |
    """

    time: Floats
    """Of the event, of the competing event, or of the last contact."""
    status: Floats
    """Both are NaN for a patient who is not at risk, or for whom either is unknown."""

    @classmethod
    def of(cls, patients: Patients, outcome: str) -> Self:
        """An outcome without a time is unknown for everyone here. Use `Patients.labels` for it."""
        return cls.recorded(patients.times[outcome].to_numpy(), patients.events[outcome].to_numpy())

    @classmethod
    def recorded(cls, time: Floats, status: Floats) -> Self:
        unknown = np.isnan(time) | np.isnan(status)
        return cls(np.where(unknown, np.nan, time), np.where(unknown, np.nan, status))

    @property
    def known(self) -> Bools:
        known: Bools = ~np.isnan(self.time)
        return known

    def until(self, horizon: float) -> Self:
        """As if follow-up had stopped at the horizon. An event on that very day counts."""
        status = np.where(self.time > horizon, CENSORED, self.status)
        return type(self)(np.minimum(self.time, horizon), status)

    def censored_before(self, horizon: float) -> Bools:
        early: Bools = (self.status == CENSORED) & (self.time < horizon)
        return early

    def labels(self, horizon: float) -> Floats:
        """1 for the event by the horizon, 0 where it is known not to have come, else NaN.

        To drop the NaNs would keep early events and lose early survivors, which inflates a risk.
        """
        settled = self.known & ~self.censored_before(horizon)
        return np.where(settled, self.until(horizon).status == EVENT, np.nan)

    def ended_by(self, other: "FollowUp") -> Self:
        """With the `other` outcome's event as a competing one. On the same day, our own counts."""
        tied = (other.time == self.time) & (self.status != EVENT)
        first = (other.status == EVENT) & ((other.time < self.time) | tied)
        return type(self)(
            np.where(first, other.time, self.time), np.where(first, COMPETING, self.status)
        )
