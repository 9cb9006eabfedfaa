"""Findings as one HTML file that needs no network, with each table and figure also as a file."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from hepafed_server.report.drawing import svg
from hepafed_server.report.findings import Figure, Finding, Part, Table
from hepafed_server.report.look import templates
from hepafed_shared.data.spreadsheet import csv_text

_UNBROKEN = re.compile(
    r"(\([-−+\d.,%]+ to [-−+\d.,%]+\)|\(n = [\d,]+\)|[\d,]+ \([\d.]+%\)|[<>] [\d.]+)"
)
_NEGATIVE = re.compile(r"[-−]([0-9]+(?:\.[0-9]+)?)")
_LONG_WORD = re.compile(r"\S{24}")


class _Placed(NamedTuple):
    part: Part
    file: str = ""
    drawing: Markup | None = None


def write_page(
    path: Path,
    title: str,
    findings: Sequence[Finding],
    *,
    subtitle: str = "",
    synthetic: bool = False,
) -> None:
    """Writes the page at `path`, and tables/*.csv and figures/*.svg beside it."""
    files = _Files(path.parent, synthetic)
    sections = [(f.title, [files.place(p) for p in f.parts]) for f in findings if f.parts]
    template = templates(__package__).get_template("page.html")
    page = template.render(
        title=title,
        subtitle=subtitle,
        synthetic=synthetic,
        headlines=[line for f in findings for line in f.headline.split("\n") if line],
        sections=sections,
        pieces=_UNBROKEN.split,
        has_long_word=_LONG_WORD.search,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


def _value(cell: str) -> str | Decimal:
    """A negative number as a number, which a spreadsheet need not be kept from running."""
    return Decimal(f"-{found[1]}") if (found := _NEGATIVE.fullmatch(cell)) else cell


class _Files:
    def __init__(self, folder: Path, synthetic: bool) -> None:
        self._folder, self._stamp = folder, "Synthetic patients" if synthetic else ""
        self._taken: set[str] = set()

    def place(self, part: Part) -> _Placed:
        if isinstance(part, Table):
            file, width = self._claim("tables", part.name, "csv"), len(part.columns)
            rows = [[*map(_value, row), *[""] * (width - len(row))] for row in part.rows]
            text = csv_text([part.columns, *rows])
            (self._folder / file).write_text(text, encoding="utf-8", newline="")
            return _Placed(part, file)
        if isinstance(part, Figure):
            file = self._claim("figures", part.name, "svg")
            drawing = svg(part.draw, part.size, file, self._stamp)
            (self._folder / file).write_text(drawing, encoding="utf-8")
            return _Placed(part, file, drawing)
        return _Placed(part)

    def _claim(self, kind: str, name: str, suffix: str) -> str:
        """A path of its own on any file system, whatever a user called the outcome in `name`."""
        stem = re.sub(r"\W+", "-", name.casefold()).strip("-")[:60] or kind
        file, copy = f"{kind}/{stem}.{suffix}", 1
        while file in self._taken:
            copy += 1
            file = f"{kind}/{stem}-{copy}.{suffix}"
        self._taken.add(file)
        (self._folder / kind).mkdir(parents=True, exist_ok=True)
        return file
