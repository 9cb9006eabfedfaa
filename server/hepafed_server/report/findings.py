"""What a section of the report is made of."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, Generic, TypeVar

from hepafed_server.report.drawing import Canvas
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

Result = TypeVar("Result")


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its CSV file."""
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    """As they are to be shown, after the cell rule. A row of one cell is a subheading, and a first
    cell that begins with a space is indented."""
    note: str = ""
    keys: int = 0
    """How many leading columns group the rows. The page shows each group's only once."""


@dataclass(frozen=True)
class Figure:
    name: str
    """The stem of its SVG and PDF files."""
    title: str
    draw: Callable[[Canvas], None]
    """It is called again for a phone, on a narrow figure. drawing.py has the means."""
    note: str = ""
    size: tuple[float, float] = (9.0, 3.6)
    """In inches."""


@dataclass(frozen=True)
class Listing:
    """Text to be shown as it is, such as the study file."""

    title: str
    text: str


Part = str | Table | Figure | Listing


@dataclass(frozen=True)
class Finding:
    """What stands under one heading of the report, with its part of results.json."""

    title: str
    parts: Sequence[Part] = ()
    """Paragraphs of plain text, tables and figures, in reading order."""
    results: Mapping[str, Any] = field(default_factory=dict)
    """Merged, key by key at every depth, into results.json."""
    headline: str = ""
    """What was found, in a few plain sentences, a line a paragraph. The page opens with these."""
    tripod: Sequence[str] = ()
    """The items of the TRIPOD+AI checklist that the section bears on, such as "20a"."""


@dataclass(frozen=True)
class Section(Generic[Result]):
    """Words and draws the result of one analysis or trainer. It sees no sum, only that result.

    It is found under the same name in the entry point group `hepafed.sections`.
    """

    write: Callable[[Study, Roles, Result], Sequence[Finding]]
    position: int = 50
    """Patients stand at 10, performance at 20, the treatment comparison at 30, and the model's
    own description at 60."""


def free_stem(name: str, taken: Container[str], fallback: str) -> str:
    """For a table's or a figure's file, on any file system, whatever is in `name`."""
    stem = re.sub(r"\W+", "-", name.casefold()).strip("-")[:60] or fallback
    stems = chain([stem], (f"{stem}-{copy}" for copy in count(2)))
    return next(own for own in stems if own not in taken)
