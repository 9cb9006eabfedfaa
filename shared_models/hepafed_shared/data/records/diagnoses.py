"""The table of diagnoses: the first day on which each patient had each condition and outcome."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.problems import quoted
from hepafed_shared.data.records import icd
from hepafed_shared.data.records.code_cells import AFFIRMING, NEGATING
from hepafed_shared.data.records.linking import owners, records_table, require_mostly
from hepafed_shared.data.records.names import OMOP, Names
from hepafed_shared.data.records.timeline import Times
from hepafed_shared.data.records.vocabulary import Vocabulary
from hepafed_shared.study.codes import Codes
from hepafed_shared.study.records import YEAR, Records

ENOUGH_TO_MATCH = 200
"""If none of this many records is on any of the study's lists, the table is misread."""


@dataclass(frozen=True)
class Diagnoses:
    patients: int
    owners: Ints
    times: Times
    pairs: Ints
    """Each row's pair of a code and a revision; -1 where it has no code or no patient."""
    matches: dict[Codes, Bools]
    """For each list, whether each pair is on it, and then False."""

    @classmethod
    def read(
        cls, site: Site, names: Names, ids: pd.Index, lists: list[Codes], vocabulary: Vocabulary
    ) -> Self | None:
        reader = records_table(site, names.diagnoses, [names.id, names.date, names.code], ids)
        if reader is None:
            return None
        own, times = owners(reader, names.id, ids), _times(site, reader, names)
        codes, stated = reader.texts(names.code), _stated(reader)
        if names is OMOP:
            codes, stated = vocabulary.diagnoses(reader, codes, stated)
        usable = (own >= 0) & (codes.codes >= 0)
        require_mostly(reader, names.code, usable, own)
        if reader.has("certainty"):
            usable &= ~(reader.levels("certainty", (*AFFIRMING, *NEGATING)) >= len(AFFIRMING))
        pairs = np.full(len(reader), -1)
        pairs[usable], keys = pd.factorize((codes.codes.astype(np.int64) * 4 + stated)[usable])
        written = codes.categories[keys // 4]
        found = icd.match(
            list(written),
            keys % 4,
            lists,
            numeric=bool(reader.cells(names.code).stored.any()),
            last_letter=reader.mapping.of(names.code).last_letter,
        )
        for message, marked in found.problems.items():
            shown = quoted(list(written[marked][:4]))
            reader.report(names.code, np.append(marked, False)[pairs], f"{shown}: {message}")

        relevant = np.append(found.lists.any(1), False)[pairs]
        if usable.sum() >= ENOUGH_TO_MATCH and not relevant.any():
            shown = quoted(list(written[:4]))
            reader.report(names.code, None, f"no code is on the study's lists. It holds {shown}.")
        matches = {one: np.append(found.lists[:, at], False) for at, one in enumerate(lists)}
        return cls(len(ids), own, times, pairs, matches)

    def rows(self, *lists: Codes) -> Bools:
        """The rows that are on any of the lists."""
        return np.asarray(np.any([self.matches[codes] for codes in lists], axis=0)[self.pairs])

    def require_dates(self, lists: list[Codes]) -> None:
        message = 'the date is missing. Fill it in, or set undated = "skip" in the study\'s '
        if lists:
            self.times.require(self.rows(*lists), message + "[records].")

    def onset(self, outcome: Codes, days: Floats) -> Floats:
        """An undated record may be from before the index date, and is taken to be."""
        return self.first(np.nan_to_num(days, nan=-np.inf), self.rows(outcome))

    def first(self, days: Floats, rows: Bools) -> Floats:
        """Each patient's earliest day among those rows; infinite where there is none."""
        first = np.full(self.patients, np.inf)
        np.fmin.at(first, self.owners[rows], days[rows])
        return first

    def conditions(self, records: Records, days: Floats) -> dict[str, Floats]:
        """The conditions' variables, from the rows on or before the index date alone."""
        past = days <= 0
        if records.index:
            past &= ~(self.rows(records.index) & (days == 0))
        values: dict[str, Floats] = {}
        for name, condition in records.conditions.items():
            included = (records.conditions[other] for other in condition.includes)
            first = self.first(days, past & self.rows(condition, *included))
            values[name] = np.isfinite(first).astype(float)
            values[f"{name}_years"] = np.clip(-first / YEAR, 0, records.history_years)
        return values


def _times(site: Site, reader: Reader, names: Names) -> Times:
    """Diagnoses without dates of their own take their visit's."""
    if reader.has(names.date) or not reader.has("visit"):
        return Times.read(reader, names.date)
    visits = site.table("visits", expected=["visit", "date"])
    if visits is None:
        return Times(reader, "visit", np.full(len(reader), np.nan), dated=False)
    keys, times = visits.ids("visit"), Times.read(visits, "date")
    visits.report("visit", keys.duplicated(keep=False), "each visit must have one row.")
    days = np.append(times.days, np.nan)[owners(reader, "visit", keys, expected=False)]
    return replace(times, reader=reader, column="visit", days=days)


def _stated(reader: Reader) -> Ints:
    column = next(filter(reader.has, ("system", "icd_version")), None)
    if column is None:
        return np.full(len(reader), icd.UNSTATED)
    names = reader.texts(column)
    systems = list(map(icd.stated_system, names.categories))
    unknown = [name for name in names.categories if icd.stated_system(name) is None]
    message = 'write 9, 10 or "other", or translate it under the column\'s levels in the mapping.'
    reader.report(column, np.asarray(names.isin(unknown)), f"{quoted(unknown)}: {message}")
    known = [icd.OTHER if system is None else system for system in systems]
    return np.asarray(np.array([*known, icd.UNSTATED])[names.codes])
