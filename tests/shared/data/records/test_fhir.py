"""The elements of FHIR R4's resources that change what a record means."""

import pytest

from hepafed_shared.data.loading import load_site
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.schema import Study
from tests.support.sources import DOCUMENT, STUDY, write_fhir

SUBJECT = {"subject": {"reference": "https://example.org/fhir/Patient/a/_history/2"}}
PATIENT = {"id": "a", "gender": "unknown", "birthDate": "1960"}
SNOMED, ICD = "http://snomed.info/sct", "http://hl7.org/fhir/sid/icd-10-cm"


def coded(code, system=None):
    return {"coding": [{"code": code} | ({"system": system} if system else {})]}


def load(folder, *resources, patient=None, study=STUDY):
    usual = [
        ("Patient", PATIENT | (patient or {})),
        ("Condition", SUBJECT | {"code": coded("K74.60", ICD), "recordedDate": "2020-01-31"}),
        ("Encounter", SUBJECT | {"period": {"start": "2020-02-01", "end": "2020-03-01"}}),
        ("Encounter", SUBJECT | {"status": "planned", "period": {"start": "2030-01-01"}}),
    ]
    kinds = {kind for kind, _ in resources}
    lacking = [name for name in ("MedicationRequest", "Observation") if name not in kinds]
    write_fhir(folder, [*usual, *((kind, SUBJECT | own) for kind, own in resources)])
    (folder / "mapping.toml").write_text(f"absent = {lacking}".lower())
    return load_site(study, folder)


@pytest.mark.parametrize(
    ("patient", "status", "time"),
    [
        ({}, 0, 30),
        ({"deceasedBoolean": True}, 2, 30),
        ({"deceasedDateTime": "2020-03-11T23:30:00-05:00"}, 2, 40),
        ({"deceasedDateTime": "2023"}, 0, 30),
    ],
)
def test_follow_up_ends_at_the_last_contact_or_at_death(tmp_path, patient, status, time):
    found = load(tmp_path, patient=patient)
    assert (found.events.ascites[0], found.times.ascites[0]) == (status, time)
    assert found.values.age[0] == 59 and found.values.sex.isna()[0]


@pytest.mark.parametrize(
    ("condition", "days"),
    [
        ({"onsetDateTime": "2020-01-01T23:30:00-05:00", "recordedDate": "2020-01-20"}, 30),
        ({"onsetPeriod": {"start": "2020-01-21"}}, 10),
        ({"onsetDateTime": "2019-12"}, 31),
        ({"onsetString": "in youth", "recordedDate": "2020-01-26"}, 5),
        ({"recordedDate": "2020-01-01", "clinicalStatus": coded("resolved")}, 30),
        *(
            ({"recordedDate": "2020-01-01", "verificationStatus": coded(status)}, 0)
            for status in (
                "refuted",
                "entered-in-error",
                "provisional",
                "differential",
                "unconfirmed",
            )
        ),
    ],
)
def test_a_condition_dates_from_its_onset_unless_it_is_in_doubt(tmp_path, condition, days):
    found = load(tmp_path, ("Condition", condition | {"code": coded("44054006", SNOMED)}))
    assert found.values.diabetes_years[0] * 365.25 == pytest.approx(days)


def test_a_condition_without_an_icd_code_is_not_lost_to_an_icd_list(tmp_path):
    records = DOCUMENT["records"] | {"conditions": {"diabetes": {"icd10": ["E11"]}}}
    study = Study.model_validate(DOCUMENT | {"records": records})
    both = {"coding": coded("44054006", SNOMED)["coding"] + coded("E11.9", ICD)["coding"]}
    found = load(
        tmp_path / "a", ("Condition", {"code": both, "recordedDate": "2019-01-01"}), study=study
    )
    assert found.values.diabetes[0] == 1
    alone = {"code": coded("44054006", SNOMED), "recordedDate": "2019-01-01"}
    with pytest.raises(HepafedError, match="row 2: '44054006': this diagnosis has no ICD code"):
        load(tmp_path / "b", ("Condition", alone), study=study)


def timed(**repeat):
    return {"dosageInstruction": [{"timing": {"repeat": repeat}}]}


