"""A table's rows as a reader sees them, on the page and in Word, and as a CSV file."""

import re
from decimal import Decimal
from typing import NamedTuple

from hepafed_server.report.findings import Table
from hepafed_shared.data.spreadsheet import csv_text

_NUMBER = r"[-−+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?%?"
_FIGURES = re.compile(rf" *{_NUMBER}(?:(?: \(| to | ± |\) |, |; |\), ){_NUMBER})*\)?[⁰¹²³⁴-⁹˒, ]*")
_SIGNED = re.compile(r"[-−+][0-9]+(?:\.[0-9]+)?")
_WIDE = 6


class Row(NamedTuple):
    cells: list[str]
    """One alone is a subheading."""
    continued: bool = False
    """Whether it is in the group of the row above."""
    indented: bool = False


class Layout(NamedTuple):
    columns: list[str]
    rows: list[Row]

    @property
    def wide(self) -> bool:
        return len(self.columns) > _WIDE


def laid_out(table: Table) -> Layout:
    """Several key columns become subheadings, which leaves their width to the figures."""
    lifted, rows, above = table.keys if table.keys > 1 else 0, [], None
    for row in table.rows:
        keys = list(row[: table.keys])
        continued, above = bool(keys) and keys == above, keys
        if len(row) == 1 or (lifted and not continued):
            rows.append(Row([" · ".join(filter(None, row[: lifted or 1]))]))
        if len(row) > 1:
            cells = [_with_minus(cell).strip() for cell in row[lifted:]]
            cells += [""] * (max(2, len(table.columns) - lifted) - len(cells))
            if continued and not lifted:
                cells[0] = ""
            rows.append(Row(cells, continued, row[lifted].startswith(" ")))
    return Layout(list(table.columns[lifted:]), rows)


def as_csv(table: Table, notes: list[str]) -> str:
    """The notes follow the table, after an empty row."""
    rows = [*table.rows, *([[""]] if notes else []), *([note] for note in notes)]
    width = len(table.columns)
    cells = [[*map(_for_spreadsheet, row), *[""] * (width - len(row))] for row in rows]
    return csv_text([table.columns, *cells])


def _with_minus(cell: str) -> str:
    """In a cell of figures alone, so that no name is changed."""
    return re.sub("(?<!e)-", "−", cell) if _FIGURES.fullmatch(cell) else cell


def _for_spreadsheet(cell: str) -> str | Decimal:
    """A spreadsheet runs text that begins with a hyphen or a plus, but not with a true minus."""
    if _SIGNED.fullmatch(cell):
        return Decimal(cell.replace("−", "-"))
    return _with_minus(cell).removeprefix("+") if _FIGURES.fullmatch(cell) else cell
