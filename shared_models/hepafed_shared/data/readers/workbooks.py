"""Spreadsheet workbooks, read as their user sees them."""

import io
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetVisibleEnum,
)

from hepafed_shared.data.readers import excel, ods
from hepafed_shared.data.readers.cells import Cells, Table, name_key
from hepafed_shared.data.readers.entries import Entry, content, require_unpacked_size
from hepafed_shared.data.readers.frames import mixed_cells
from hepafed_shared.data.readers.layout import HEAD_ROWS, find_header
from hepafed_shared.data.readers.limits import require_size
from hepafed_shared.data.readers.number_formats import Appearance, shown
from hepafed_shared.data.readers.problems import quoted, table_error

_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, SyntaxError, RuntimeError)


def sheet_names(file: Entry) -> list[str]:
    with _opened(file) as (book, _, _):
        return book.sheet_names


def read_workbook(file: Entry, expected: Collection[str], name: str | None) -> Table:
    """The named sheet, or else the visible one that has the most of the expected columns."""
    with _opened(file) as (book, appearance_of, has_merges):
        sheet = _chosen(file, book, expected, name, has_merges)
        source = f"{file}, sheet {sheet.name!r}" if len(book.sheet_names) > 1 else str(file)
        require_size(source, sheet.height, sheet.width)
        head, appearance = _head(sheet), appearance_of(sheet.name)
        rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
        merged = sheet.merged_cell_ranges if has_merges else appearance.merged
    position, _ = find_header(head, expected)
    top, left = sheet.start or (0, 0)
    first = top + position + 1
    columns = [list(values) for values in zip(*rows[position + 1 :], strict=True)]
    columns = columns or [[] for _ in head[position]]
    size, units = len(columns[0]), [dict[int, str]() for _ in columns]
    for (row, column), code in appearance.formats.items():
        row, column = row - first, column - left
        within = 0 <= row < size and 0 <= column < len(columns)
        if within and type(columns[column][row]) in (int, float):
            columns[column][row], unit = shown(columns[column][row], code)
            units[column] |= {row: unit} if unit else {}
    for (row, column), text in appearance.failures.items():
        if 0 <= row - first < size and 0 <= column - left < len(columns):
            columns[column - left][row - first] = text
    # A cell that is merged down a column holds its value in every row.
    for (start, column), (end, last) in merged:
        if column == last and 0 <= start - first < size and 0 <= column - left < len(columns):
            for row in range(start - first + 1, min(end - first + 1, size)):
                columns[column - left][row] = columns[column - left][start - first]
    cells = [_cells(values, own) for values, own in zip(columns, units, strict=True)]
    return Table(source, head[position], cells, np.arange(size) + first + 1)


def _cells(values: list[Any], units: dict[int, str]) -> Cells:
    """A unit that the formats agree on is the column's. Differing ones stay in their cells."""
    unit = min(units.values()) if len(set(units.values())) == 1 else None
    for row in () if unit else units:
        values[row] = f"{values[row]} {units[row]}"
    texts = (one.value if type(one) is CellError else one for one in values)
    return replace(mixed_cells(texts), unit=unit)


def _chosen(
    file: Entry, book: CalamineWorkbook, expected: Collection[str], name: str | None, merges: bool
) -> CalamineSheet:
    if name is None:
        names = [
            one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible
        ]
    elif not (names := [one for one in book.sheet_names if name_key(one) == name_key(name)]):
        raise table_error(file, f"it has no sheet {name!r}, only {quoted(book.sheet_names, 12)}.")
    sheets = [book.get_sheet_by_name(one, load_merged_cells=merges) for one in names]
    sheets = [one for one in sheets if one.start is not None]
    if not sheets:
        raise table_error(file, "there is no table in it.")
    found = [find_header(_head(one), expected)[1] for one in sheets]
    best = [one for one, count in zip(sheets, found, strict=True) if count == max(found)]
    best = [one for one in best if one.width > 1] or best  # A sheet of notes has one column.
    if len(best) > 1:
        raise table_error(
            file,
            f"the sheets {quoted([one.name for one in best], 12)} could each be the table. "
            'Set sheet = "…" in the site\'s mapping file.',
        )
    return best[0]


def _head(sheet: CalamineSheet) -> list[list[str]]:
    return [[str(cell).strip() for cell in row] for row in sheet.to_python(nrows=HEAD_ROWS)]


@contextmanager
def _opened(file: Entry) -> Iterator[tuple[CalamineWorkbook, Callable[[str], Appearance], bool]]:
    """The values, each sheet's appearance, and whether the first holds the merged cells.

    The content tells the format, since a workbook's suffix is often another format's.
    """
    stored, has_merges = content(file), True
    appearance_of: Callable[[str], Appearance] = partial(excel.xls_appearance, stored)
    try:
        if stored.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(stored)) as archive:
                require_unpacked_size(archive, file)
                excel.require_extent(archive, str(file))
                appearance_of = partial(excel.xlsx_appearance, stored)
                if "content.xml" in archive.namelist():
                    appearance_of = ods.ods_appearances(archive, str(file)).__getitem__
                    has_merges = False
        with CalamineWorkbook.from_filelike(io.BytesIO(stored)) as book:
            yield book, appearance_of, has_merges
    except (*_DAMAGE, LookupError, ValueError) as error:
        advice = "Save it again as xlsx, with no password."
        raise table_error(file, f"this is not a readable workbook ({error}). {advice}") from None
