"""What each column of an undeclared table seems to be."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from hepafed_shared.arrays import Floats
from hepafed_shared.data.exports import site_exports
from hepafed_shared.data.parsing.column import USUAL_MARKS
from hepafed_shared.data.parsing.dates import looks_like_dates
from hepafed_shared.data.parsing.levels import NEGATIVES, level_key
from hepafed_shared.data.parsing.mapping import TableMapping
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.cells import Cells, Table, name_key
from hepafed_shared.data.readers.problems import require_none, table_error
from hepafed_shared.study.columns import Level
from hepafed_shared.study.data import Data

MOST_LEVELS = 20
_MOST_CODES = 7
"""More different whole numbers than this are a measurement, not codes."""


@dataclass(frozen=True)
class Profile:
    name: str
    kind: Literal["number", "category", "date", "text", "empty", "constant", "faulty"]
    values: Floats
    """Numbers, or positions among the levels. For any other kind, 0 where a cell is filled."""
    distinct: int
    levels: tuple[Level, ...] = ()

    @property
    def known(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    def is_named(self, pattern: str) -> bool:
        """Whether `pattern` occurs in the name, written in lower case with spaces between words."""
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", self.name).lower().strip()
        return re.search(pattern, words) is not None


@dataclass(frozen=True)
class Survey:
    profiles: list[Profile]
    exports: int
    partial: list[str]
    """The columns that only some of the sites have."""


def survey(path: Path) -> Survey:
    """One table, or the columns that a folder's sites share."""
    sites = [Site.at(export, Data()) for export in site_exports(path)]
    # A site that maps its columns follows some study already; the others set the names.
    sites = [site for site in sites if not site.mapping.columns] or sites
    tables = []
    for site in sites:
        tables.append(site.patients(()).table)
        require_none(site.problems)
        _require_header(tables[-1])
    headers = dict.fromkeys(header for table in tables for header in table.headers)
    names = {name_key(header): header for header in reversed(headers) if 0 < len(header) <= 200}
    usable = [header for header in headers if names.get(name_key(header)) == header]
    shared = [name for name in usable if all(len(table.find(name)) == 1 for table in tables)]
    table = tables[0] if len(tables) == 1 else _stacked(tables, shared)
    own = sites[0].mapping.table("") if len(sites) == 1 else TableMapping()
    profiles = [_profile(table, own, name) for name in shared]
    return Survey(
        profiles, len(site_exports(path)), [name for name in usable if name not in shared]
    )


def _require_header(table: Table) -> None:
    """Without one, the first patient's values would go into the draft as names."""
    numeric = sum(bool(re.fullmatch(r"[-+.,\d]+", header)) for header in table.headers)
    if not len(table) or numeric > len(table.headers) / 2:
        raise table_error(table.source, "it needs a row of column names, with patients below.")


def _stacked(tables: list[Table], names: list[str]) -> Table:
    columns = []
    for name in names:
        parts = [table.columns[table.find(name)[0]] for table in tables]
        starts = np.cumsum([0, *(len(part.texts) for part in parts)])
        codes = np.concatenate(
            [part.codes + start for part, start in zip(parts, starts, strict=False)]
        )
        texts = pa.concat_arrays([part.texts for part in parts])
        columns.append(Cells(texts, codes, np.concatenate([part.stored for part in parts])))
    rows = np.concatenate([table.rows for table in tables])
    return replace(tables[0], headers=names, columns=columns, rows=rows)


def _profile(table: Table, mapping: TableMapping, name: str) -> Profile:
    reader = Reader(table, mapping, Data(), [], "")
    numbers = reader.numbers(name)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    cells = reader.cells(name)
    if not reader.problems and len(distinct) > 1:
        if not _are_codes(distinct, int(np.count_nonzero(~np.isnan(numbers)))):
            return Profile(name, "number", numbers, len(distinct))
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
