"""CSV and TSV files."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hepafed_shared.arrays import Ints
from hepafed_shared.data.readers.cells import Cells, Fault, Table, matching
from hepafed_shared.data.readers.entries import Entry, content
from hepafed_shared.data.readers.layout import HEAD_ROWS, find_header, is_note
from hepafed_shared.data.readers.limits import require_size
from hepafed_shared.data.readers.problems import table_error
from hepafed_shared.text import decode

_HEAD_CHARACTERS = 2**20
_OPEN_QUOTE = 'a cell opens a quotation mark (") and does not close it, which hides later rows.'


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    headers: list[str]
    header_row: int
    start: int
    """Where in the text the rows begin."""
    fit: tuple[float, ...]
    """Greater for the delimiter that finds more expected names, then more even rows."""


def read_delimited(path: Entry, expected: Collection[str], encoding: str | None) -> Table:
    try:
        text = decode(content(path), encoding).rstrip("\x1a")
    except UnicodeError:
        advice = 'Save it as CSV in UTF-8, or set encoding = "…" in the site\'s mapping file.'
        raise table_error(path, f"this is not text in {encoding or 'UTF-8'}. {advice}") from None
    head = text[:_HEAD_CHARACTERS]
    layout = max((_layout(head, mark, expected) for mark in ",;\t|"), key=lambda one: one.fit)
    if not layout.headers:
        raise table_error(path, "there is no table in it.")
    require_size(path, text.count("\n"), len(layout.headers))
    text += "\n"
    body = memoryview(text.encode())[len(text[: layout.start].encode()) :]
    del text
    try:
        columns, rows, faults = _split(body if len(body) else memoryview(b"\n"), layout)
    except (pa.ArrowInvalid, csv.Error):
        raise table_error(path, f"a row is too long to read. Perhaps {_OPEN_QUOTE}") from None
    return Table(str(path), layout.headers, columns, rows, layout.delimiter, faults)


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in row]


def _layout(head: str, delimiter: str, expected: Collection[str]) -> _Layout:
    stream = io.StringIO(head, newline="")
    rows, ends = [], []
    with suppress(csv.Error):  # The rows before one that is too long may hold the header.
        for row in islice(_rows(stream, delimiter), HEAD_ROWS):
            rows.append(row)
            ends.append(stream.tell())
    if not any(map(any, rows)):
        return _Layout(delimiter, [], 0, 0, ())
    position, found = find_header(rows, expected)
    headers = rows[position]
    whole = rows if len(head) < _HEAD_CHARACTERS else rows[:-1]
    below = [row for row in whole[position + 1 :] if any(row)]
    widths = Counter(map(len, below))
    # Some exports end the header with a delimiter and not the rows, or the other way round.
    if len(widths) == 1:
        width = min(widths)
        if not any(headers[width:]) and not any(any(row[len(headers) :]) for row in below):
            headers = (headers + [""] * width)[:width]
    evenness = widths[len(headers)] / len(below) if below else 1
    fit = (found, len(headers) > 1, evenness, len(headers))
    return _Layout(delimiter, headers, position + 1, ends[position], fit)


def _split(body: memoryview, layout: _Layout) -> tuple[list[Cells], Ints, list[Fault]]:
    uneven: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number + layout.header_row] = row.text
        return "skip"

    names = [str(position) for position in range(len(layout.headers))]
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        # Arrow numbers the rows that it sets aside only when it reads in one thread.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string())),
            auto_dict_max_cardinality=2**31 - 1,
        ),
    )
    rows = np.arange(parsed.num_rows + len(uneven)) + layout.header_row + 1
    rows = rows[~np.isin(rows, list(uneven))]
    columns = [Cells.of(column) for column in parsed.columns]
    faults = _uneven_rows(uneven, layout) + _open_quotes(columns, layout.delimiter, rows)
    return columns, rows, faults


def _uneven_rows(uneven: dict[int, str], layout: _Layout) -> list[Fault]:
    """To pad or cut such a row could move its values into the wrong columns."""
    found: dict[str, list[int]] = {}
    for number, text in uneven.items():
        cells = next(_rows([text[:100_000]], layout.delimiter), [])
        if text.count('"') % 2 and "\n" in text:
            found.setdefault(_OPEN_QUOTE, []).append(number)
        elif any(cells) and not (len(cells) < min(3, len(layout.headers)) and is_note(cells[0])):
            more = len(cells) > len(layout.headers)
            cause = f"a {layout.delimiter!r} inside a value" if more else "a lost cell"
            message = f"{'more' if more else 'fewer'} cells than the header's "
            found.setdefault(f"{message}{len(layout.headers)}. Look for {cause}.", []).append(
                number
            )
    return [(numbers, message) for message, numbers in found.items()]


def _open_quotes(columns: list[Cells], delimiter: str, rows: Ints) -> list[Fault]:
    """The rows with a cell that runs on over as many delimiters as a whole row has."""
    swallowing = np.zeros(len(rows), bool)
    for cells in columns:
        suspects = matching(cells.texts, r"[\r\n]")
        for code in np.flatnonzero(suspects):
            suspects[code] = cells.texts[code].as_py().count(delimiter) >= len(columns) - 1
        swallowing |= suspects[cells.codes]
    return [(rows[swallowing].tolist(), _OPEN_QUOTE)] if swallowing.any() else []
