"""Spreadsheet workbooks, read as their user sees them."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from hepafed_shared.data.readers import xlsx
from hepafed_shared.data.readers.cells import Table, name_key
from hepafed_shared.data.readers.frames import mixed_cells
from hepafed_shared.data.readers.layout import HEAD_ROWS, find_header
from hepafed_shared.data.readers.limits import require_size
from hepafed_shared.data.readers.problems import quoted, table_error


def sheet_names(path: Path) -> list[str]:
    with _opened(path) as book:
        return book.sheet_names


def read_workbook(path: Path, expected: Collection[str], name: str | None) -> Table:
    """The named sheet, or else the visible one that has the most of the expected columns."""
    with _opened(path) as book:
        sheet = _chosen(path, book, expected, name)
        source = f"{path}, sheet {sheet.name!r}" if len(book.sheet_names) > 1 else str(path)
        require_size(source, sheet.height, sheet.width)
        head = _head(sheet)
        position, _ = find_header(head, expected)
        rows: list[list[Any]] = sheet.to_python()
        top, left = sheet.start or (0, 0)
        first, formats = top + position + 2, {}
        # A cell that is merged down a column holds its value in every row.
        for (start, column), (end, last) in sheet.merged_cell_ranges or ():
            if column == last and start > top + position and 0 <= column - left < sheet.width:
                for row in rows[start - top + 1 : end - top + 1]:
                    row[column - left] = rows[start - top][column - left]
        if _is_xlsx(path):
            formats = xlsx.telling_formats(path, sheet.name, first)
            for at, column, text in xlsx.failed_cells(path, sheet.name):
                if 0 <= at - top < len(rows) and 0 <= column - left < sheet.width:
                    rows[at - top][column - left] = text
    body = rows[position + 1 :]
    columns = [
        mixed_cells(_as_shown([row[at] for row in body], formats.get(left + at)))
        for at in range(sheet.width)
    ]
    return Table(source, head[position], columns, np.arange(len(body)) + first)


def _chosen(
    path: Path, book: CalamineWorkbook, expected: Collection[str], name: str | None
) -> CalamineSheet:
    if name is None:
        names = [
            one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible
        ]
    elif not (names := [one for one in book.sheet_names if name_key(one) == name_key(name)]):
        raise table_error(path, f"it has no sheet {name!r}, only {quoted(book.sheet_names, 12)}.")
    merges = path.suffix.lower() != ".ods"  # The library cannot read that format's.
    sheets = [book.get_sheet_by_name(one, load_merged_cells=merges) for one in names]
    sheets = [one for one in sheets if one.start is not None]
    if not sheets:
        raise table_error(path, "there is no table in it.")
    found = [find_header(_head(one), expected)[1] for one in sheets]
    best = [one for one, count in zip(sheets, found, strict=True) if count == max(found)]
    best = [one for one in best if one.width > 1] or best  # A sheet of notes has one column.
    if len(best) > 1:
        raise table_error(
            path,
            f"the sheets {quoted([one.name for one in best], 12)} could each be the table. "
            'Set sheet = "…" in the site\'s mapping file.',
        )
    return best[0]


def _as_shown(values: list[Any], shown: str | None) -> list[Any]:
    """The 0.45 behind 45% and the 7 behind 007 are not what the site means."""
    if shown is None:
        return values
    spelling, scale = ("{:.12g}%", 100) if shown == "%" else (f"{{:0{len(shown)}.15g}}", 1)
    return [spelling.format(one * scale) if type(one) in (int, float) else one for one in values]


def _head(sheet: CalamineSheet) -> list[list[str]]:
    return [[str(cell).strip() for cell in row] for row in sheet.to_python(nrows=HEAD_ROWS)]


def _is_xlsx(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path)


@contextmanager
def _opened(path: Path) -> Iterator[CalamineWorkbook]:
    try:
        if zipfile.is_zipfile(path):
            xlsx.require_unpacked_size(path)
        with CalamineWorkbook.from_path(path) as book:
            yield book
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        SyntaxError,
        RuntimeError,
    ) as error:
        raise table_error(
            path, f"this is not a readable workbook ({error}). Save it again, with no password."
        ) from None
