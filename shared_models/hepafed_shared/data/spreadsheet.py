"""CSV files that are meant to be opened in a spreadsheet."""

import csv
import io
from collections.abc import Iterable


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula. The reader drops the apostrophe."""
    return f"'{cell}" if cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in ("\t", "\r") else cell


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """With a byte order mark, without which Excel misreads UTF-8."""
    stream = io.StringIO()
    csv.writer(stream).writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return f"\ufeff{stream.getvalue()}"
