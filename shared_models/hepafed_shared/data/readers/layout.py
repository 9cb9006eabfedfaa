"""Where the table lies on a page that also has titles, empty rows and notes."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import median_high

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools
from hepafed_shared.data.readers.cells import Table, matching, name_key
from hepafed_shared.data.readers.problems import quoted
from hepafed_shared.study import units

HEAD_ROWS = 100
"""The header is looked for in this many rows."""

_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|median|合计|总计|平均值?)(\W.*)?", re.I
)
_NUMBER = r"[<>=+-]* ?\d[\d.,]*"
_OTHER_UNIT = re.compile(r"(?i)^°[cf]$|\w/(m2|m²|min|h|d|day|kg)\b|^(points|score|fl|pg)$")
_NOTE = re.compile(r"^([#*]|备?注)|: |\S\s+\S+\s+\S|\d (rows|records)\b")


def find_header(head: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[int, int]:
    """The header's position in `head`, and how many of the expected names it holds.

    Without any expected name, it is the first row that is about as full as those below it.
    """
    keys = {name_key(name) for name in expected} - {""}
    filled = [[cell for cell in row if cell.strip()] for row in head]
    if not any(filled):
        return 0, 0
    if keys:
        found = [len(keys.intersection(map(name_key, row))) for row in filled]
        if max(found):
            return found.index(max(found)), max(found)
    counts = [len(row) for row in filled if row]
    usual, widest = median_high(counts[-20:]), max(counts)
    enough = max(0.75 * usual, min(2, widest), 0.5 * widest)
    return next(position for position, row in enumerate(filled) if len(row) >= enough), 0


def is_note(text: str) -> bool:
    """Whether a row's only cell reads as a remark, which no id or value does."""
    return bool(_NOTE.search(text))


def trimmed(table: Table) -> Table:
    """The table without its empty rows, its row of units and the notes below it.

    A row of totals is left out if its figures bear it out, and is otherwise a fault.
    """
    filled = np.zeros(len(table), np.int32)
    for cells in table.columns:
        filled += cells.filled
    kept = filled > 0
    faults = list(table.faults)
    for row in np.flatnonzero(kept)[::-1][:HEAD_ROWS]:
        first = next(text for cells in table.columns if (text := cells.text(row)))
        if filled[row] == 1 and len(table.columns) > 1 and is_note(first):
            kept[row] = False
        elif _TOTAL.fullmatch(first) and _stands_alone(table, row):
            kept[row] = False
            if not _sums_up(table, row, kept):
                message = "looks like a summary of the rows above. Delete the row."
                faults.append(([int(table.rows[row])], f"{quoted([first])} {message}"))
        else:
            break
    if kept.any() and (stated := _units_in(table, int(kept.argmax()))) is not None:
        kept[kept.argmax()] = False
        columns = [
            replace(one, unit=stated.get(at, one.unit)) for at, one in enumerate(table.columns)
        ]
        table = replace(table, columns=columns)
    return table if kept.all() else replace(table.take(kept), faults=faults)


def _units_in(table: Table, row: int) -> dict[int, str] | None:
    """By column, if the row is one of units: it has no number, and a unit above some numbers.

    A row of dashes is one that gives none.
    """
    texts = [
        re.sub(r"^in |^[(\[（](.*)[)\]）]$", r"\1", cells.text(row)).strip()
        for cells in table.columns
    ]
    if not "".join(texts).strip("-–—"):
        return {}
    if any(re.fullmatch(_NUMBER, text) for text in texts):
        return None
    return {
        at: text
        for at, (text, cells) in enumerate(zip(texts, table.columns, strict=True))
        if units.is_unit(text) or _OTHER_UNIT.search(text)
        if 2 * matching(cells.texts, f"^{_NUMBER}$")[cells.codes].sum() >= cells.filled.sum()
    } or None


def _sums_up(table: Table, row: int, above: Bools) -> bool:
    """Whether each of the row's numbers is its column's sum, mean or median, as it is rounded."""
    verdicts = []
    for cells in table.columns:
        if re.fullmatch(r"-?\d+([.,]\d+)?", text := cells.text(row)):
            texts = pd.Series(cells.texts.to_pylist()).str.replace(",", ".")
            numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)[cells.codes]
            summaries = pd.Series(numbers[above]).agg(["sum", "mean", "median"]).to_numpy()
            rounding = 0.51 * 10.0 ** -min(len(re.split("[.,]", f"{text}.")[1]), 6)
            verdicts.append(bool((abs(summaries - numbers[row]) <= rounding).any()))
    return bool(verdicts) and all(verdicts)


def _stands_alone(table: Table, row: int) -> bool:
    """Whether the row's first text occurs nowhere else in its column, as a level would."""
    cells = next(cells for cells in table.columns if cells.text(row))
    return int(np.count_nonzero(cells.codes == cells.codes[row])) == 1
