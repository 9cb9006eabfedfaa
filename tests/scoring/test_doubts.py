"""What the form queries, `predict` and the JSON endpoint query too."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from hepafed.api import Model, UnscoredWarning
from hepafed.scoring.assessor import Assessor
from hepafed.scoring.history import overlaps
from hepafed.scoring.intake import read_intake
from hepafed.scoring.service import service
from hepafed.scoring.typed_patient import TypedPatient, read_typed
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.schema import Study
from tests.support.bedside import STUDY_TEXT
from tests.support.presets import BLEEDING, CIRRHOSIS, predictor_of, records
from tests.support.truth.studies import pooled

pytestmark = pytest.mark.slow


def posted(preset, values, **more):
    client = TestClient(service(Assessor(predictor_of(preset))), base_url="http://localhost")
    return client.post("/api/predict", json={"values": values, **more})


def test_an_impossible_patient_gets_no_risk_and_an_unlikely_one_a_query():
    changes = [{}, {"neutrophils": 76}, {"bilirubin": 3.2}, {"treatment": "surgery"}]
    frame = pd.DataFrame([BLEEDING | own for own in changes])
    with pytest.warns(UnscoredWarning, match="Neutrophils cannot be above White cells"):
        table = Model(predictor_of("avb")).predict(frame)
    assert table.icu_risk.isna().tolist() == [False, True, False, False] and not table.note[0]
    assert "fit better as mg/dL" in table.note[2] and "treatment not EVL+PT" in table.note[3]

    refused = posted("avb", BLEEDING | changes[1])
    assert refused.status_code == 422 and "76" not in refused.text
    assert set(refused.json()["problems"]) == {"neutrophils", "white_cells"}
    answer = posted("avb", BLEEDING | {"bilirubin": 3.2, "albumin": 2.7}, units={"albumin": "g/dL"})
    assert [own["fields"] for own in answer.json()["queries"]] == [["albumin"], ["bilirubin"]]
    assert "units are mixed" in " ".join(answer.json()["notices"])


@pytest.mark.parametrize("preset", ["avb", "decompensation"])
def test_the_preset_s_own_patients_are_seldom_queried(preset):
    predictor, values = predictor_of(preset), pooled(preset).patients("modelled").values
    found = predictor.predict(values.reindex(columns=list(predictor.asked.columns)))
    assert len(found.queries) < 0.05 * len(values) and len(found.faults) < 0.005 * len(values)


@pytest.mark.parametrize("codes", [{"R18.8": 0.6}, {"K70.31": 0}], ids=["before", "on the day"])
def test_no_risk_is_given_for_an_outcome_on_record(codes):
    model = Model(predictor_of("decompensation"))
    for data in (records(codes), model.read(records(codes))):
        (row,) = model.predict(data).itertuples()
        assert np.isnan(row.ascites_risk) and row.varices_risk > 0 and "Ascites" in row.note
    explanation = model.explain(records(codes))
    assert (
        explanation.shap["ascites"].isna().all(axis=None) and "already had it" in explanation.html
    )
    with pytest.raises(HepafedError, match="already had 'ascites'"):
        model.classifier("ascites").predict(model.read(records(codes)))
    ascites = posted("decompensation", CIRRHOSIS | {"had_ascites": "yes"}).json()["outcomes"][
        "ascites"
    ]
    assert (ascites["risk"], ascites["group"]) == (None, None) and ascites["note"]


def test_a_record_after_the_index_date_is_no_prior_outcome():
    assert not Model(predictor_of("decompensation")).predict(records({"R18.8": -1})).note[0]


def test_a_record_from_before_the_patient_s_birth_is_queried():
    with pytest.warns(UnscoredWarning, match="before the patient's birth"):
        Model(predictor_of("decompensation")).predict(records({"E11.9": 45}, age=30))


def test_every_diagnosis_of_the_preset_sets_what_its_usual_code_does():
    predictor = predictor_of("decompensation")
    codes = {"hepatitis_b": "B18.1", "hepatitis_c": "B18.2", "viral_hepatitis": "B18.9"}
    codes |= {"mild_liver": "K76.0", "severe_liver": "K76.6", "prior_liver": "E66.9"}
    codes |= {
        "hypertension": "I10",
        "heart_failure": "I50.9",
        "renal": "N18.3",
        "cerebrovascular": "I63",
    }
    codes |= {"had_ascites": "R18", "had_varices": "I85.9", "had_encephalopathy": "K72.9"}
    for name, code in (codes | {"had_hepatorenal": "K76.7"}).items():
        typed = read_typed(predictor, TypedPatient(values=CIRRHOSIS | {f"{name}_years": 4}))
        assert typed.values.equals(read_intake(predictor.bundle, records({code: 4})).values), name
    assert overlaps(predictor.asked) == {}


def test_another_patient_s_faulty_record_does_not_stop_an_explanation():
    frames, bundle = records({"B18.2": 8}), predictor_of("decompensation").bundle
    other = {name: frame.assign(patient_id="B") for name, frame in frames.items()}
    other["diagnoses"]["date"] = ["0", "20l6"]
    both = {name: pd.concat([frame, other[name]]) for name, frame in frames.items()}
    assert read_intake(bundle, both, only_ids=["A"]).values.hepatitis_c_years.tolist() == [8]
    with pytest.raises(HepafedError, match="20l6"):
        read_intake(bundle, both, only_ids=["B"])


@pytest.mark.parametrize(
    ("relation", "words"),
    [
        ({"agee": {"at_least": 18}}, "no variable, condition or outcome"),
        ({"age": {"at_most": "ascites"}}, "'ascites' is not a variable of numbers"),
        ({"age": {"at_most": "albumin"}}, "does not convert"),
        ({"age": {"ask": "How old?"}}, "for a condition"),
    ],
)
def test_a_relation_that_does_not_fit_is_refused(relation, words):
    with pytest.raises(ValueError, match=words):
        Study.model_validate(tomllib.loads(STUDY_TEXT) | {"relations": relation})
