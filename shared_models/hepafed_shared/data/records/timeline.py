"""Times as whole days from each patient's index date, whether written as dates or as offsets."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.study.records import YEAR

LIFETIME = 120 * YEAR
_SERIAL_GAP = 60 * YEAR
"""A spreadsheet's day number for any day since 1960 is above this."""
_ENOUGH_TO_JUDGE = 5


@dataclass(frozen=True)
class Times:
    """One column, as it is written."""

    reader: Reader
    column: str
    days: Floats
    dated: bool

    @classmethod
    def read(cls, reader: Reader, column: str) -> Self:
        if reader.holds_dates(column):
            return cls(reader, column, reader.dates(column), dated=True)
        days = np.floor(reader.numbers(column, unit="days"))
        distinct = pd.unique(days[~np.isnan(days)])
        if len(distinct) >= _ENOUGH_TO_JUDGE and np.abs(distinct - 2000).max() <= 60:
            message = "these look like years. Give whole dates, or days from the index date."
            reader.report(column, None, message)
        return cls(reader, column, days, dated=False)

    def require(self, rows: Bools, message: str = "the date is missing.") -> None:
        """Reports those of the rows that have no time, unless they are reported already."""
        source = self.reader.table.source
        earlier = [p for p in self.reader.problems if (p.source, p.column) == (source, self.column)]
        if all(problem.rows for problem in earlier):
            fresh = ~np.isin(self.reader.rows, [row for p in earlier for row in p.rows])
            self.reader.report(self.column, rows & fresh & np.isnan(self.days), message)


@dataclass(frozen=True)
class Index:
    """Each patient's index date. Where that is a number, so are all times, from one origin."""

    days: Floats
    dated: bool

    def since(
        self, times: Times, owners: Ints | None = None, *, open_ended: bool = False
    ) -> Floats:
        """NaN for a record of no patient. Without `owners`, there is a row for each patient.

        In an `open_ended` column, a date such as 9999-12-31 is read as none.
        """
        owners = np.arange(len(self.days)) if owners is None else owners
        origin = np.append(self.days, np.nan)[owners]
        if self.dated and not times.dated:
            origin *= 0
        days = times.days - origin
        if problem := self._doubt(times, days[~np.isnan(days)]):
            times.reader.report(times.column, None, problem)
            return np.full(len(days), np.nan)
        distant = np.abs(days) > LIFETIME
        if open_ended:
            days, distant = np.where(days > LIFETIME, np.nan, days), days < -LIFETIME
        message = "this is over 120 years from the index date. If it stands for no date, list it "
        times.reader.report(times.column, distant, message + "under missing in the mapping file.")
        return np.where(distant, np.nan, days)

    def _doubt(self, times: Times, days: Floats) -> str | None:
        if times.dated:
            dates = "this holds dates, so the patients' table needs an index_date that is one too."
            return None if self.dated else dates
        if len(days) and np.median(np.abs(days)) > _SERIAL_GAP:
            return (
                "these numbers are too large for days from the index date. If they are a "
                'spreadsheet\'s day numbers, set dates = "serial" in the mapping file.'
            )
        return None
