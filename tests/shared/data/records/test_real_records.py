"""Real exports, against counts made here with the standard library alone."""

import csv
import datetime
import re
import runpy
import shutil
from collections import defaultdict
from pathlib import Path

from hepafed_shared.data.loading import load_sites
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.file import load_study
from tests.support.records import site

NAFLD = Path(__file__).parents[4] / "examples" / "nafld"
MIMIC_MAPPING = """
[tables.visits]
name = "admissions"
columns = { visit = "hadm_id", date = "admittime" }
[tables.diagnoses]
name = "diagnoses_icd"
columns = { patient_id = "subject_id", visit = "hadm_id", code = "icd9_code" }
[tables.prescriptions.columns]
patient_id = "subject_id"
start = "startdate"
end = "enddate"
dose = "dose_val_rx"
dose_unit = "dose_unit_rx"
"""
MIMIC_CODES = {
    "infarction": "41[02]",
    "heart_failure": "428|39891|402[019]1|404[019][13]|425[4-9]",
    "mild_liver": "070(2[23]|3[23]|44|54|6|9)|57[01]|573[3489]|V427",
    "diabetes": "250[0-389]",
    "renal": "403[019]1|404[019][23]|58[256]|583[0-7]|5880|V420|V451|V56",
    "malignancy": "1[4-68]|17[0-24-9]|19[0-5]|20[0-8]|2386",
    "metastasis": "19[6-9]",
    "hepatitis_c": "070([45][14]|7)|V0262",
    "hypertension": "40[1-5]",
}
MIMIC_DRUGS = {
    "diuretics": "furosemide|bumetanide|torsemide|spironolactone",
    "statins": "vastatin",
    "proton_pump_inhibitors": "(ome|lanso|panto)prazole",
}


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_mimic_loads_as_it_is_exported(tmp_path, real_data):
    source = real_data / "mimic3_demo"
    visits = {row["hadm_id"]: row for row in rows(source / "admissions.csv")}
    index = {}  # The discharge from the first stay.
    for visit in sorted(visits.values(), key=lambda visit: visit["admittime"]):
        index.setdefault(visit["subject_id"], visit["dischtime"][:10])
    for name in ("admissions", "diagnoses_icd", "prescriptions"):
        shutil.copyfile(source / f"{name}.csv", tmp_path / f"{name}.csv")
    patients = "".join(f"{who},,,{day}\n" for who, day in index.items())
    loaded = site(
        tmp_path,
        outcomes=False,
        mapping=MIMIC_MAPPING,
        patients=f"patient_id,age,sex,index_date\n{patients}",
        diagnoses=None,
        prescriptions=None,
    )
    values = loaded.values.set_index(loaded.ids)
    assert len(values) == 100

    diagnoses, prescriptions = (
        rows(source / "diagnoses_icd.csv"),
        rows(source / "prescriptions.csv"),
    )
    for name, pattern in MIMIC_CODES.items():
        expected = {
            row["subject_id"]
            for row in diagnoses
            if re.match(pattern, row["icd9_code"])
            and visits[row["hadm_id"]]["admittime"][:10] <= index[row["subject_id"]]
        }
        assert expected
        assert set(values.index[values[name] == 1]) == expected, name
    for name, pattern in MIMIC_DRUGS.items():
        days = defaultdict(set)
        for row in prescriptions:
            if re.search(pattern, row["drug"].lower()):
                start, end, last = (
                    datetime.date.fromisoformat(text[:10]).toordinal()
                    for text in (row["startdate"], row["enddate"], index[row["subject_id"]])
                )
                days[row["subject_id"]] |= set(range(start, min(end, last) + 1))
        taken = values.loc[values[name] == 1, f"{name}_days"].to_dict()
        assert len(taken) > 10
        assert taken == {who: len(own) for who, own in days.items() if own}, name


def test_the_nafld_example_has_the_labels_that_its_tables_show(tmp_path, real_data):
    runpy.run_path(NAFLD / "split.py")["split"](real_data / "nafld", tmp_path / "sites")
    sites = load_sites(load_study(NAFLD / "study.toml"), tmp_path / "sites")
    everyone = Patients.pooled(list(sites.values()))
    assert (len(sites), len(everyone)) == (10, 17_549)

    strokes = defaultdict(list)
    for row in rows(real_data / "nafld" / "diagnoses.csv"):
        if row["event"] == "stroke":
            strokes[row["id"]].append(float(row["days"] or "-inf"))
    expected = {}
    for row in rows(real_data / "nafld" / "patients.csv"):
        first = min(strokes[row["id"]], default=float("inf"))
        if first > 0 and (first <= 1095 or row["status"] == "1" or float(row["futime"]) >= 1095):
            expected[row["id"]] = first <= 1095
    assert everyone.labels["first_stroke"].set_axis(everyone.ids).dropna().to_dict() == expected
