"""The columns that a draft is made from."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hepafed.drafting.profiles import Profile, as_declared, profile_of
from hepafed_shared.data.exports import site_exports
from hepafed_shared.data.parsing.conversion import stated_unit
from hepafed_shared.data.parsing.mapping import TableMapping
from hepafed_shared.data.parsing.redcap import Dictionary
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.cells import Cells, Table, name_key
from hepafed_shared.data.readers.problems import require_none, table_error
from hepafed_shared.study.data import Data


@dataclass(frozen=True)
class Survey:
    profiles: list[Profile]
    exports: int
    partial: list[str]
    """The columns that only some of the sites have."""
    record_id: str | None = None
    """The column that names a record, in an export from REDCap."""


def survey(path: Path, dictionary: Path | None = None) -> Survey:
    """One table, or the columns that a folder's sites share, or REDCap's dictionary alone."""
    if path.is_file() and (alone := Dictionary.read(path)):
        empty = (Profile(field.name, "empty", np.empty(0), 0) for field in alone.fields)
        return Survey(list(map(as_declared, empty, alone.fields)), 1, [], alone.fields[0].name)
    sites = [Site.at(export, Data()) for export in site_exports(path)]
    if dictionary:
        given = {"dictionary": str(dictionary.resolve())}
        sites = [replace(site, mapping=site.mapping.model_copy(update=given)) for site in sites]
    # A site that maps its columns follows some study already; the others set the names.
    sites = [site for site in sites if not site.mapping.columns] or sites
    tables, later = [], set[str]()
    for site in sites:
        reader = site.patients(())
        require_none(site.problems)
        _require_header(table := reader.table)
        if repeats := reader.repeats:
            later |= {name for at, name in enumerate(table.headers) if repeats.comes_later(at)}
            lasts = [repeats.pick(at, repeat="last").cells for at in range(len(table.headers))]
            table = replace(table, columns=lasts)  # An outcome shows in the last of its values.
        # A dictionary may not travel with every site's export, so its codes stay.
        tables.append(
            table if site.dictionary else replace(table, columns=list(map(_named, table.columns)))
        )
    headers = dict.fromkeys(header for table in tables for header in table.headers)
    names = {name_key(header): header for header in reversed(headers) if 0 < len(header) <= 200}
    usable = [header for header in headers if names.get(name_key(header)) == header]
    shared = [name for name in usable if all(len(table.find(name)) == 1 for table in tables)]
    table = tables[0] if len(tables) == 1 else _stacked(tables, shared)
    own = sites[0].mapping.table("") if len(sites) == 1 else TableMapping()
    fields = (
        {field.name: field for field in sites[0].dictionary.fields} if sites[0].dictionary else {}
    )
    profiles = []
    for name in shared:
        cells = table.columns[table.find(name)[0]]
        title = cells.title if cells.title and name_key(cells.title) != name_key(name) else None
        unit = cells.unit or stated_unit(name) or stated_unit(title or "")
        found = profile_of(table, own, name)
        found = replace(found, title=title, unit=found.unit or unit, later=name in later)
        profiles.append(as_declared(found, fields[name]) if name in fields else found)
    marked = fields or any(
        re.match("(?i)redcap_|record[_ ]id$|repeat inst", name) for name in shared
    )
    partial = [name for name in usable if name not in shared]
    return Survey(profiles, len(site_exports(path)), partial, shared[0] if marked else None)


def _named(cells: Cells) -> Cells:
    """With labels in place of codes, if every code has one."""
    whole = set(cells.texts.to_pylist()) <= {"", *cells.labels}
    return cells.respelt(cells.labels) if whole else cells


def _require_header(table: Table) -> None:
    """Without one, the first patient's values would go into the draft as names."""
    numeric = sum(bool(re.fullmatch(r"[-+.,\d]+", header)) for header in table.headers)
    if not len(table) or numeric > len(table.headers) / 2:
        raise table_error(table.source, "it needs a row of column names, with patients below.")


def _stacked(tables: list[Table], names: list[str]) -> Table:
    columns = [Cells.joined([one.columns[one.find(name)[0]] for one in tables]) for name in names]
    rows = np.concatenate([table.rows for table in tables])
    return replace(tables[0], headers=names, columns=columns, rows=rows)