@pytest.mark.parametrize(
    ("request_", "days"),
    [
        ({}, 92),
        ({"status": "stopped"}, float("nan")),
        ({"status": "cancelled"}, 0),
        ({"doNotPerform": True}, 0),
        ({"intent": "proposal"}, 0),
        (timed(boundsPeriod={"start": "2019-12-01", "end": "2019-12-10"}), 10),
        (timed(boundsDuration={"value": 2, "code": "wk"}), 14),
        (
            {
                "dispenseRequest": {
                    "numberOfRepeatsAllowed": 1,
                    "expectedSupplyDuration": {"value": 10, "unit": "days"},
                }
            },
            20,
        ),
        (
            {
                "medicationCodeableConcept": None,
                "medicationReference": {"reference": "Medication/m"},
            },
            92,
        ),
    ],
)
def test_a_medication_request_lasts_as_long_as_it_says(tmp_path, request_, days):
    usual = {"status": "active", "intent": "order", "authoredOn": "2019-11-01"}
    usual |= {
        "medicationCodeableConcept": {"coding": [{"code": "313988", "display": "Furosemide 40 MG"}]}
    }
    medication = ("Medication", {"id": "m", "code": {"text": "furosemide"}})
    found = load(tmp_path, ("MedicationRequest", usual | request_), medication)
    assert found.values.diuretic_days[0] == pytest.approx(days, nan_ok=True)


def test_a_daily_dose_follows_the_timing(tmp_path):
    drugs = {"diuretic": {"codes": [313988], "usual_dose": 40, "max_dose": 900}}
    study = Study.model_validate(DOCUMENT | {"records": DOCUMENT["records"] | {"drugs": drugs}})
    dosage = {"timing": {"repeat": {"frequency": 1, "period": 8, "periodUnit": "h"}}}
    dosage |= {"doseAndRate": [{"doseQuantity": {"value": 20, "code": "mg"}}]}
    request = {"status": "active", "authoredOn": "2020-01-01", "dosageInstruction": [dosage]}
    request |= {"medicationCodeableConcept": coded("313988")}
    assert load(tmp_path, ("MedicationRequest", request), study=study).values.diuretic_dose[0] == 60


QUANTITY = {
    "value": 20,
    "unit": "micromol per litre",
    "system": "http://unitsofmeasure.org",
    "code": "umol/L",
}
RESULT = {"code": coded("1975-2"), "valueQuantity": QUANTITY}


@pytest.mark.parametrize(
    ("observation", "value"),
    [
        (RESULT, 20),
        (RESULT | {"status": "entered-in-error"}, 7),
        (RESULT | {"valueQuantity": QUANTITY | {"comparator": "<"}}, 10),
        ({"code": coded("24325-3"), "component": [RESULT]}, 20),
        ({"code": coded("1975-2"), "dataAbsentReason": coded("error")}, 7),
        (RESULT | {"subject": {"reference": "Device/a"}}, 7),
    ],
)
def test_an_observation_gives_its_result_or_its_components(tmp_path, observation, value):
    earlier = RESULT | {
        "effectiveInstant": "2020-01-09T08:00:00Z",
        "valueQuantity": QUANTITY | {"value": 7},
    }
    later = {"status": "final", "effectivePeriod": {"start": "2020-01-09T09:00:00Z"}} | observation
    assert (
        load(tmp_path, ("Observation", later), ("Observation", earlier)).values.bilirubin[0]
        == value
    )


@pytest.mark.parametrize(
    ("resource", "cause"),
    [
        ({"modifierExtension": [{"url": "negated"}]}, "modifierExtension"),
        ({"recordedDate": "31/01/2020"}, "a date is not written"),
        ({"code": "E11.9"}, "another type"),
        ({"subject": {"identifier": {"value": "a"}}}, "not given as Patient/ID"),
        ({"resourceType": "Patient"}, "one type of resource"),
    ],
)
def test_a_resource_that_cannot_be_read_is_named_by_its_line(tmp_path, resource, cause):
    with pytest.raises(HepafedError, match=f"Condition.000.ndjson, row 2: .*{cause}"):
        load(tmp_path, ("Condition", resource))
