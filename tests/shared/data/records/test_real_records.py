"""Real exports, against counts made here with the standard library alone."""

import csv
import datetime
import json
import re
import runpy
import shutil
import zipfile
from collections import defaultdict
from pathlib import Path

import pytest

from hepafed_shared.data.loading import load_site, load_sites
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.file import load_study
from hepafed_shared.study.records import Condition
from hepafed_shared.study.schema import Study
from tests.support.records import site
from tests.support.sources import DOCUMENT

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


def synthea_study(index, condition, drug, **sections):
    records = {"index": index, "conditions": {"had": condition}, "drugs": {"took": drug}}
    records |= sections.pop("records", {})
    outcomes = {"death": {"death": True, "horizon": 365}}
    return Study.model_validate(DOCUMENT | {"records": records, "outcomes": outcomes} | sections)


def days_between(first, last):
    return (datetime.date.fromisoformat(last[:10]) - datetime.date.fromisoformat(first[:10])).days


def test_syntheas_omop_export(real_data):
    path = real_data / "synthea_omop.zip"

    def table(name):
        return rows(zipfile.Path(path, f"{name}.csv"))

    def firsts(name, prefix, date, concepts):
        found = [row for row in table(name) if row[f"{prefix}_concept_id"] in concepts]
        return {
            row["person_id"]: row[date] for row in sorted(found, key=lambda row: row[date])[::-1]
        }

    # Viral and chronic sinusitis are kinds of sinusitis, 4283893. The index is stress.
    conditions = ("CONDITION_OCCURRENCE", "condition", "condition_start_date")
    index = firsts(*conditions, {"4251306"})
    kinds = {
        row["concept_id"] for row in table("CONCEPT") if "sinusitis" in row["concept_name"].lower()
    }
    expected = {
        "had": firsts(*conditions, kinds),
        "took": firsts("DRUG_EXPOSURE", "drug", "drug_exposure_start_date", {"19019979"}),
        "asked": firsts("OBSERVATION", "observation", "observation_date", {"43054909"}),
    }
    study = synthea_study(
        {"concepts": [4251306]},
        {"concepts": [4283893]},
        {"concepts": [19019979]},
        variables={"glucose": {"type": "number", "range": [0, 40], "unit": "mmol/L"}},
        records={"measurements": {"glucose": {"concepts": [3000483], "window": 2000}}},
    )
    conditions = study.records.conditions | {"asked": Condition(codes=("72166-2",))}
    study = Study.model_validate(
        study.model_dump() | {"records": dict(study.records) | {"conditions": conditions}}
    )
    loaded = load_site(study, path)
    values = loaded.values.set_index(loaded.ids)
    assert set(loaded.ids) == index.keys() and len(index) == 22
    for name, first in expected.items():
        having = {who for who, day in first.items() if day <= index.get(who, "")}
        assert having and set(values.index[values[name] == 1]) == having, name
    latest = {
        row["person_id"]: float(row["value_as_number"]) / 18.016
        for row in sorted(table("MEASUREMENT"), key=lambda row: row["measurement_date"])
        if row["measurement_source_value"] == "2339-0" and row["person_id"] in index
        if 0 <= days_between(row["measurement_date"], index[row["person_id"]]) <= 2000
    }
    assert latest and values.glucose.dropna().to_dict() == pytest.approx(latest)
    ends = {
        row["person_id"]: row["observation_period_end_date"] for row in table("OBSERVATION_PERIOD")
    }
    ends |= {row["person_id"]: row["death_date"] for row in table("DEATH")}
    assert loaded.times.death.tolist() == [
        days_between(index[who], ends[who]) for who in loaded.ids
    ]


def test_syntheas_fhir_export(real_data):
    path = real_data / "synthea_fhir.zip"

    def resources(kind):
        return map(json.loads, zipfile.Path(path, f"{kind}.000.ndjson").read_text().splitlines())

    def firsts(kind, date, text):
        found = sorted(
            (one[date][:10], one["subject"]["reference"][8:])
            for one in resources(kind)
            if text in json.dumps(one.get("code") or one["medicationCodeableConcept"]).lower()
        )
        return {who: day for day, who in found[::-1]}

    index = firsts("Condition", "onsetDateTime", '"73595000"')
    study = synthea_study(
        {"codes": ["73595000"]},
        {"codes": ["160903007"]},
        {"names": ["acetaminophen", "lisinopril", "ibuprofen"]},
        variables={name: DOCUMENT["variables"][name] for name in ("age", "sex")},
    )
    loaded = load_site(study, path)
    values = loaded.values.set_index(loaded.ids)
    assert set(loaded.ids) == index.keys() and len(index) > 5
    drugs = [
        firsts("MedicationRequest", "authoredOn", name)
        for name in study.records.drugs["took"].names
    ]
    for name, found in (
        ("had", [firsts("Condition", "onsetDateTime", '"160903007"')]),
        ("took", drugs),
    ):
        having = {who for first in found for who, day in first.items() if day <= index.get(who, "")}
        assert having and set(values.index[values[name] == 1]) == having, name
    seen = defaultdict(str)
    for visit in resources("Encounter"):
        who = visit["subject"]["reference"][8:]
        seen[who] = max(seen[who], visit["period"]["end"][:10])
    for patient in (one for one in resources("Patient") if one["id"] in index):
        who, born, at = patient["id"], patient["birthDate"], loaded.ids.get_loc(patient["id"])
        assert values.age[who] == int(index[who][:4]) - int(born[:4]) - (index[who][4:] < born[4:])
        assert values.sex[who] == (patient["gender"] == "male")
        assert loaded.events.death[at] == ("deceasedDateTime" in patient)
        assert loaded.times.death[at] == days_between(
            index[who], patient.get("deceasedDateTime", seen[who])
        )
