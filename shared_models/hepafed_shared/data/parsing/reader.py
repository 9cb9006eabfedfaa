"""A table's columns under the study's names, through the site's mapping.

No method raises. A fault is added to `problems` and its cells come back missing, so one pass
finds everything.
"""

import re
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, partial
from typing import Self

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.data.parsing.bounds import Bounds, is_duration, substitute
from hepafed_shared.data.parsing.column import Column, garbled
from hepafed_shared.data.parsing.conversion import Quantity, in_study_unit
from hepafed_shared.data.parsing.dates import date_orders, looks_like_dates, read_dates
from hepafed_shared.data.parsing.identifiers import read_ids, read_texts
from hepafed_shared.data.parsing.levels import read_levels
from hepafed_shared.data.parsing.mapping import ColumnMapping, TableMapping
from hepafed_shared.data.parsing.numbers import decimal_marks, read_numbers
from hepafed_shared.data.parsing.repeats import Repeats
from hepafed_shared.data.readers.cells import Cells, Table, name_key
from hepafed_shared.data.readers.problems import Problem, quoted
from hepafed_shared.study.columns import Level, Number, token
from hepafed_shared.study.data import Data
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.file import toml_key, toml_value


class Reader:
    def __init__(
        self,
        table: Table,
        mapping: TableMapping,
        data: Data,
        problems: list[Problem],
        mapping_name: str,
        name: str | None = None,
        repeats: Repeats | None = None,
    ) -> None:
        """`name` is the table's name in the mapping file; None for the patients' table."""
        self.table = table = repeats.one_row_each() if repeats else table
        self.repeats = repeats
        self.mapping = mapping
        self.problems = problems
        self._data = data
        self._where = f"[tables.{name}] of {mapping_name}" if name else mapping_name
        self._columns = f"[{f'tables.{name}.' if name else ''}columns] in {mapping_name}"
        self._decimal_marks = cache(partial(decimal_marks, table))
        self._date_orders = cache(partial(date_orders, table))
        problems += [Problem(table.source, None, tuple(rows), why) for rows, why in table.faults]

    def __len__(self) -> int:
        return len(self.table)

    @property
    def rows(self) -> Ints:
        return self.table.rows

    def part(self, rows: Bools) -> Self:
        """Some of the rows, so that a fault in the others is none. All still show how the table
        writes its numbers and dates."""
        part = copy(self)
        part.table = self.table.take(rows)
        return part

    def silenced(self) -> Self:
        """Its faults go unreported."""
        silent = copy(self)
        silent.problems = []
        return silent

    def with_column(self, name: str, mapped: ColumnMapping) -> Self:
        own = copy(self)
        own.mapping = self.mapping.model_copy(
            update={"columns": self.mapping.columns | {name: mapped}}
        )
        return own

    def has(self, name: str) -> bool:
        """Whether the file has the column, or the mapping accounts for it."""
        return all(self.table.find(header) for header in self.mapping.headers(name))

    def report(self, name: str, rows: Bools | None, message: str) -> None:
        """Records a problem with the marked rows, if any, or with None of the whole column."""
        if rows is None or rows.any():
            self._column(name).report(rows, message)

    def cells(self, name: str) -> Cells:
        """The column as it is written."""
        return self._column(name).cells

    def numbers(
        self, name: str, *, unit: str | None = None, range: tuple[float, float] = (-np.inf, np.inf)
    ) -> Floats:
        """The values in `unit`, which must then lie in `range`."""
        return self.measured(name, Number.model_construct(range=range, unit=unit))[0]

    def durations(self, name: str, unit: str | None) -> Floats:
        """Times of follow-up, to which no detection limit for the whole table applies."""
        values, bounds = self.measured(name, Number.model_construct(range=(0, np.inf), unit=unit))
        if bounds and bounds.shared_rule:
            bounds.refuse(bounds.signs != 0, "a bound, not a value.")
        return values

    def measured(
        self, name: str, variable: Number, stated: Ints | None = None
    ) -> tuple[Floats, Bounds | None]:
        """The variable's values, and those of its cells that are bounds.

        `stated` holds the signs of bounds that are written in another column.
        """
        mapped, column = self.mapping.of(name), self._column(name, variable.missing)
        written: Floats
        if mapped.between:
            written = self.dates(name, mapped.between[1]) - self.dates(name, mapped.between[0])
            signs: Ints = np.zeros(len(self), int)
        else:
            decimal = self.mapping.decimal if mapped.constant is None else "."
            own_unit = None if mapped.factor else mapped.unit or variable.unit
            written, signs = read_numbers(column, decimal, own_unit, self._decimal_marks)
        if mapped.levels:
            column.report(None, f"{self._where} gives it levels, but the study takes a number.")
        if stated is not None:
            signs = np.where(np.isnan(written) | (signs != 0), signs, stated)
        rule = own = mapped.detection_limits or variable.detection_limits
        if not is_duration(name, variable.unit):
            rule = own or self.mapping.detection_limits or self._data.detection_limits
        convert = partial(
            in_study_unit, column, Quantity(name, variable.label, variable.unit), mapped
        )
        values = convert(substitute(written, signs, rule), variable.range)
        if not signs.any():
            return values, None
        limits = convert(np.where(signs != 0, written, np.nan), (-np.inf, np.inf))
        bounds = Bounds(column.refuse_rows, self._where, limits, signs, shared_rule=not own)
        if rule is None:
            bounds.refuse(signs != 0, "a bound, not a value.")
        return values, bounds if rule else None

    def holds_dates(self, name: str) -> bool:
        """Whether the column holds dates rather than numbers of days."""
        return self.mapping.dates == "serial" or looks_like_dates(self.cells(name))

    def dates(self, name: str, header: str | None = None) -> Floats:
        """Days since 1970."""
        return read_dates(self._column(name, (), header), self.mapping.dates, self._date_orders)

    def levels(self, name: str, levels: Sequence[Level], missing: Sequence[Level] = ()) -> Floats:
        """Each row's position in `levels`."""
        mapped, column = self.mapping.of(name), self._column(name, missing)
        if mapped.unit or mapped.factor or mapped.between:
            column.report(None, f"{self._where} converts it, but the study takes levels.")
        return read_levels(column, levels, mapped)

    def texts(self, name: str, *, labelled: bool = True) -> "pd.Categorical[str]":
        """Codes and names as written, leading zeros included, or as the mapping respells them."""
        column = self._column(name)
        return read_texts(column.labelled() if labelled else column, self.mapping.of(name))

    def ids(self, name: str, *, required: bool = True) -> pd.Index:
        """Patient ids as written. An empty one comes back as ""."""
        return read_ids(self._column(name).labelled(), required=required)

    def report_stray_entries(self, known: Collection[str]) -> None:
        """Reports misspelt names in the mapping, whose units and levels would go unused.

        An entry for a column of the file that this study does not read may serve another study.
        """
        if strangers := [name for name in self.mapping.columns if name not in known]:
            unmapped = [name for name in known if name not in self.mapping.columns]
            read = {position for name in unmapped for position in self.table.find(name)}
            lacking = [name_key(name) for name in unmapped if not self.table.find(name)]
            for name in strangers:
                found = [self.table.find(header) for header in self.mapping.headers(name)]
                taken = len(found) == 1 and read.intersection(found[0])
                if (
                    taken
                    or not all(found)
                    or get_close_matches(name_key(name), lacking, cutoff=0.85)
                ):
                    setting = name in type(self.mapping).model_fields
                    hint = "Settings go above [columns]." if setting else suggestion(name, known)
                    message = f"the study has no column {name!r}. {hint}"
                    self.problems.append(Problem(self._where, None, (), message))

    def _column(
        self, name: str, missing: Sequence[Level] = (), header: str | None = None
    ) -> Column:
        mapped = self.mapping.of(name)
        marks = (*self._data.missing, *self.mapping.missing, *mapped.missing, *missing)
        headers = [header] if header else self.mapping.headers(name)
        found = self.table.find(headers[-1]) if headers else []
        if len(found) == 1:
            header, cells = self.table.headers[found[0]], self.table.columns[found[0]]
        else:
            header = headers[-1] if headers else name
            cells = Cells.repeating(
                "" if mapped.constant is None else str(mapped.constant), len(self)
            )
        tokens = frozenset(map(token, marks))
        column = Column(name, header, cells, self.table, tokens, self._where, self.problems)
        if len(found) == 1 and self.repeats:
            return self._picked(column, self.repeats, found[0])
        if len(found) == 1 or not headers:
            return column
        twice = f"{len(found)} columns have this name. Rename or delete all but one."
        column.report(None, twice if found else self._not_found(column))
        return replace(column, problems=[])  # Its empty cells are no further problem.

    def _picked(self, column: Column, repeats: Repeats, position: int) -> Column:
        """Of a patient's several rows, the cell that the settings choose."""
        mapped, events = self.mapping.of(column.name), repeats.events.unique().tolist()
        pick = repeats.pick(position, mapped.event, mapped.repeats or self._data.repeats)
        column = replace(column, cells=pick.cells, table=replace(self.table, rows=pick.rows))
        if mapped.event and not repeats.in_event(mapped.event).any():
            column.report(None, f"there is no event {mapped.event!r}, only {quoted(events, 12)}.")
        choice = (
            f"event = {toml_value(events[0])}, or its " if events[1:] and not mapped.event else ""
        )
        message = f"the patient has several different values. Set this column's {choice}repeats = "
        column.report(pick.differing, message + f'"first" or "last", under {self._columns}.')
        return column

    def _not_found(self, column: Column) -> str:
        headers = {name_key(header): header for header in self.table.headers}
        key = name_key(column.header)
        near = [other for other in headers if re.match(rf"{re.escape(key)}\W", other)]
        near = near or get_close_matches(key, headers, n=1, cutoff=0.8)
        near = near or [other for other in headers if other.startswith(key)]
        guess = toml_value(headers[near[0]] if near else "…")
        message = f"there is no such column. If it has another name, write {toml_key(column.name)} "
        message += f"= {guess} under {self._columns}."
        if column.name != self._data.patient_id:
            absent = toml_value([column.name])
            message += (
                f" If the site does not record it, write absent = {absent} above that heading."
            )
        return message + garbled(self.table.headers, self._where)
