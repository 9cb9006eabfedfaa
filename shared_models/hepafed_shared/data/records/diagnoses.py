"""Diagnoses: the first day on which each patient had each condition and outcome."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.problems import quoted
from hepafed_shared.data.readers.source import Among
from hepafed_shared.data.records import icd
from hepafed_shared.data.records.code_cells import AFFIRMING, NEGATING
from hepafed_shared.data.records.coded import Kinds, kinds_of, narrowed
from hepafed_shared.data.records.linking import of_cohort, owners, records_table, require_mostly
from hepafed_shared.data.records.names import OBSERVATION, OMOP, CodedTable, Names
from hepafed_shared.data.records.timeline import Index, Times
from hepafed_shared.data.records.vocabulary import Vocabulary
from hepafed_shared.study.codes import Codes
from hepafed_shared.study.records import YEAR, Records

ENOUGH_TO_MATCH = 200
"""If none of this many records is on any of the study's lists, the table is misread."""

_SYSTEMS = ("system", "icd_version")
_PLAINLY_ICD = re.compile(r"[VZ]\d\d\.?\d*|([A-Z]\d\d|\d{3})\.\w+")


@dataclass(frozen=True)
class _Part:
    """One table's rows."""

    owners: Ints
    times: Times
    kinds: Ints
    matches: dict[Codes, Bools]
    """For each list, whether each kind of row is on it, and then False."""

    def rows(self, lists: Sequence[Codes]) -> Bools:
        return np.asarray(np.any([self.matches[codes] for codes in lists], axis=0)[self.kinds])


@dataclass(frozen=True)
class Diagnoses:
    patients: int
    parts: list[_Part]
    owners: Ints
    """Here and below, the rows are those of all of the parts."""

    @classmethod
    def read(
        cls,
        site: Site,
        names: Names,
        ids: pd.Index,
        lists: list[Codes],
        vocabulary: Vocabulary,
        only: Sequence[Among] = (),
    ) -> Self | None:
        """`only` spares a database the rows of the main table that are on none of the lists."""
        table, cohort = names.diagnoses, of_cohort(names.id, ids)
        columns = [names.id, table.date, *table.coding, "visit", "certainty", *_SYSTEMS]
        reader = records_table(site, table.names, columns, ids, [*cohort, only])
        if reader is None:
            return None
        own = owners(reader, names.id, ids)
        require_mostly(reader, table, own)
        usable = own >= 0
        if reader.has("certainty"):
            usable &= ~(reader.levels("certainty", (*AFFIRMING, *NEGATING)) >= len(AFFIRMING))
        kinds = kinds_of(reader, table, vocabulary, usable, _stated(reader))
        parts = [_part(kinds, own, _times(site, reader, table), lists)]
        for table in names.findings:
            where = [*cohort, narrowed(site, table, vocabulary, partial(listed, lists), cohort)]
            columns = [names.id, table.date, *table.coding]
            if other := site.table(*table.names, expected=columns, required=False, where=where):
                own = owners(other, names.id, ids, expected=False)
                found = kinds_of(other, table, vocabulary, own >= 0)
                rows = found.marked(np.any(listed(lists, found), axis=0))
                found = replace(found, reader=other.part(rows), rows=found.rows[rows])
                parts.append(_part(found, own[rows], Times.read(found.reader, table.date), lists))
        read = cls(len(ids), parts, np.concatenate([part.owners for part in parts]))
        if (kinds.rows >= 0).sum() >= ENOUGH_TO_MATCH and not read.rows(*lists).any():
            message = f"no code is on the study's lists. It holds {quoted(kinds.codes[:4])}."
            reader.report(names.diagnoses.code, None, message)
        return read

    @property
    def dated(self) -> bool:
        return self.parts[0].times.dated

    def days(self, index: Index) -> Floats:
        return np.concatenate([index.since(part.times, part.owners) for part in self.parts])

    def first_written(self, codes: Codes) -> Floats:
        """Each patient's first date on the list, in days since 1970."""
        days = [
            part.times.reader.dates(part.times.column) if not part.times.dated else part.times.days
            for part in self.parts
        ]
        return self.first(np.concatenate(days), self.rows(codes))

    def rows(self, *lists: Codes) -> Bools:
        """The rows that are on any of the lists."""
        return np.concatenate([part.rows(lists) for part in self.parts])

    def require_dates(self, lists: list[Codes]) -> None:
        message = 'the date is missing. Fill it in, or set undated = "skip" in the study\'s '
        for part in self.parts if lists else ():
            part.times.require(part.rows(lists), message + "[records].")

    def onset(self, outcome: Codes, days: Floats) -> Floats:
        """An undated record may be from before the index date, and is taken to be."""
        return self.first(np.where(np.isnan(days), -np.inf, days), self.rows(outcome))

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


