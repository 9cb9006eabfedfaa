"""How long each patient was observed after the index date, and how each outcome ended."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.records.timeline import Index, Times
from hepafed_shared.protocol.outcomes import CENSORED, EVENT, FollowUp

LAST_ILLNESS = 180
"""A death within this many days of the last contact counts as followed to the end."""


@dataclass(frozen=True)
class Observation:
    """In days from the index date."""

    end: Floats
    death: Floats
    """NaN for the living."""

    @classmethod
    def read(cls, patients: Reader, index: Index) -> Self:
        ends = Times.read(patients, "follow_up_end")
        end = index.since(ends)
        patients.report("follow_up_end", end < 0, "this is before the index date.")
        if patients.has("died") and not patients.has("death_date"):
            died = patients.levels("died", (0, 1))
            ends.require(np.ones(len(end), bool))
            return cls(end, np.where(died == 1, end, np.nan))
        deaths = Times.read(patients, "death_date")
        death = index.since(deaths, open_ended=True)
        patients.report("death_date", death < 0, "this is before the index date.")
        ends.require(np.isnan(deaths.days), "a living patient needs the end of follow-up.")
        return cls(end, death)

    def survival(self) -> FollowUp:
        """A death long after the last contact is censored there, as a survivor would be."""
        died = ~np.isnan(self.death) & ~(self.death > self.end + LAST_ILLNESS)
        time = np.where(died, self.death, self.end)
        return FollowUp.recorded(time, np.where(died, EVENT, CENSORED))

    def onset(self, first: Floats) -> FollowUp:
        """`first` is the day of each patient's first record of a diagnosis. Death competes."""
        survival = self.survival()
        time = np.where(first > 0, np.minimum(first, survival.time), np.nan)
        status = np.where(first <= survival.time, EVENT, CENSORED)
        return FollowUp.recorded(time, status).ended_by(survival)
