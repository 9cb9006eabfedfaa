"""Dates as people write them, as days since 1970. The time of day is dropped."""

import datetime
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.data.parsing.column import Column
from hepafed_shared.data.parsing.mapping import DateOrder
from hepafed_shared.data.readers.cells import Cells, Table, Texts, matching

_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first", "year-first")
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_SERIAL_EPOCH = datetime.date(1899, 12, 30).toordinal() - _EPOCH
_CLOCK = (
    r"(?i)(,? +(at +)?|T|:)\d{1,2}:\d\d(:\d\d([.,]\d+)?)? *([ap]\.?m\.?)?"
    r" *(Z|UTC|GMT)?([+-]\d\d(:?\d\d)?)?$"
)
_SERIAL = r"^\d{5}([.,]\d+)?$"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *")
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {name[:end]: at + 1 for at, name in enumerate(_MONTH_NAMES) for end in (3, 4, None)}
_THREE_NUMBERS = r"^\d{1,2}[-/. ]+\d{1,2}[-/. ]+(\d\d|\d{4})\b"


def looks_like_dates(cells: Cells) -> bool:
    """Whether most of the column's texts that have a digit are dates in some order."""
    sample = cells.texts.filter(matching(cells.texts, r"\d"))[:200]
    return bool(len(sample)) and bool(np.isfinite(_readings(sample)).any(axis=1).mean() > 0.5)


def read_dates(column: Column, order: DateOrder | None, context: Callable[[], set[int]]) -> Floats:
    """Each row's day. `context` gives the orders that fit all of the table's dates."""
    texts, where = column.cells.texts, column.where
    readings, serial = _readings(texts), matching(texts, _SERIAL)
    absent = column.marked(np.isnan(np.fmax.reduce(readings, axis=1)) | bool(column.marks))
    readings[absent] = np.nan
    if order == "serial":
        whole = pc.utf8_slice_codeunits(texts.filter(serial), 0, 5).cast("float64").to_numpy()
        readings[serial] = whole[:, None] + _SERIAL_EPOCH
    if order in _ORDERS:
        days, ambiguous = readings[:, _ORDERS.index(order)], np.zeros(len(texts), bool)
    else:
        days, ambiguous = _in_the_only_order(readings, context)
    advice = f'Set dates = "day-first", "month-first" or "year-first" in {where}.'
    column.refuse(ambiguous, f"the order of day and month is in doubt. {advice}")
    unread = np.isnan(days) & ~ambiguous & ~absent
    advice = f'If it is a spreadsheet\'s day number, set dates = "serial" in {where}.'
    column.refuse(unread & serial, f"not a date. {advice}")
    setting = f' with dates = "{order}"' if order else ""
    column.refuse(unread & ~serial, f"not a date{setting}. Write it as in 2024-01-31.")
    return np.where(absent, np.nan, days)[column.cells.codes]


def _in_the_only_order(readings: Floats, context: Callable[[], set[int]]) -> tuple[Floats, Bools]:
    """The days, and which are ambiguous: 01/02/2024 is, unless one order alone fits every date."""
    fitting = _fitting(readings)
    if len(fitting) > 1 and _differ(readings[:, sorted(fitting)]).any():
        fitting = fitting & context() or fitting
    if fitting:
        ambiguous = _differ(readings[:, sorted(fitting)])
    else:  # Some dates are day-first and others month-first, so none of them can be trusted.
        ambiguous = np.isfinite(readings).any(axis=1) & ~(readings == readings[:, :1]).all(axis=1)
    return np.where(ambiguous, np.nan, readings[:, min(fitting, default=0)]), ambiguous


def date_orders(table: Table) -> set[int]:
    fitting = set(range(len(_ORDERS)))
    for cells in table.columns:
        if matching(cells.texts[:200], _THREE_NUMBERS).any() and looks_like_dates(cells):
            fitting &= _fitting(_readings(cells.texts))
    return fitting


def _fitting(readings: Floats) -> set[int]:
    """The orders in which every date can be read."""
    valid = np.isfinite(readings)
    return set(np.flatnonzero(valid[valid.any(axis=1)].all(axis=0)).tolist())


def _differ(readings: Floats) -> Bools:
    differ: Bools = np.ptp(readings, axis=1) > 0
    return differ


def _readings(texts: Texts) -> Floats:
    """Each text's day in each of the orders."""
    days = pc.replace_substring_regex(texts, _CLOCK, "").dictionary_encode()
    read = np.array([_read(text) for text in days.dictionary.to_pylist()], float)
    readings: Floats = read.reshape(-1, len(_ORDERS))[days.indices.to_numpy()]
    return readings


def _read(text: str) -> list[float]:
    text = _WEEKDAY.sub("", unicodedata.normalize("NFKC", text).lower())
    if compact := re.fullmatch(r"((?:18|19|20|21)\d\d)(\d\d)(\d\d)(t?\d{6}z?|\.0)?", text):
        return [_day(*compact.group(1, 2, 3))] * 3
    parts = re.findall(
        r"[a-z]+|\d+|[^-/.,\s年月日]", re.sub(r"(?<=\d)(st|nd|rd|th)\b| of", "", text)
    )
    if len(parts) != 3:
        return [np.nan] * 3
    first, second, third = parts
    if len(first) == 4 and first.isdecimal():
        return [_day(first, second, third)] * 3
    if first in _MONTHS:
        return [_day(third, first, second)] * 3
    if second in _MONTHS:
        return [_day(third, second, first)] * 3
    return [_day(third, second, first), _day(third, first, second), _day(first, second, third)]


def _day(year: str, month: str, day: str) -> float:
    try:
        number = int(year)
        if len(year) == 2:  # The latest such year that is not in the future.
            now = datetime.date.today().year
            number = now - (now - number) % 100
        elif len(year) != 4:
            return np.nan
        return (
            datetime.date(number, _MONTHS.get(month) or int(month), int(day)).toordinal() - _EPOCH
        )
    except (ValueError, OverflowError):
        return np.nan