def listed(lists: Sequence[Codes], kinds: Kinds) -> list[Bools]:
    """For each list, the kinds of row that are on it, or that are in doubt and may be."""
    matches, problems = _match(kinds, lists)
    doubtful = [
        marked for message, marked in problems.items() if message not in (icd.STRAY, _NOT_ICD)
    ]
    return [*matches, *doubtful]


def _part(kinds: Kinds, own: Ints, times: Times, lists: list[Codes]) -> _Part:
    matches, problems = _match(kinds, lists)
    for message, marked in problems.items():
        kinds.refuse(marked, message)
    found = {codes: np.append(one, False) for codes, one in zip(lists, matches, strict=True)}
    return _Part(own, times, kinds.rows, found)


_NOT_ICD = (
    "this diagnosis has no ICD code, and some of the study's lists have only ICD codes. Give each "
    'list its concepts or codes too, or set other_codes = "skip" in the mapping file.'
)


def _match(kinds: Kinds, lists: Sequence[Codes]) -> tuple[list[Bools], dict[str, Bools]]:
    reader, table = kinds.reader, kinds.table
    codes, stated = np.array(kinds.codes, object), kinds.stated
    if table.concept:
        codes, stated = _source_codes(kinds)
    found = icd.match(
        codes.tolist(),
        stated,
        lists,
        numeric=reader.has(table.code) and bool(reader.cells(table.code).stored.any()),
        last_letter=reader.mapping.of(table.code).last_letter,
    )
    matches = [found.lists[:, at] | kinds.on(own) for at, own in enumerate(lists)]
    problems = dict(found.problems)
    if icd.STRAY in problems:
        foreign = problems[icd.STRAY] & ((kinds.concepts > 0) | (stated == icd.FOREIGN))
        problems[icd.STRAY] = problems[icd.STRAY] & ~foreign
        covered = all(own.concepts or own.codes for own in lists if own.icd9 or own.icd10)
        problems[_NOT_ICD] = foreign & (not covered and reader.mapping.other_codes != "skip")
    return matches, problems


def _source_codes(kinds: Kinds) -> tuple[np.ndarray, Ints]:
    """A source concept of the ICD outranks the source value, and says which revision it is of."""
    source = kinds.vocabulary.describe(kinds.source_concepts)
    systems = np.array([icd.stated_system(name) for name in source["vocabulary_id"]], float)
    known = np.isin(systems, [icd.NINE, icd.TEN])
    stated = np.where(known, systems, kinds.stated).astype(int)
    if kinds.table != OMOP.diagnoses:  # Most rows of the others are no diagnosis.
        plain = [
            kinds.table == OBSERVATION and _PLAINLY_ICD.fullmatch(code) is not None
            for code in kinds.codes
        ]
        stated = np.where(known, stated, np.where(plain, icd.UNSTATED, icd.OTHER)).astype(int)
    return np.where(known, source["concept_code"], np.array(kinds.codes, object)), stated


def _times(site: Site, reader: Reader, table: CodedTable) -> Times:
    """Diagnoses without dates of their own take their visit's."""
    if reader.has(table.date) or not reader.has("visit"):
        return Times.read(reader, table.date)
    where = of_cohort("visit", reader.ids("visit", required=False).unique())
    visits = site.table("visits", expected=["visit", "date"], where=where)
    if visits is None:
        return Times(reader, "visit", np.full(len(reader), np.nan), dated=False)
    keys, times = visits.ids("visit"), Times.read(visits, "date")
    visits.report("visit", keys.duplicated(keep=False), "each visit must have one row.")
    days = np.append(times.days, np.nan)[owners(reader, "visit", keys, expected=False)]
    return replace(times, reader=reader, column="visit", days=days)


def _stated(reader: Reader) -> Ints:
    column = next(filter(reader.has, _SYSTEMS), None)
    if column is None:
        return np.full(len(reader), icd.UNSTATED)
    names = reader.texts(column)
    systems = list(map(icd.stated_system, names.categories))
    unknown = [name for name in names.categories if icd.stated_system(name) is None]
    message = 'write 9, 10 or "other", or translate it under the column\'s levels in the mapping.'
    reader.report(column, np.asarray(names.isin(unknown)), f"{quoted(unknown)}: {message}")
    known = [icd.OTHER if system is None else system for system in systems]
    return np.asarray(np.array([*known, icd.UNSTATED])[names.codes])
