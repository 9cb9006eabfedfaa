"""Checked patients from a site's export, from many sites' exports, or from a DataFrame.

Each function raises `DataError`, whose `problems` name every faulty row and column.
"""

from pathlib import Path

import pandas as pd

from hepafed_shared.data.assembly import patients_table, read_patients, without_blanks
from hepafed_shared.data.exports import read_sites
from hepafed_shared.data.parsing.declared import expected_levels
from hepafed_shared.data.parsing.mapping import find_mapping
from hepafed_shared.data.parsing.repeats import MARKERS
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.files import table_files
from hepafed_shared.data.readers.frames import table_of
from hepafed_shared.data.readers.problems import require_none
from hepafed_shared.data.readers.statistical import sas_catalogues
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.data import Data
from hepafed_shared.study.schema import Study


def load_site(
    study: Study, path: Path, *, mapping: Path | None = None, outcomes: bool = True
) -> Patients:
    """One site's file, or its folder of tables. Without `outcomes`, only inputs are required."""
    site = Site.at(path, study.data, mapping)
    patients = read_patients(study, site, patients_table(study, site), outcomes=outcomes)
    require_none(site.problems)
    return without_blanks(study, patients) if outcomes else patients


def load_sites(study: Study, path: Path) -> dict[str, Patients]:
    """Every site by name: from a folder with an export a site, or by `data.site_column`."""
    sites, problems = read_sites(study, path, several=not study.finished)
    require_none(problems)
    return sites


def from_frame(
    study: Study,
    frame: pd.DataFrame,
    *,
    source: str = "the table",
    mapping: Path | None = None,
    outcomes: bool = True,
) -> Patients:
    """One patient for each row or REDCap record of the frame, in order, whatever its dtypes."""
    site, names = Site.at(None, study.data, mapping), expected_levels(study)
    wanted = [header for name in names for header in site.mapping.headers(name)]
    repeating = any(marker in frame for markers in MARKERS for marker in markers)
    table = table_of(frame, source, None if study.records or repeating else wanted)
    reader = site.reader_by_patient(table)
    reader.report_stray_entries(names)
    patients = read_patients(study, site, reader, outcomes=outcomes)
    require_none(site.problems)
    return patients


def data_files(path: Path, mapping: Path | None = None) -> list[Path]:
    """Every file that loading this site may read."""
    tables, own = table_files(path), find_mapping(path, mapping)
    found = [*tables, *(one for file in tables for one in sas_catalogues(file)), own]
    found += Site.at(path, Data(), mapping).dictionary_files if path.exists() else []
    return [file for file in found if isinstance(file, Path)]
