"""One site's tables, by the names that the study knows them by."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from hepafed_shared.data.parsing.column import garbled
from hepafed_shared.data.parsing.mapping import (
    SiteMapping,
    TableMapping,
    find_mapping,
    load_mapping,
    mapping_path,
)
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.redcap import Dictionary, dictionaries_beside
from hepafed_shared.data.parsing.repeats import Repeats
from hepafed_shared.data.readers.cells import Table, name_key
from hepafed_shared.data.readers.entries import Entry, inside, parent, suffix
from hepafed_shared.data.readers.fhir import BulkExport
from hepafed_shared.data.readers.files import NDJSON, SQLITE, Files, table_files
from hepafed_shared.data.readers.frames import Frames
from hepafed_shared.data.readers.problems import Problem, quoted, table_error
from hepafed_shared.data.readers.source import Among, Filter, Opener, Request, Source
from hepafed_shared.study.data import Data

PATIENT_TABLES = ("patients", "patient", "person")


@dataclass(frozen=True)
class Site:
    path: Entry | None
    """None for a DataFrame, which has no other tables."""
    data: Data
    mapping: SiteMapping
    mapping_name: str
    """How messages name the mapping file, whether or not it exists yet."""
    source: Source = field(default_factory=lambda: Frames({}))
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    """Doubts that do not stop the data from loading."""
    _read_before: dict[str, Reader] = field(default_factory=dict)

    @classmethod
    def at(
        cls, path: Entry | Mapping[str, pd.DataFrame] | None, data: Data, given: Path | None = None
    ) -> Self:
        """`given` is a mapping file that is not in its usual place."""
        if path is None or isinstance(path, Mapping):
            place = None if path is None else Path("the tables")
            name = given.name if given else "a mapping file"
            return cls(place, data, load_mapping(given), name, Frames(path or {}))
        if not path.exists():
            raise table_error(path, "there is no such file or folder.")
        found = find_mapping(path, given)
        mapping, name = load_mapping(found), (found or mapping_path(path)).name
        return cls(path, data, mapping, name, _source(path, mapping, found))

    def reader(self, table: Table, name: str | None = None) -> Reader:
        """For the named table of the mapping, or else for the patients' table."""
        mapping = self.mapping if name is None else self.mapping.table(name)
        return Reader(table, mapping, self.data, self.problems, self.mapping_name, name)

    def reader_by_patient(self, table: Table) -> Reader:
        """For the patients' table, where a patient may have several rows."""
        ids = self.mapping.headers(self.data.patient_id) if self.data.patient_id else ()
        repeats = Repeats.of(table, ids)
        return Reader(
            table, self.mapping, self.data, self.problems, self.mapping_name, None, repeats
        )

    @cached_property
    def dictionary_files(self) -> list[Entry]:
        """Where REDCap's data dictionary may be."""
        if type(self.source) is not Files or not self.source.files:
            return []
        file = self.source.files[0]
        if self.mapping.dictionary:
            return [parent(file) / self.mapping.dictionary]
        return dictionaries_beside(file)

    @cached_property
    def dictionary(self) -> Dictionary | None:
        found = next(filter(None, map(Dictionary.read, self.dictionary_files[::-1])), None)
        if self.mapping.dictionary and not found:
            raise table_error(
                self.dictionary_files[0], "this is not a data dictionary of REDCap's."
            )
        return found

    def has(self, name: str, *aliases: str) -> bool:
        return self._find(self.mapping.table(name), (name, *aliases)) is not None

    def patients(self, expected: Iterable[str]) -> Reader:
        """The table with one row a patient: the only one, or the one that is named so."""
        place = self._find(self.mapping, PATIENT_TABLES)
        if place is None and not self.mapping.name:
            place = self.source.only()
        if place is None:
            raise table_error(self.path, self._not_found(self.mapping.name or "patients", ""))
        return self._read(place, None, Request(list(expected), whole=True))

    def table(
        self,
        name: str,
        *aliases: str,
        expected: Iterable[str] = (),
        required: bool = True,
        where: Filter = (),
        distinct: bool = False,
        whole: bool = False,
    ) -> Reader | None:
        """Another table. One that the mapping lists as absent is not missed.

        The last three are as in `Request`. A file is read once, with all of its rows.
        """
        if name in self._read_before:
            return self._read_before[name]
        mapping = self.mapping.table(name)
        for key in self.mapping.tables.keys() - {name}:
            if get_close_matches(name_key(key), map(name_key, (name, *aliases)), cutoff=0.85):
                message = f"[tables.{key}] would go unused. Call it [tables.{name}]."
                self.problems.append(Problem(self.mapping_name, None, (), message))
        if place := self._find(mapping, (name, *aliases)):
            request = Request(list(expected), where=where, distinct=distinct, whole=whole)
            reader = self._read(place, name, request)
            self._read_before.update({} if self.source.filters else {name: reader})
            return reader
        if mapping.name or (required and name not in self.mapping.absent):
            message = self._not_found(mapping.name or name, f" under [tables.{name}]")
            message += f' If the site keeps none, write absent = ["{name}"] at the top.'
            self.problems.append(Problem(str(self.path or "the table"), None, (), message))
        return None

    def _find(self, mapping: TableMapping, names: Sequence[str]) -> Opener | None:
        return next(
            filter(None, map(self.source.find, [mapping.name] if mapping.name else names)), None
        )

    def _not_found(self, name: str, section: str) -> str:
        return (
            f"there is no table {name!r}. A site's tables are the files of one folder or the "
            f'sheets of one workbook. If it has another name, write name = "…"{section} in '
            f"{self.mapping_name}."
        )

    def _read(self, opener: Opener, name: str | None, request: Request) -> Reader:
        """The `request` is in the study's names."""
        expected = request.headers
        mapping = self.mapping if name is None else self.mapping.table(name)
        headers = [header for column in expected for header in mapping.headers(column)]
        fields = self.dictionary.fields if name is None and self.dictionary else []
        labels = [field.label for field in fields if headers]
        where = [
            [Among(own, one.values) for one in choices for own in mapping.headers(one.column)]
            for choices in request.where
        ]
        request = replace(request, headers=headers + labels, where=where)
        table = opener(replace(request, encoding=mapping.encoding, sheet=mapping.sheet))
        if fields and self.dictionary:
            table = self.dictionary.decode(table) or table
        if len(headers) > 2 and not any(map(table.find, headers)):
            raise table_error(
                table.source,
                f"its header has {quoted(table.headers, 6)}, and none of {quoted(headers, 6)}. "
                f"Name the site's own columns in {self.mapping_name}."
                + garbled(table.headers, "that file"),
            )
        reader = self.reader(table, name) if name else self.reader_by_patient(table)
        if expected and not request.distinct:
            reader.report_stray_entries(expected)
        return reader


def _source(path: Entry, mapping: SiteMapping, mapping_file: Entry | None) -> Source:
    root = inside(path)
    files, own = table_files(root), mapping.database
    if any(suffix(file) == NDJSON for file in files):
        return BulkExport(root)
    stored = [file for file in files if isinstance(file, Path) and suffix(file) in SQLITE]
    if own is None and not (len(files) == len(stored) == 1):
        return Files(root)
    from hepafed_shared.data.readers.database import Database  # Slow to import.

    if own is None:
        return Database(f"sqlite:///{stored[0]}", Path())
    if not isinstance(mapping_file, Path):
        raise table_error(mapping_file, "a mapping file in an archive cannot name a database.")
    return Database(own.url, mapping_file.parent, own.password_env, own.schemas)
