"""Which sites a file or a folder holds."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from hepafed_shared.data.assembly import patients_table, read_patients, without_blanks
from hepafed_shared.data.parsing.mapping import mapping_path
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import PATIENT_TABLES, Site
from hepafed_shared.data.readers.cells import name_key
from hepafed_shared.data.readers.entries import Entry, inside, stem, suffix, visible
from hepafed_shared.data.readers.files import NDJSON, entries
from hepafed_shared.data.readers.limits import require_at_most
from hepafed_shared.data.readers.problems import DataError, Problem, table_error
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.columns import token
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import MOST_SITES


def site_exports(path: Path) -> list[Entry]:
    """The sites' files and folders, or `path` alone where it is one export."""
    root = inside(path) if path.exists() else path
    if not root.is_dir():
        return [path]
    exports = entries(root)
    named = any(name_key(stem(one)) in PATIENT_TABLES for one in exports if not one.is_dir())
    named |= any(suffix(one) == NDJSON for one in exports)
    packed = root is not path and len(exports) == 1
    if named or packed or mapping_path(path).exists() or mapping_path(root).exists():
        return [path]
    if not exports:
        raise table_error(path, "it holds no table in a format that is read, such as CSV or xlsx.")
    require_at_most(MOST_SITES, len(exports), "sites", path)
    used = {mapping_path(export).name.lower() for export in exports}
    for stray in visible(root):
        if stray.name.lower().endswith(".mapping.toml") and stray.name.lower() not in used:
            raise table_error(stray, "no data file beside it has its name, so it would go unused.")
    return exports


def read_sites(
    study: Study, path: Path, *, several: bool, mapping: Path | None = None, outcomes: bool = True
) -> tuple[dict[str, Patients], list[Problem]]:
    """The sites by name, with their faulty cells missing, and all of the problems.

    With `several`, an export that stands alone must have the study's site column.
    """
    sites: dict[str, Patients] = {}
    origins: dict[str, Entry] = {}
    problems: list[Problem] = []
    for export in site_exports(path):
        found: dict[str, Patients] = {}
        site = None
        try:
            site = Site.at(export, study.data, mapping)
            found = _read_export(study, site, export, several and export is path, outcomes)
        except DataError as error:
            problems += error.problems
        except HepafedError as error:  # A faulty mapping file, or a limit.
            source = mapping or mapping_path(export) if site is None else export
            message = str(error).removeprefix(str(source)).lstrip(":, \n")
            problems.append(Problem(str(source), None, (), message))
        problems += site.problems if site else []
        for name in found:
            if (first := origins.setdefault(_site_key(name), export)) is not export:
                message = f"the site {name!r} is also in {first}. Keep it in one place."
                problems.append(Problem(str(export), None, (), message))
        sites |= found
        require_at_most(MOST_SITES, len(sites), "sites", path)
    return dict(sorted(sites.items())), list(dict.fromkeys(problems))


def _read_export(
    study: Study, site: Site, export: Entry, several: bool, outcomes: bool
) -> dict[str, Patients]:
    reader, column = patients_table(study, site), study.data.site_column
    if several and not (column and reader.has(column)):
        lack = f"it has no column {column!r}" if column else "the study has no data.site_column"
        message = f"nothing tells the sites apart: {lack}. Name the column that holds each "
        message += "patient's site, or give a folder with one file a site."
        site.problems.append(Problem(reader.table.source, None, (), message))
    elif column and reader.has(column) and (several or _varies(reader, column)):
        names = _site_names(reader, column, study.validation.held_out)
        require_at_most(MOST_SITES, len(names.categories), f"sites in column {column!r}", export)
        codes = names.codes.astype(np.int64)
        reader.report(column, codes < 0, "the site is missing.")
        patients = read_patients(study, site, reader, outcomes=outcomes, sites=codes)
        # The first part holds the rows without a site.
        parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes + 1).cumsum()[:-1])
        return {
            name: without_blanks(study, patients.take(rows))
            for name, rows in zip(names.categories, parts[1:], strict=True)
        }
    patients = read_patients(study, site, reader, outcomes=outcomes)
    return {stem(export): without_blanks(study, patients) if outcomes else patients}


def _site_key(name: str) -> str:
    return name_key(token(name))


def _varies(reader: Reader, column: str) -> bool:
    return len({_site_key(text) for text in reader.cells(column).texts.to_pylist()} - {""}) > 1


def _site_names(reader: Reader, column: str, known: tuple[str, ...]) -> "pd.Categorical[str]":
    """One name for all spellings of a site: "2.0" is "2", and "LEEDS" the commoner "Leeds".

    A code with a value label is called by the label, unless the study holds a code out.
    """
    codes = set(map(_site_key, reader.cells(column).labels)) & set(map(_site_key, known))
    written = reader.texts(column, labelled=not codes)
    counts = written.value_counts()
    spellings = {_site_key(name): name for name in known}
    names: dict[str, str] = {}
    for text in sorted(written.categories, key=lambda text: (-counts[text], text)):
        plain = re.sub(r"^(\d+)[.,]0+$", r"\1", text)
        names[text] = spellings.setdefault(_site_key(plain), plain)
    return pd.Categorical(written.map(names, na_action="ignore")).remove_unused_categories()
