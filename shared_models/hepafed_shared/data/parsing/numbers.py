"""Numbers as people write them: 1.5, 1,5, 1 234,5 and <0.5."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.data.parsing.bounds import SIGNS
from hepafed_shared.data.parsing.column import Column
from hepafed_shared.data.parsing.mapping import DecimalMark
from hepafed_shared.data.readers.cells import Table, Texts, matching

_TO_ASCII = str.maketrans(
    "０１２３４５６７８９．，＋－＜＞＝％−–\u00a0\u202f\u2009’", "0123456789.,+-<>=%--   '"
) | str.maketrans({"≤": "<=", "≦": "<=", "≥": ">=", "≧": ">="})
_THOUSANDS = r"[1-9]\d{0,2}\.\d{3}$"
_BOTH_MARKS = r"\d[.,]\d{3}[.,]\d"


def read_numbers(
    column: Column,
    decimal: DecimalMark | None,
    unit: str | None,
    context: Callable[[], set[str]],
) -> tuple[Floats, Ints]:
    """Each row's number, and the sign that makes it a bound, if any, as in `SIGNS`.

    `context` gives the decimal marks that the whole table shows.
    """
    # Stata's encode and R's factors turn numbers into the labels of 1, 2, 3 and so on.
    labels = pa.array(list(column.cells.labels.values()), pa.string())
    column = column.coded() if np.isnan(_read(labels, ".")).any() else column.labelled()
    cells, where = column.cells, column.where
    signs, ambiguous = np.zeros(len(cells.texts), np.int8), np.zeros(len(cells.texts), bool)
    values = _plain(cells.texts, cells.stored, decimal)
    if values is None:
        texts, signs = _bare(cells.texts, unit)
        values, ambiguous = _either_way(texts, cells.stored, decimal, context)
    unread = np.isnan(values)
    limited = (signs != 0) & ~unread
    absent = column.marked(unread | limited)
    codes = [float(mark) for mark in column.marks if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", mark)]
    absent |= np.isin(values, codes) & ~limited
    column.refuse(
        ambiguous & ~absent,
        f'this could be a decimal or thousands. Set decimal = "," or decimal = "." in {where}.',
    )
    setting = f' with decimal = "{decimal}"' if decimal else ""
    column.refuse(
        unread & ~ambiguous & ~absent,
        f"not a number{setting}. Correct it, or list it under missing in {where}.",
    )
    return np.where(absent, np.nan, values)[cells.codes], (signs * (limited & ~absent))[cells.codes]


def decimal_marks(table: Table) -> set[str]:
    """The decimal marks that the table's columns of numbers show beyond doubt."""
    shown: set[str] = set()
    for cells in table.columns:
        typed = cells.texts.filter(~cells.stored)[:10_000]
        typed = typed.filter(matching(typed, r"\d"))
        point, comma = _read(typed, "."), _read(typed, ",")
        if not (np.isnan(point) & np.isnan(comma)).any():
            shown |= _shown(point, comma)
    # Semicolons and tabs are what spreadsheets write where the point groups thousands.
    return shown or ({"."} if table.delimiter in (",", None) else set())


def _plain(texts: Texts, stored: Bools, decimal: DecimalMark | None) -> Floats | None:
    """The quick way, for numbers as a program writes them. None if any needs a closer look."""
    try:
        values = pc.if_else(pc.equal(texts, ""), "nan", texts).cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if not stored.all() and decimal != ".":
        pointed = texts.filter(pc.match_substring(texts, "."))
        if len(pointed) and (decimal or matching(pointed[:1000], f"^[+-]?{_THOUSANDS}").all()):
            return None
    return np.where(np.isfinite(values), values, np.nan)


def _either_way(
    texts: Texts, stored: Bools, decimal: DecimalMark | None, context: Callable[[], set[str]]
) -> tuple[Floats, Bools]:
    """The values, and which texts are ambiguous.

    Without a setting, "1,234" and "1.234" are read as decimals where the other cells show that
    mark and no other. They are read as thousands only in a column with a cell like "1,234.5".
    """
    point = _read(texts, ".")
    comma = np.where(stored, point, _read(texts, ","))
    if decimal:
        return point if decimal == "." else comma, np.zeros(len(point), bool)
    values = np.where(np.isnan(point), comma, point)
    ambiguous = np.abs(point - comma) > 0
    if ambiguous.any() and len(shown := _shown(point, comma) or context()) == 1:
        mark = min(shown)
        settled = ambiguous & (matching(texts, f"[{mark}]") | matching(texts, _BOTH_MARKS).any())
        values = np.where(settled, point if mark == "." else comma, values)
        ambiguous &= ~settled
    return np.where(ambiguous, np.nan, values), ambiguous


def _shown(point: Floats, comma: Floats) -> set[str]:
    only = {".": ~np.isnan(point) & np.isnan(comma), ",": ~np.isnan(comma) & np.isnan(point)}
    return {mark for mark, found in only.items() if found.any()}


def _bare(texts: Texts, unit: str | None) -> tuple[Texts, NDArray[np.int8]]:
    """The texts in ASCII without a unit or the sign of a bound, and those signs."""
    odd, signs = matching(texts, r"[^-+.,0-9]|\d\+$"), np.zeros(len(texts), np.int8)
    if odd.any():
        suffix = unit if unit and not unit[0].isdecimal() else ""
        written = [text.translate(_TO_ASCII) for text in texts.filter(odd).to_pylist()]
        bare = pa.array([text.removesuffix(suffix).strip() for text in written], pa.string())
        bare = pc.replace_substring_regex(bare, r"^(\d\d+)\+$", r">=\1")
        signs[odd] = sum(side * matching(bare, f"^{sign}[^=]") for sign, side in SIGNS.items())
        texts = pc.replace_with_mask(texts, odd, pc.replace_substring_regex(bare, "^[<>]=? *", ""))
    return texts, signs


def _read(texts: Texts, mark: str) -> Floats:
    """The values if `mark` is the decimal mark; NaN where a text cannot be read so."""
    groups = ", '" if mark == "." else ". '"
    whole = rf"\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+"
    valid = matching(texts, rf"^[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$")
    plain = texts.filter(valid)
    for group in groups:
        plain = pc.replace_substring(plain, group, "")
    values = np.full(len(texts), np.nan)
    values[valid] = pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)
