"""One made-up cohort with dated records, written as plain tables, as OMOP and as FHIR."""

import json

import numpy as np
import pandas as pd

from hepafed_shared.study.schema import Study

# An ICD-10 code, a SNOMED code and a concept. Those of type 2 diabetes have a parent.
CIRRHOSIS, DIABETES = ("K74.6", "19943007", 4064161), ("E11.9", "44054006", 201826)
ASCITES, COLD = ("R18", "389026000", 200528), ("J06.9", "82272006", 260427)
DOCUMENT = {
    "name": "sources",
    "data": {"patient_id": "id", "detection_limits": "half"},
    "model": {"kind": "logistic"},
    "variables": {
        "age": {"type": "number", "range": [0, 110], "unit": "years"},
        "sex": {"type": "category", "levels": ["F", "M"]},
        "bilirubin": {"type": "number", "range": [0, 900], "unit": "umol/L"},
    },
    "records": {
        "index": {"icd10": ["K74.6"], "codes": ["19943007"], "concepts": [4064161]},
        "conditions": {"diabetes": {"icd10": ["E11"], "codes": ["44054006"], "concepts": [201820]}},
        "drugs": {"diuretic": {"names": ["furosemide"], "concepts": [956874]}},
        "measurements": {"bilirubin": {"codes": ["1975-2"], "concepts": [3024128], "window": 90}},
    },
    "outcomes": {
        "ascites": {"icd10": ["R18"], "codes": ["389026000"], "concepts": [200528], "horizon": 365}
    },
}
STUDY = Study.model_validate(DOCUMENT)


def cohort(size=60, seed=0):
    """Each person as a dictionary. Every fourth has no cirrhosis, and so is not in the cohort."""
    random, people = np.random.default_rng([seed, 3]), []
    for number in range(1, size + 1):
        index = pd.Timestamp("2015-06-15") + pd.Timedelta(days=int(random.integers(2000)))
        end = int(random.integers(100, 1200))

        def day(offset, index=index):
            return str((index + pd.Timedelta(days=int(offset))).date())

        chances = [(CIRRHOSIS, 0, number % 4 > 0), (COLD, -20, True)]
        chances += [(DIABETES, random.integers(-900, 50), random.random() < 0.5)]
        chances += [(ASCITES, random.integers(-20, end), random.random() < 0.5)]
        offsets = random.choice(np.arange(-130, 20), 4, replace=False)
        people.append(
            {
                "id": str(number),
                "born": f"{random.integers(1935, 1990)}-01-01",
                "female": random.random() < 0.5,
                "index": day(0),
                "end": day(end),
                "death": day(end) if random.random() < 0.3 else None,
                "diagnoses": [(codes, day(at)) for codes, at, has in chances if has],
                "courses": [(day(at), 30) for at in random.integers(-99, 30, random.integers(3))],
                "tests": [
                    (day(at), round(random.lognormal(0, 0.6), 1), "<" * (random.random() < 0.1))
                    for at in offsets
                ],
            }
        )
    return people


def plain_tables(people):
    members = [one for one in people if any(codes == CIRRHOSIS for codes, _ in one["diagnoses"])]
    return {
        "patients": pd.DataFrame(
            {
                "id": one["id"],
                "age": int(one["index"][:4]) - int(one["born"][:4]),
                "sex": "F" if one["female"] else "M",
                "index_date": one["index"],
                "follow_up_end": one["end"],
                "death_date": one["death"],
            }
            for one in members
        ),
        "diagnoses": _table(
            people, "diagnoses", "id date code", lambda codes, day: (day, codes[0])
        ),
        "prescriptions": _table(
            people, "courses", "id drug start days_supply", lambda *own: ("Furosemide", *own)
        ),
        "measurements": _table(
            people,
            "tests",
            "id date test value unit",
            lambda day, value, sign: (day, "1975-2", f"{sign}{value}", "mg/dL"),
        ),
    }


