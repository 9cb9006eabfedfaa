"""Findings as one HTML file that needs no network, with each table and figure also as a file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hepafed_server.report.drawing import PHONE_WIDTH
from hepafed_server.report.findings import Figure, Finding, Listing, Part, Table, free_stem
from hepafed_server.report.look import templates
from hepafed_server.report.rendering import drawn, inline, pdf, svg
from hepafed_server.report.table_layout import Layout, as_csv, laid_out
from hepafed_shared.forking import results_of

_UNBROKEN = re.compile(
    r"(\([-−+\d.,%]+ to [-−+\d.,%]+\)|\(n = [\d,]+\)|[\d,]+ \([\d.]+%\)|[<>] [\d.]+)"
)
_LONG_WORD = re.compile(r"\S{24}")
_SYNTHETIC = "Synthetic patients"
_FITS_A_PHONE = 4.4
"""In inches. A wider figure is drawn again for a phone."""
_FITS_HALF_A_PAGE = 6.6
"""In inches, once shrunk. A taller figure is printed at the end, so that it leaves no gap."""


@dataclass(frozen=True)
class _Numbered:
    label: str
    """Such as "Table 2"."""
    title: str
    note: str
    file: str

    @property
    def anchor(self) -> str:
        return self.label.lower().replace(" ", "-")


@dataclass(frozen=True)
class _Table(_Numbered):
    layout: Layout


@dataclass(frozen=True)
class _Figure(_Numbered):
    drawing: str
    phone: str | None
    tall: bool


def write_page(
    path: Path,
    title: str,
    findings: Sequence[Finding],
    *,
    subtitle: str = "",
    synthetic: bool = False,
) -> None:
    """Writes the page at `path`, and beside it the folders tables/ and figures/.

    Each table is a CSV file, and all are in a Word file named after the page. Each figure is an
    SVG and a PDF file.
    """
    stamp = _SYNTHETIC * synthetic
    figures = [part for f in findings for part in f.parts if isinstance(part, Figure)]
    drawings = results_of([partial(_drawings, figure, stamp) for figure in figures])
    files = _Files(path.parent, stamp, iter(drawings))
    sections = [(f.title, [files.place(p) for p in f.parts]) for f in findings if f.parts]
    template = templates(__package__).get_template("page.html")
    page = template.render(
        title=title,
        subtitle=subtitle,
        synthetic=synthetic,
        headlines=[line for f in findings for line in f.headline.split("\n") if line],
        sections=sections,
        word_file=files.write_word_file(path.stem, title),
        inline=inline,
        pieces=_UNBROKEN.split,
        has_long_word=_LONG_WORD.search,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


@dataclass(frozen=True)
class _Drawings:
    svg: str
    pdf: bytes
    phone: str | None
    tall: bool


def _drawings(figure: Figure, stamp: str) -> _Drawings:
    with drawn(figure.draw, figure.size, stamp) as whole:
        drawing, printed, phone = svg(whole), pdf(whole), None
    if figure.size[0] > _FITS_A_PHONE:
        with drawn(figure.draw, (PHONE_WIDTH, figure.size[1]), stamp) as narrow:
            phone = svg(narrow)
    return _Drawings(drawing, printed, phone, bool(whole.get_figheight() > _FITS_HALF_A_PAGE))


class _Files:
    """Numbers the tables and figures in reading order, and writes their files."""

    def __init__(self, folder: Path, stamp: str, drawings: Iterator[_Drawings]) -> None:
        self._folder, self._stamp, self._drawings = folder, stamp, drawings
        self._taken = defaultdict[str, set[str]](set)
        self._placed = Counter[str]()
        self._tables: list[_Table] = []

    def place(self, part: Part) -> str | Listing | _Table | _Figure:
        if isinstance(part, Table):
            return self._table(part)
        return self._figure(part) if isinstance(part, Figure) else part

    def write_word_file(self, stem: str, title: str) -> str | None:
        from hepafed_server.report.word import write_tables

        if not self._tables:
            return None
        file = f"tables/{stem}.docx"
        tables = [(f"{t.label}. {t.title}", t.layout, self._notes(t.note)) for t in self._tables]
        write_tables(self._folder / file, title, tables)
        return file

    def _table(self, table: Table) -> _Table:
        label, file = self._claim("Table", table.name, "csv")
        text = as_csv(table, self._notes(table.note))
        (self._folder / file).write_text(text, encoding="utf-8", newline="")
        self._tables.append(_Table(label, table.title, table.note, file, laid_out(table)))
        return self._tables[-1]

    def _figure(self, figure: Figure) -> _Figure:
        (label, file), own = self._claim("Figure", figure.name, "svg"), next(self._drawings)
        (self._folder / file).write_text(own.svg, encoding="utf-8")
        (self._folder / file).with_suffix(".pdf").write_bytes(own.pdf)
        return _Figure(label, figure.title, figure.note, file, own.svg, own.phone, own.tall)

    def _notes(self, note: str) -> list[str]:
        return [line for line in (*note.split("\n"), self._stamp and f"{self._stamp}.") if line]

    def _claim(self, kind: str, name: str, suffix: str) -> tuple[str, str]:
        """The next number, and a path of its own on any file system, whatever is in `name`."""
        folder = f"{kind.lower()}s"
        stem = free_stem(name, self._taken[folder], folder)
        self._taken[folder].add(stem)
        self._placed[kind] += 1
        (self._folder / folder).mkdir(parents=True, exist_ok=True)
        return f"{kind} {self._placed[kind]}", f"{folder}/{stem}.{suffix}"
