"""One site's tables: a file, the sheets of a workbook, or the files of a folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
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
from hepafed_shared.data.readers.cells import Table, name_key
from hepafed_shared.data.readers.files import WORKBOOKS, entries, read_table
from hepafed_shared.data.readers.frames import table_of
from hepafed_shared.data.readers.problems import Problem, quoted, table_error
from hepafed_shared.data.readers.workbooks import sheet_names
from hepafed_shared.study.data import Data

PATIENT_TABLES = ("patients", "patient", "person")


@dataclass(frozen=True)
class Site:
    path: Path | None
    """None for a DataFrame, which has no other tables."""
    data: Data
    mapping: SiteMapping
    mapping_name: str
    """How messages name the mapping file, whether or not it exists yet."""
    frames: Mapping[Path, pd.DataFrame] | None = None
    """Tables that are given in place of files."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    """Doubts that do not stop the data from loading."""

    @classmethod
    def at(
        cls, path: Path | Mapping[str, pd.DataFrame] | None, data: Data, mapping: Path | None = None
    ) -> Self:
        name, frames = mapping.name if mapping else "a mapping file", None
        if isinstance(path, Mapping):
            path, frames = Path("the tables"), {Path(key): one for key, one in path.items()}
        elif path is not None:
            if not path.exists():
                raise table_error(path, "there is no such file or folder.")
            name, mapping = (mapping or mapping_path(path)).name, find_mapping(path, mapping)
        return cls(path, data, load_mapping(mapping), name, frames)

    def reader(self, table: Table, name: str | None = None) -> Reader:
        """For the named table of the mapping, or else for the patients' table."""
        mapping = self.mapping if name is None else self.mapping.table(name)
        return Reader(table, mapping, self.data, self.problems, self.mapping_name, name)

    def has(self, name: str, *aliases: str) -> bool:
        return self._find(self.mapping.table(name), (name, *aliases)) is not None

    def patients(self, expected: Iterable[str]) -> Reader:
        """The table with one row a patient: the only one, or the one that is named so."""
        assert self.path is not None
        files = self._files()
        place = self._find(self.mapping, PATIENT_TABLES)
        if place is None and len(files) == 1 and not self.mapping.name:
            place = files[0], None
        if place is None:
            raise table_error(self.path, self._not_found(self.mapping.name or "patients", ""))
        return self._read(*place, None, list(expected))

    def table(
        self, name: str, *aliases: str, expected: Iterable[str] = (), required: bool = True
    ) -> Reader | None:
        """Another table. One that the mapping lists as absent is not missed."""
        mapping = self.mapping.table(name)
        for key in self.mapping.tables.keys() - {name}:
            if get_close_matches(name_key(key), map(name_key, (name, *aliases)), cutoff=0.85):
                message = f"[tables.{key}] would go unused. Call it [tables.{name}]."
                self.problems.append(Problem(self.mapping_name, None, (), message))
        if place := self._find(mapping, (name, *aliases)):
            return self._read(*place, name, list(expected))
        if mapping.name or (required and name not in self.mapping.absent):
            message = self._not_found(mapping.name or name, f" under [tables.{name}]")
            message += f' If the site keeps none, write absent = ["{name}"] at the top.'
            self.problems.append(Problem(str(self.path or "the table"), None, (), message))
        return None

    def _files(self) -> list[Path]:
        if self.frames is not None:
            return list(self.frames)
        if self.path is None or not self.path.is_dir():
            return [self.path] if self.path else []
        return [entry for entry in entries(self.path) if not entry.is_dir()]

    def _find(self, mapping: TableMapping, names: Sequence[str]) -> tuple[Path, str | None] | None:
        files = self._files()
        for key in map(name_key, [mapping.name] if mapping.name else names):
            found = [file for file in files if key in (name_key(file.stem), name_key(file.name))]
            if len(found) > 1:
                listed = quoted([file.name for file in found])
                raise table_error(self.path, f"{listed} are the same table. Keep one.")
            if len(files) == 1 and files[0].suffix.lower() in WORKBOOKS:
                for sheet in sheet_names(files[0]):
                    if name_key(sheet) == key:
                        return files[0], sheet
            if found:
                return found[0], None
        return None

    def _not_found(self, name: str, section: str) -> str:
        return (
            f"there is no table {name!r}. A site's tables are the files of one folder or the "
            f'sheets of one workbook. If it has another name, write name = "…"{section} in '
            f"{self.mapping_name}."
        )

    def _read(self, path: Path, sheet: str | None, name: str | None, expected: list[str]) -> Reader:
        if self.frames is not None:
            return self.reader(table_of(self.frames[path], str(path)), name)
        mapping = self.mapping if name is None else self.mapping.table(name)
        headers = [header for column in expected for header in mapping.headers(column)]
        table = read_table(path, headers, encoding=mapping.encoding, sheet=mapping.sheet or sheet)
        if len(headers) > 2 and not any(map(table.find, headers)):
            raise table_error(
                table.source,
                f"its header has {quoted(table.headers, 6)}, and none of {quoted(headers, 6)}. "
                f"Name the site's own columns in {self.mapping_name}."
                + garbled(table.headers, "that file"),
            )
        reader = self.reader(table, name)
        if expected:
            reader.report_stray_entries(expected)
        return reader
