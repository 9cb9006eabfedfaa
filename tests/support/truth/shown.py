"""The numbers of results.json and of the tables, each of which knows whether it was checked."""

import re

import numpy as np

_NUMBER = re.compile(r"([<>] ?)?(?<![\w.])([-−]?\d{1,3}(?:,\d{3})+|[-−]?\d+)(\.\d+)?(%?)")
_STOCK = ["95% interval", "95% confidence", "95% CI", "95% prediction", "95% band", "95%)"]
"""Their digits are no result."""


class Tally:
    def __init__(self, names=()):
        self.wrong, self.items = [], []
        phrases = sorted([*names, *_STOCK], key=len, reverse=True)
        self.names = re.compile("|".join(r"\s+".join(map(re.escape, p.split())) for p in phrases))

    @property
    def unchecked(self):
        return [f"{item.where}: {item}" for item in self.items if not item.checked]


class Shown:
    """Something that needs a truth."""

    def __init__(self, tally, where, needed=True):
        self.tally, self.where, self.checked = tally, where, False
        if needed:
            tally.items.append(self)

    def holds(self, condition, expected):
        """For a truth that is no number: `median.holds(abs(rank - 0.5) < 0.02, f"rank {rank}")`."""
        self.checked = True
        if not np.all(condition):
            self.tally.wrong.append(f"{self.where}: shows {self}, but: {expected}")


class Number(Shown):
    """`rounding` is half its last digit's worth, and `bound` is "<" or ">" before it."""

    def __init__(self, tally, where, value, rounding=0.0, bound=""):
        super().__init__(tally, where)
        self.value, self.rounding, self.bound = value, rounding, bound

    def near(self, truth, within=0.0, relative=0.0):
        gap = self.value - truth
        gap = {"<": min(gap, 0), ">": max(gap, 0), "": gap}[self.bound]
        room = within + relative * abs(truth)
        self.holds(abs(gap) <= room + self.rounding + 1e-9, f"truth {truth:.6g} ± {room:.2g}")

    def __str__(self):
        return f"{self.bound}{self.value:g}"


class Entry:
    """A part of results.json. `value` is its plain content."""

    def __init__(self, tally, where, value):
        self.where, self.value, self.parts, self.number = where, value, {}, None
        if isinstance(value, dict | list):
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            self.parts = {key: Entry(tally, f"{where}.{key}", own) for key, own in pairs}
        elif isinstance(value, int | float) and not isinstance(value, bool):
            self.number = Number(tally, where, value)

    def __getitem__(self, key):
        return self.parts[key]

    def __contains__(self, key):
        return key in self.parts

    def __iter__(self):
        return iter(self.parts.values())

    def near(self, truth, within=0.0, relative=0.0):
        """`truth` is a number, a list, or a dictionary of some keys. Null needs no truth."""
        if self.number:
            self.number.near(truth, within, relative)
        elif isinstance(self.value, list):
            for part, own in zip(self, truth, strict=True):
                part.near(own, within, relative)
        elif isinstance(self.value, dict):
            for key in truth.keys() & self.parts:
                self[key].near(truth[key], within, relative)

    def holds(self, condition, expected):
        """For all of its numbers at once."""
        for index, number in enumerate(self.numbers()):
            number.holds(condition if index == 0 else True, expected)

    def numbers(self):
        return [self.number] if self.number else [n for part in self for n in part.numbers()]

    def matching(self, path, keys=()):
        if not path:
            if self.value is not None:
                yield self, keys
            return
        for key, part in self.parts.items():
            if path[0] in ("*", key):
                yield from part.matching(path[1:], (*keys, key) if path[0] == "*" else keys)


class Cell:
    """Text and its `numbers`. 12.5% is 0.125. Digits in the study's own names do not count."""

    def __init__(self, tally, where, text):
        self.where, self.text = f"{where} “{text.strip()}”", text.strip()
        self.label = self.text.rstrip("⁰¹²³⁴⁵⁶⁷⁸⁹˒, ")
        """Without the marks of footnotes."""
        self.numbers = []
        for bound, whole, decimals, percent in _NUMBER.findall(tally.names.sub(" ", text)):
            scale = 0.01 if percent else 1
            value = float(whole.replace(",", "").replace("−", "-") + decimals) * scale
            rounding = 0.5 * 10.0 ** -len(decimals[1:]) * scale
            self.numbers.append(Number(tally, self.where, value, rounding, bound.strip()))

    def near(self, *truths, within=0.0, relative=0.0):
        """Its numbers in order, beyond their rounding. Truths past the last number are spare."""
        for number, truth in zip(self.numbers, truths, strict=False):
            number.near(truth, within, relative)

    def says(self, text):
        """For words that hold digits, such as a level or a site's name."""
        for number in self.numbers:
            number.holds(self.label == text, f"expected “{text}”")


class Row:
    """`row[2]`, or `row["AUC"]` for the first column whose head begins so."""

    def __init__(self, cells, columns, heading):
        self.cells, self._columns = cells, columns
        self.heading = heading
        """The text of the subheading above it."""

    def __getitem__(self, key):
        if isinstance(key, str):
            key = next(at for at, head in enumerate(self._columns) if head.text.startswith(key))
        return self.cells[key]


class ShownTable:
    def __init__(self, tally, table):
        self.name, self.title, self.where = table.name, table.title, f"table {table.name}"
        self.columns = [Cell(tally, f"{self.where}, head", head) for head in table.columns]
        self.rows, self.headings = [], []
        for row in table.rows:
            heading = self.headings[-1].label if self.headings else ""
            keys = " / ".join(filter(None, [heading, *row[: max(1, table.keys)]]))
            cells = [
                Cell(tally, f"{self.where}, {keys}, {head}", text)
                for head, text in zip(table.columns, row, strict=False)
            ]
            if len(row) == 1:
                self.headings += cells
            else:
                self.rows.append(Row(cells, self.columns, heading))
