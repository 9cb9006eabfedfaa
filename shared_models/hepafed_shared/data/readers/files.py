"""Which files are tables, and reading one."""

import re
from collections.abc import Collection
from pathlib import Path

from hepafed_shared.data.readers.cells import Table
from hepafed_shared.data.readers.delimited import read_delimited
from hepafed_shared.data.readers.frames import read_parquet
from hepafed_shared.data.readers.layout import trimmed
from hepafed_shared.data.readers.limits import MOST_BYTES, require_at_most
from hepafed_shared.data.readers.problems import table_error
from hepafed_shared.data.readers.workbooks import read_workbook

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_DELIMITED = (".csv", ".tsv", ".tab", ".txt")
_STATISTICAL = (".sav", ".dta", ".sas7bdat", ".xpt", ".rds", ".rdata")
_UNREAD = (*_STATISTICAL, ".numbers", ".gz", ".zip", ".xlsb")
_PROSE = re.compile(r"(read_?me|licen[cs]e|notes|.*\.toml)\.txt", re.IGNORECASE)


def entries(folder: Path) -> list[Path]:
    """The folder's tables and folders, without hidden files, lock files and read-me files.

    Data in a format that is not read is listed too: to skip it would lose a site unseen.
    """
    suffixes = (*WORKBOOKS, *_PARQUET, *_DELIMITED, *_UNREAD)
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith((".", "~$", "__"))
        if entry.is_dir() or (entry.suffix.lower() in suffixes and not _PROSE.fullmatch(entry.name))
    )


def read_table(
    path: Path,
    expected: Collection[str] = (),
    *,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Any table as text cells. The `expected` column names tell its header from a title."""
    suffix = path.suffix.lower()
    try:
        require_at_most(MOST_BYTES, path.stat().st_size, "bytes", path)
        if suffix in _UNREAD:
            raise table_error(path, f"{suffix} is not read. Save it as CSV, xlsx or Parquet.")
        if suffix in _PARQUET:
            return trimmed(read_parquet(path))
        if suffix in WORKBOOKS:
            return trimmed(read_workbook(path, expected, sheet))
        return trimmed(read_delimited(path, expected, encoding))
    except OSError as error:
        raise table_error(path, f"{error.strerror or error}.") from None
