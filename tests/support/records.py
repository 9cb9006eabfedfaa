"""The decompensation preset, and small sites for it written by hand."""

import tomllib

import pytest

from hepafed_shared.data.loading import load_site
from hepafed_shared.data.readers.problems import DataError
from hepafed_shared.study.schema import Study
from hepafed_simulation.cohorts.decompensation.writing import preset_text

PATIENT = "patient_id,age,sex,index_date,follow_up_end,death_date\n"
ONE = PATIENT + "p1,50,male,2010-01-01,2015-01-01,\n"
DIAGNOSES, PRESCRIPTIONS = "patient_id,date,code\n", "patient_id,drug,start,end,dose\n"


def preset(**sections):
    """Keyword arguments are merged into the sections of the same name."""
    document = tomllib.loads(preset_text())
    merged = {name: document.get(name, {}) | keys for name, keys in sections.items()}
    return Study.model_validate(document | merged)


PRESET = preset()


def site(folder, study=PRESET, outcomes=True, mapping="", **tables):
    """Writes the tables and loads them. A table that is None is left out."""
    usual = {"patients": ONE, "diagnoses": DIAGNOSES, "prescriptions": PRESCRIPTIONS}
    for name, text in (usual | tables).items():
        if text is not None:
            (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    (folder / "mapping.toml").write_text(mapping, encoding="utf-8")
    return load_site(study, folder, outcomes=outcomes)


def problem(folder, **arguments):
    """The site's one problem."""
    with pytest.raises(DataError) as raised:
        site(folder, **arguments)
    (only,) = raised.value.problems
    return only


def present(patients, row=0):
    return {name for name in PRESET.records.conditions if patients.values[name][row] == 1}
