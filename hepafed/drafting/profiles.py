"""What one column of an undeclared table seems to be."""

import re
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats
from hepafed_shared.data.parsing.column import SAYS_MISSING, USUAL_MARKS
from hepafed_shared.data.parsing.conversion import stated_unit
from hepafed_shared.data.parsing.dates import looks_like_dates
from hepafed_shared.data.parsing.levels import NEGATIVES, level_key
from hepafed_shared.data.parsing.mapping import TableMapping
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.redcap import Field
from hepafed_shared.data.readers.cells import Table, matching
from hepafed_shared.study import units
from hepafed_shared.study.columns import Level, token
from hepafed_shared.study.data import Data
from hepafed_shared.study.file import toml_value

MOST_LEVELS = 20
CODE_WORD = "id|no|nr|num|number|code|cd|name"
_PLACES = (
    "site|hosp|hospital|centre|center|clinic|inst|institution|facility|practice|ward|region|country|"
    "cntry|state|province|district|county|city|physician|surgeon|race"
)
CODED = rf"(?<!\bin )(?<!\bto )\b({_PLACES}) ?({CODE_WORD})?$|\b(code|cd)$|医院|中心$|地区|省份"
"""The name of a column whose numbers only stand for places, people or kinds."""
_MOST_CODES = 7
"""More different whole numbers than this are a measurement, not codes."""

Kind = Literal[
    "number", "category", "date", "text", "empty", "constant", "faulty", "identifier", "unbounded"
]


@dataclass(frozen=True)
class Profile:
    name: str
    kind: Kind
    values: Floats
    """Numbers, or positions among the levels. For any other kind, 0 where a cell is filled."""
    distinct: int
    levels: tuple[Level, ...] = ()
    labels: tuple[str, ...] = ()
    """What each level stands for, where the levels are codes and a dictionary says."""
    missing: tuple[Level, ...] = ()
    title: str | None = None
    unit: str | None = None
    range: tuple[float, float] | None = None
    """As a dictionary gives it."""
    later: bool = False
    """Whether it is recorded again and again, or at a later visit."""

    @property
    def known(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    @property
    def written(self) -> list[Level]:
        """Each row's number or level."""
        if not self.levels:
            return list(self.values)
        return [np.nan if np.isnan(at) else self.levels[int(at)] for at in self.values]

    @property
    def words(self) -> list[str]:
        return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", self.name).lower().split()

    @property
    def meanings(self) -> tuple[str, ...]:
        return tuple(map(token, self.labels or self.levels))

    @property
    def listed(self) -> str:
        pairs = zip_longest(map(toml_value, self.levels), self.labels)
        return ", ".join(
            f"{code} ({toml_value(label)[1:-1]})" if label else code for code, label in pairs
        )

    def is_named(self, pattern: str) -> bool:
        """Whether `pattern` occurs in the name, written in lower case with spaces between words."""
        return re.search(pattern, " ".join(self.words)) is not None


def profile_of(table: Table, mapping: TableMapping, name: str) -> Profile:
    reader = Reader(table, mapping, Data(), [], "")
    percentages = matching(reader.cells(name).texts, r"\d *%$").any()
    numbers = reader.numbers(name, unit="%" if percentages else None)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    cells = reader.cells(name)
    if not reader.problems and len(distinct) > 1:
        found = Profile(name, "number", numbers, len(distinct), unit="%" if percentages else None)
        coded = found.is_named(CODED) and (distinct % 1 == 0).all()
        if coded and len(distinct) > MOST_LEVELS:
            return replace(found, kind="text")
        if percentages or not (coded or _are_codes(distinct, len(found.known))):
            return found
        positions = np.where(np.isnan(numbers), np.nan, np.searchsorted(distinct, numbers))
        codes = tuple(int(code) if code.is_integer() else float(code) for code in distinct)
        return Profile(name, "category", positions, len(distinct), codes)
    texts = cells.texts.to_pylist()
    keys = [level_key(text) for text in texts]
    # Beside "mild" and "severe", "none" is a level.
    marks = USUAL_MARKS if NEGATIVES & set(keys) or len(distinct) else USUAL_MARKS - {"none"}
    marks = marks - {"-"} if "+" in keys else marks
    spellings = {
        key: text for key, text in zip(keys[::-1], texts[::-1], strict=True) if key not in marks
    }
    filled = np.array([key in spellings for key in keys], bool)[cells.codes]
    found = Profile(name, "text", np.where(filled, 0.0, np.nan), len(spellings))
    if len(spellings) < 2:
        return replace(found, kind="constant" if spellings else "empty")
    if looks_like_dates(cells):
        return replace(found, kind="date")
    if len(distinct) > _MOST_CODES and np.count_nonzero(~np.isnan(numbers)) > filled.sum() / 2:
        return replace(found, kind="faulty")
    # Levels are written into the draft, so most patients must share theirs with others.
    if len(spellings) > min(MOST_LEVELS, max(2, filled.sum() / 4)) or filled.sum() < 4:
        return found
    if max(map(len, spellings)) > 60:
        return found
    levels = tuple(spellings[key] for key in sorted(spellings))
    return replace(found, kind="category", values=reader.levels(name, levels), levels=levels)


def _are_codes(distinct: Floats, count: int) -> bool:
    if len(distinct) > min(_MOST_CODES, max(2, count / 4)):
        return False
    halves = len(distinct) <= 3 and (distinct % 0.5 == 0).all()
    return bool(((distinct % 1 == 0).all() or halves) and np.median(np.abs(distinct)) < 10)


def as_declared(found: Profile, field: Field) -> Profile:
    """What REDCap's dictionary says of a column goes before what its values suggest."""
    unit = field.note if units.is_unit(field.note) else stated_unit(field.label)
    found = replace(found, title=field.label or None, unit=found.unit or unit)
    if field.identifier.lower().startswith("y"):
        return replace(found, kind="identifier")
    choices = {code: to for code, to in field.choices.items() if token(to) not in SAYS_MISSING}
    if len(choices) > 1 and found.kind != "constant":
        levels = tuple(
            int(code) if re.fullmatch(r"0|-?[1-9]\d*", code) else code for code in choices
        )
        places = pd.Index(list(map(token, levels))).get_indexer(
            pd.Index(list(map(token, found.written)))
        )
        labels = tuple(choices.values())
        missing = tuple(code for code in field.choices if code not in choices)
        found = replace(found, values=np.where(places < 0, np.nan, places), distinct=len(levels))
        return replace(found, kind="category", levels=levels, labels=labels, missing=missing)
    if field.validation.startswith(("number", "integer", "float", "int")) or field.kind in (
        "calc",
        "slider",
    ):
        ends = pd.to_numeric(pd.Series([field.low, field.high]), errors="coerce")
        low, high = ends.fillna(pd.Series([0, 100])) if field.kind == "slider" else ends
        values = pd.to_numeric(pd.Series(found.written), errors="coerce").to_numpy(float)
        if (
            low < high
            and found.kind in ("number", "category", "empty")
            and not ((values < low) | (values > high)).any()
        ):
            return replace(found, kind="number", values=values, levels=(), range=(low, high))
        return found if len(found.values) else replace(found, kind="unbounded")
    return (
        found
        if len(found.values)
        else replace(found, kind="date" if "date" in field.validation else "text")
    )
