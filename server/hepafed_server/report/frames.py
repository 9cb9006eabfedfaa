"""A report's tables as DataFrames. They hold what is printed, so nothing that it withholds."""

import csv
import io
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pandas as pd

from hepafed_server.report.findings import Finding, Table, free_stem
from hepafed_server.report.table_layout import as_csv
from hepafed_shared.data.spreadsheet import as_text
from hepafed_shared.errors import HepafedError
from hepafed_shared.text import decode

_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_INTERVAL = rf" \((?P<low>{_NUMBER})%? to (?P<high>{_NUMBER})%?\)"
_ESTIMATE = rf"^\s*(?P<value>{_NUMBER})%?(?:{_INTERVAL}|(?=$| \(|[⁰¹²³⁴-⁹]))"


def frames_of(findings: Iterable[Finding]) -> dict[str, pd.DataFrame]:
    """By the names of their CSV files."""
    frames: dict[str, pd.DataFrame] = {}
    for part in (part for finding in findings for part in finding.parts):
        if isinstance(part, Table):
            text = as_csv(part, list(filter(None, part.note.split("\n"))))
            frames[free_stem(part.name, frames, "tables")] = _frame(text)
    return frames


def load_tables(path: str | PathLike[str]) -> dict[str, pd.DataFrame]:
    """Each table of a run's output folder, by the name of its file in tables/."""
    if not (found := sorted(Path(path, "tables").glob("*.csv"))):
        raise HepafedError(f"{path} has no tables. Give the output folder of a run.")
    return {file.stem: _frame(decode(file.read_bytes())) for file in found}


def estimates(column: "pd.Series[str]") -> pd.DataFrame:
    """A column's figures as numbers, and NaN where a cell has none. Percentages stay out of 100.

    >>> estimates(pd.Series(["0.81 (0.75 to 0.87)", "1,227 (21.4%)", "withheld¹", "< 0.001"]))
         value   low  high
    0     0.81  0.75  0.87
    1  1227.00   NaN   NaN
    2      NaN   NaN   NaN
    3      NaN   NaN   NaN
    """
    plain = column.str.replace("−", "-").str.replace(r"(?<=\d),(?=\d{3})", "", regex=True)
    return plain.str.extract(_ESTIMATE).astype(float)


def _frame(text: str) -> pd.DataFrame:
    """Cells are text, as a site named 007 must be. The notes are in `attrs["notes"]`."""
    lines = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""))
    columns, *rows = ([_unguarded(cell) for cell in line] for line in lines)
    end = max((at for at, row in enumerate(rows) if not any(row)), default=len(rows))
    frame = pd.DataFrame(rows[:end], columns=columns, dtype=str)
    frame.attrs["notes"] = [row[0] for row in rows[end + 1 :]]
    return frame


def _unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell
