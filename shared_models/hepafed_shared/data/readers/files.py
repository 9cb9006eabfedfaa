"""Which files are tables, and reading one."""

import re
from collections.abc import Collection
from functools import cached_property, partial
from pathlib import Path

from hepafed_shared.data.readers import statistical
from hepafed_shared.data.readers.cells import Table, name_key
from hepafed_shared.data.readers.delimited import read_delimited
from hepafed_shared.data.readers.entries import Entry, content, inside, stem, suffix, visible
from hepafed_shared.data.readers.frames import read_parquet
from hepafed_shared.data.readers.layout import trimmed
from hepafed_shared.data.readers.problems import quoted, table_error
from hepafed_shared.data.readers.source import Opener, Request, Source
from hepafed_shared.data.readers.workbooks import read_workbook, sheet_names

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_UNREAD = (
    ".rds",
    ".rdata",
    ".rda",
    ".numbers",
    ".xlsb",
    ".tar",
    ".tgz",
    ".7z",
    ".rar",
    ".bz2",
    ".xz",
)
SQLITE, NDJSON = (".sqlite", ".sqlite3", ".db"), ".ndjson"
_DATA = (
    *SQLITE,
    NDJSON,
    *_WORKBOOKS,
    *_PARQUET,
    *_DELIMITED,
    *statistical.SUFFIXES,
    ".zip",
    *_UNREAD,
)
_PROSE = re.compile(r"(read_?me|licen[cs]e|notes|.*\.toml)\.txt|thumbs\.db", re.IGNORECASE)


def entries(folder: Entry) -> list[Entry]:
    """The folder's tables and folders, without read-me files and data dictionaries.

    Data in a format that is not read is listed too: to skip it would lose a site unseen.
    """
    held = visible(folder)
    if len(held) == 1 and not isinstance(folder, Path):  # A lone packed table may lack a suffix.
        return held
    return [
        entry
        for entry in held
        if entry.is_dir() or (suffix(entry) in _DATA and not _PROSE.fullmatch(entry.name))
        if not is_dictionary(entry)
    ]


def is_dictionary(entry: Entry) -> bool:
    """Such as REDCap's Study_DataDictionary_2024-03-05.csv."""
    return suffix(entry) == ".csv" and "dictionary" in entry.name.lower()


def table_files(root: Entry) -> list[Entry]:
    return [entry for entry in entries(root) if not entry.is_dir()] if root.is_dir() else [root]


class Files(Source):
    """The files of a folder or an archive, or one file, or the sheets of one workbook."""

    def __init__(self, root: Entry) -> None:
        self.root, self.files = root, table_files(root)

    def find(self, name: str) -> Opener | None:
        key = name_key(name)
        found = [file for file in self.files if key in (name_key(stem(file)), name_key(file.name))]
        if len(found) > 1:
            listed = quoted([file.name for file in found])
            raise table_error(self.root, f"{listed} are the same table. Keep one.")
        if key in self._sheets:
            return partial(_answer, self.files[0], self._sheets[key])
        return partial(_answer, found[0], None) if found else None

    def only(self) -> Opener | None:
        return partial(_answer, self.files[0], None) if len(self.files) == 1 else None

    @cached_property
    def _sheets(self) -> dict[str, str]:
        if len(self.files) != 1 or suffix(self.files[0]) not in _WORKBOOKS:
            return {}
        return {name_key(sheet): sheet for sheet in sheet_names(self.files[0])}


def read_table(
    file: Entry,
    expected: Collection[str] = (),
    *,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Any table as text cells. The `expected` column names tell its header from a title."""
    if len(files := table_files(inside(file))) != 1:
        raise table_error(file, f"it holds {len(files)} tables, where one is expected.")
    file, kind = files[0], suffix(inside(files[0]))
    if kind in (*SQLITE, NDJSON):
        raise table_error(file, "a database or a FHIR export needs a folder of its own, unpacked.")
    if kind in _UNREAD:
        raise table_error(file, f"{kind} is not read. Save it as CSV, xlsx or Parquet.")
    if kind in _PARQUET:
        return trimmed(read_parquet(content(file), str(file)))
    if kind in _WORKBOOKS:
        return trimmed(read_workbook(file, expected, sheet))
    if kind in statistical.SUFFIXES:
        return trimmed(statistical.read_statistical(file, encoding))
    return trimmed(read_delimited(file, expected, encoding))


def _answer(file: Entry, sheet: str | None, request: Request) -> Table:
    return read_table(
        file, request.headers, encoding=request.encoding, sheet=request.sheet or sheet
    )
