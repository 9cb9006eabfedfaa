"""What an OpenDocument spreadsheet says about its cells besides their values."""

import math
from collections import defaultdict
from itertools import product
from xml.etree.ElementTree import Element, iterparse, parse
from zipfile import ZipFile

from hepafed_shared.data.readers.limits import MOST_COLUMNS, MOST_WORKBOOK_CELLS, require_at_most
from hepafed_shared.data.readers.number_formats import Appearance, telling

_TABLE, _STYLE, _NUMBER, _OFFICE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("table", "style", "datastyle", "office")
)


def ods_appearances(archive: ZipFile, source: str) -> dict[str, Appearance]:
    """By sheet. It also refuses a sheet whose repeated cells would exhaust the memory."""
    styles: dict[str, Element] = {}
    if "styles.xml" in archive.namelist():
        styles |= _named(parse(archive.open("styles.xml")).getroot())
    sheets: dict[str, Appearance] = {}
    sheet = _Sheet(styles, source)
    for _, element in iterparse(archive.open("content.xml")):
        if element.tag in (f"{_OFFICE}automatic-styles", f"{_OFFICE}styles"):
            styles |= _named(element)
        elif element.tag == f"{_TABLE}table-column":
            repeats = min(_count(element, "columns-repeated"), MOST_COLUMNS)
            sheet.defaults += [element.get(f"{_TABLE}default-cell-style-name")] * repeats
        elif element.tag == f"{_TABLE}table-row":
            sheet.add(element)
            element.clear()
        elif element.tag == f"{_TABLE}table":
            sheets[element.get(f"{_TABLE}name", "")], sheet = sheet.found, _Sheet(styles, source)
    return defaultdict(Appearance, sheets)


class _Sheet:
    def __init__(self, styles: dict[str, Element], source: str) -> None:
        self.found, self.defaults = Appearance(), list[str | None]()
        self._styles, self._source = styles, source
        self._codes: dict[str | None, str] = {}
        self._top = self._widest = 0

    def add(self, row: Element) -> None:
        rows, left = range(self._top, self._top + _count(row, "rows-repeated")), 0
        for cell in row:
            columns = range(left, left := left + _count(cell, "columns-repeated"))
            if (
                len(cell)
                or f"{_OFFICE}value-type" in cell.attrib
                or f"{_TABLE}formula" in cell.attrib
            ):
                self._widest = max(self._widest, left)
                require_at_most(
                    MOST_WORKBOOK_CELLS, rows.stop * self._widest, "cells", self._source
                )
                self._describe(cell, row.get(f"{_TABLE}default-cell-style-name"), rows, columns)
        self._top = rows.stop

    def _describe(self, cell: Element, default: str | None, rows: range, columns: range) -> None:
        kind, text = cell.get(f"{_OFFICE}value-type"), "".join(cell.itertext())
        if f"{_TABLE}formula" in cell.attrib and (
            text.startswith(("#", "Err:")) or not (kind or len(cell))
        ):
            self.found.failures |= dict.fromkeys(
                product(rows, columns), text or "(uncalculated formula)"
            )
        if (down := _count(cell, "rows-spanned")) > 1 and _count(cell, "columns-spanned") == 1:
            self.found.merged.append(((rows[0], columns[0]), (rows[0] + down - 1, columns[0])))
        for column in columns if kind in ("float", "percentage", "currency") else ():
            inherited = self.defaults[column] if column < len(self.defaults) else None
            name = cell.get(f"{_TABLE}style-name") or default or inherited
            if name not in self._codes:
                self._codes[name] = _code(self._styles, name)
            if telling(code := self._codes[name] or ("0%" if kind == "percentage" else "")):
                self.found.formats |= dict.fromkeys(product(rows, [column]), code)


def _named(root: Element) -> dict[str, Element]:
    cells = (one for one in root.iter() if one.get(f"{_STYLE}family") in (None, "table-cell"))
    return {name: one for one in cells if (name := one.get(f"{_STYLE}name"))}


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _code(styles: dict[str, Element], name: str | None) -> str:
    """A cell style's number format, as Excel would write it."""
    style = styles.get(name or "")
    if style is None:
        return ""
    number = styles.get(style.get(f"{_STYLE}data-style-name", ""))
    if number is None:
        return _code(styles, style.get(f"{_STYLE}parent-style-name"))
    sections = [
        f"[{rule.get(f'{_STYLE}condition', '').removeprefix('value()').replace('!=', '<>')}]"
        + _section(styles[rule.get(f"{_STYLE}apply-style-name", "")])
        for rule in number.findall(f"{_STYLE}map")
    ]
    return ";".join([*sections, _section(number)])


def _section(style: Element) -> str:
    code = ""
    for part in style:
        if part.tag == f"{_NUMBER}text":
            scales = style.tag == f"{_NUMBER}percentage-style" and "%" in (part.text or "")
            code += "%" if scales else '"' + (part.text or "").replace('"', "") + '"'
        elif part.tag == f"{_NUMBER}number":
            whole, decimals, factor = (
                int(part.get(f"{_NUMBER}{key}", 0))
                for key in ("min-integer-digits", "decimal-places", "display-factor")
            )
            digits = ["0"] * min(max(whole, 1), 30)
            for inset in part:
                digits[-int(inset.get(f"{_NUMBER}position", 1)) - 1] += f'"{inset.text}"'
            code += "".join(digits) + f".{'0' * min(decimals, 30)}".rstrip(".")
            code += "," * round(math.log(factor or 1, 1000))
        elif part.tag.startswith(_NUMBER) and part.tag != f"{_NUMBER}currency-symbol":
            code += "General"
    return code
