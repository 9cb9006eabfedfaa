"""Labels from the window after the index date.

| The patient | Label |
|---|---|
| had the outcome on or before the index date | unknown: not at risk |
| had it within the horizon, while alive and followed | 1 |
| died first, or was followed to the horizon without it | 0 |
| was lost to follow-up before the horizon, even if a later death is known | unknown |
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.records.timeline import Index, Times

LAST_ILLNESS = 180
"""A death within this many days of the last contact counts as followed to the end."""


@dataclass(frozen=True)
class FollowUp:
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

    def outcome(self, first: Floats | None, horizon: float) -> tuple[Floats, Floats, Floats]:
        """The label, whether the event was ever seen, and the day of it or of the last sight.

        `first` is the day of each patient's first record of it, or None for death itself.
        """
        if first is None:
            seen, at_risk = ~np.isnan(self.death), np.ones(len(self.end), bool)
            time, died_first = np.where(seen, self.death, self.end), np.zeros(len(seen), bool)
        else:
            died_first = (self.death <= horizon) & ~(self.death > self.end + LAST_ILLNESS)
            last = np.where(died_first, self.death, np.fmin(self.end, self.death))
            seen, at_risk = first <= last, first > 0
            time = np.where(seen, first, last)
        spared = (time >= horizon) | died_first
        label = np.select([seen & (time <= horizon), spared], [1.0, 0.0], np.nan)
        label, event, time = np.where(at_risk, [label, seen, time], np.nan)
        return label, event, time
