"""What a spreadsheet shows for a number, where that means something else than the number.

| Stored | Format      | Means                 |
|--------|-------------|-----------------------|
| 0.45   | 0%          | 45, in the unit %     |
| 70.3   | 000.00      | the text 070.30       |
| 0.5    | "<"0.0      | the text <0.5         |
| 250000 | 0,          | 250                   |
| 1.2    | 0.0" mg/dL" | 1.2, in the unit mg/dL |

A format that only rounds or groups digits changes nothing.
"""

import operator
import re
from dataclasses import dataclass, field
from functools import lru_cache

from hepafed_shared.data.readers.frames import Shown
from hepafed_shared.study import units

_SECTION = re.compile(r'((?:"[^"]*"|\\.|[^;])*)(?:;|$)')
_TOKEN = re.compile(r'(?i)"([^"]*)"|\\(.)|[_*].|\[[^]]*\]|(general|e[+-]0+|[0#?.,/%@])|(.)')
_CONDITION = re.compile(r"\[([<>=]{1,2}) *(-?\d+(?:\.\d+)?)\]")
_TESTS = {
    **{"<": operator.lt, "<=": operator.le, "=": operator.eq},
    **{">": operator.gt, ">=": operator.ge, "<>": operator.ne},
}
_MEANINGFUL = re.compile(r"[^\W\d_]|[<>≤≥]")


@dataclass
class Appearance:
    """What a sheet says about its cells besides their values, by row and column from 0."""

    formats: dict[tuple[int, int], str] = field(default_factory=dict)
    """Only those that are `telling`."""
    failures: dict[tuple[int, int], str] = field(default_factory=dict)
    merged: list[tuple[tuple[int, int], tuple[int, int]]] = field(default_factory=list)


@dataclass(frozen=True)
class _Section:
    """A format has one for positive numbers, and may have others for other numbers."""

    condition: tuple[str, float] | None
    prefix: str
    digits: str
    suffix: str
    scale: float

    def shown(self, value: float) -> tuple[object, str | None]:
        if not self.digits:  # An accountant's dash is still zero.
            return self.prefix or value, None
        number = float(f"{value * self.scale:.15g}")
        text = plain = f"{number:.15g}"
        if padded := re.fullmatch(r"(00+)(?:\.(0*)[#?]*)?", self.digits):
            whole, _, decimals = plain.partition(".")
            text = f"{whole.zfill(len(padded[1]))}.{decimals.ljust(len(padded[2] or ''), '0')}"
        elif re.fullmatch(r"0+(\\[-.]0+)+", self.digits) and plain.isdecimal():
            places = self.digits.replace("\\", "").replace("0", "{}")
            figures = plain.zfill(places.count("{"))
            spare = len(figures) - places.count("{")
            text = figures[:spare] + places.format(*figures[spare:])
        unit = self.suffix if units.is_unit(self.suffix) else None
        changes = self.suffix == "+" or (self.scale != 1 and not unit)
        text = f"{self.prefix}{text.rstrip('.')}{self.suffix if changes else ''}"
        return number if text == plain else Shown(text), unit


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[_Section]:
    written = _SECTION.findall(code)[:-1][:3]
    usual = {2: [(">=", 0.0)], 3: [(">", 0.0), ("<", 0.0)]}.get(len(written), [])
    sections = []
    for text, default in zip(written, [*usual, None, None], strict=False):
        stated = _CONDITION.search(text)
        condition = (stated[1], float(stated[2])) if stated and stated[1] in _TESTS else default
        if "@" not in text or len(written) == 1:
            sections.append(_section(text, condition))
    return sections


def _section(text: str, condition: tuple[str, float] | None) -> _Section:
    prefix = digits = suffix = ""
    scale = 1.0
    for quoted, escaped, placeholder, other in _TOKEN.findall(text):
        scale *= 100 if placeholder == "%" else 1
        if placeholder and placeholder != "%" and not (suffix.strip("-. ") and placeholder == "/"):
            digits += (f"\\{suffix}" if suffix in ("-", ".") else "") + placeholder
            suffix = ""
        elif digits:
            suffix += quoted + escaped + placeholder + other
        else:
            prefix += quoted + escaped + placeholder + other
    if thousands := re.search(r"(?<=[0#?]),+(?=\.|$)", digits):
        scale, digits = scale / 1000 ** len(thousands[0]), digits.replace(",", "")
    suffix = "%" if "%" in prefix else suffix.strip(" ()")
    return _Section(condition, prefix if _MEANINGFUL.search(prefix) else "", digits, suffix, scale)


def shown(value: float, code: str) -> tuple[object, str | None]:
    """The number or the text that the cell shows, and the unit that it shows beside it."""
    for section in _sections(code):
        if section.condition is None or _TESTS[section.condition[0]](value, section.condition[1]):
            return section.shown(value)
    return value, None


@lru_cache(maxsize=1024)
def telling(code: str) -> bool:
    """Whether some number means something else in this format. Dates are read as dates."""
    dated = re.search(r"(?i)[dmyhs]", re.sub(r'"[^"]*"|\\.|[_*].|\[[^]]*\]', "", code))
    return not dated and any(section.shown(1.0) != (1.0, None) for section in _sections(code))