def omop_tables(people):
    """Coded only in standard concepts, so that nothing is found without the hierarchy."""
    tables = {
        "person": pd.DataFrame(
            {
                "person_id": one["id"],
                "gender_concept_id": 8532 if one["female"] else 8507,
                "year_of_birth": int(one["born"][:4]),
                "month_of_birth": 1,
                "day_of_birth": 1,
            }
            for one in people
        ),
        "observation_period": pd.DataFrame(
            [(one["id"], "2000-01-01", one["end"]) for one in people],
            columns=["person_id", "observation_period_start_date", "observation_period_end_date"],
        ),
        "death": pd.DataFrame(
            [(one["id"], one["death"]) for one in people if one["death"]],
            columns=["person_id", "death_date"],
        ),
        "condition_occurrence": _table(
            people,
            "diagnoses",
            "person_id condition_concept_id condition_start_date condition_source_value",
            lambda codes, day: (codes[2], day, f"local {codes[2] % 997}x"),
        ),
        "drug_exposure": _table(
            people,
            "courses",
            "person_id drug_concept_id drug_exposure_start_date drug_exposure_end_date days_supply",
            lambda start, supply: (957136, start, None, supply),
        ),
        "measurement": _table(
            people,
            "tests",
            "person_id measurement_concept_id measurement_date value_as_number "
            "operator_concept_id unit_concept_id",
            lambda day, value, sign: (3024128, day, value, 4171756 if sign else 0, 8840),
        ),
        "concept_ancestor": pd.DataFrame(
            [(201820, 201826), (956874, 957136), *((one, one) for one in (4064161, 200528))],
            columns=["ancestor_concept_id", "descendant_concept_id"],
        ),
    }
    return {
        name: table.astype({"person_id": int} if "person_id" in table else {})
        for name, table in tables.items()
    }


def fhir_resources(people):
    def coded(system, code):
        return {"coding": [{"system": system, "code": code}]}

    for one in people:
        subject = {"subject": {"reference": f"Patient/{one['id']}"}}
        patient = {"id": one["id"], "gender": "female" if one["female"] else "male"}
        death = {"deceasedDateTime": f"{one['death']}T10:00:00+01:00"} if one["death"] else {}
        yield "Patient", patient | {"birthDate": one["born"]} | death
        yield "Encounter", subject | {"status": "finished", "period": {"start": one["end"]}}
        for codes, day in one["diagnoses"]:
            yield (
                "Condition",
                subject | {"code": coded("http://snomed.info/sct", codes[1]), "onsetDateTime": day},
            )
        for start, supply in one["courses"]:
            drug = {"medicationCodeableConcept": {"text": "Furosemide 40 MG"}, "authoredOn": start}
            dispense = {"expectedSupplyDuration": {"value": supply, "code": "d"}}
            yield (
                "MedicationRequest",
                subject | drug | {"status": "completed", "dispenseRequest": dispense},
            )
        for day, value, sign in one["tests"]:
            quantity = {"value": value, "unit": "mg/dL"} | ({"comparator": sign} if sign else {})
            result = {"status": "final", "effectiveDateTime": day, "valueQuantity": quantity}
            yield "Observation", subject | result | {"code": coded("http://loinc.org", "1975-2")}


def write_tables(folder, tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def write_fhir(folder, resources):
    folder.mkdir(parents=True, exist_ok=True)
    for kind, resource in resources:
        with (folder / f"{kind}.000.ndjson").open("a") as file:
            print(json.dumps({"resourceType": kind} | resource), file=file)
    return folder


def write_database(engine, tables, schema=None):
    for name, table in tables.items():
        dates = {c: pd.to_datetime(table[c]).dt.date for c in table if c.endswith("_date")}
        table.assign(**dates).to_sql(name, engine, schema=schema, index=False)
    engine.dispose()


def _table(people, key, columns, row):
    rows = [(one["id"], *row(*own)) for one in people for own in one[key]]
    return pd.DataFrame(rows, columns=columns.split())
