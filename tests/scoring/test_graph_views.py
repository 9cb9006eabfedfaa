import numpy as np
import pytest
from scipy.special import expit, logit

from hepafed.api import Model
from hepafed.scoring.assessor import Assessor
from hepafed.scoring.history import overlaps
from hepafed.scoring.intake import read_intake
from hepafed.scoring.predictor import Predictor
from hepafed.scoring.typed_patient import NotScored, Patient, TypedPatient, read_typed
from hepafed.scoring.units import Units
from hepafed_shared.errors import HepafedError
from tests.support.histories import graph_bundle, one_patient, saved, tables

TYPED = {"age": 58, "sex": "M", "statin_years": 4, "statin_days": 90, "statin_dose": 40}


@pytest.fixture(scope="module")
def predictor():
    return Predictor(graph_bundle())


def values_of(**years):
    return read_intake(graph_bundle(), one_patient(**years)).values


def with_history(predictor, **years):
    return Patient(values_of(**years), Units(predictor.asked))


def test_files_frames_and_the_one_table_give_the_same_risks(predictor, tmp_path):
    model, frames = Model(predictor), tables(60, seed=5)
    risks = model.predict(saved(tmp_path / "site", frames)).ascites_risk.tolist()
    assert model.predict(frames).ascites_risk.tolist() == risks
    assert model.classifier().predict_proba(model.read(frames))[:, 1].tolist() == risks
    alone = {name: frame[frame.id == "P1"] for name, frame in frames.items()}
    assert model.predict(alone).ascites_risk.tolist() == [risks[1]]


def test_the_patients_table_alone_is_not_taken_for_a_clean_history(predictor):
    with pytest.raises(HepafedError, match="reads dated records"):
        Model(predictor).predict(tables(5)["patients"])
    with pytest.raises(HepafedError, match="'diagnoses'"):
        Model(predictor).predict({"patients": tables(5)["patients"]})


def test_a_history_does_not_make_up_for_the_other_inputs_nor_they_for_it(predictor):
    values = values_of(B20=4)
    assert not predictor.predict(values.assign(age=np.nan)).refusals
    assert "2 of 2 inputs" in predictor.predict(values.assign(age=np.nan, sex=np.nan)).refusals[0]
    unknown = values.assign(hcv=np.nan, hiv=np.nan, liver=np.nan)
    assert "3 of 6 conditions and drugs" in predictor.predict(unknown).refusals[0]


def test_a_typed_history_is_the_one_that_records_give(predictor):
    typed = TYPED | {"hiv_years": "8", "diabetes_years": 0, "liver_years": 40, "hcv_years": ""}
    patient = read_typed(predictor, TypedPatient(values=typed))
    assert patient.values.equals(values_of(B20=8, E11=0, K76=40))
    found, capped = (
        Assessor(predictor).assess(own, explain=False)
        for own in (patient, with_history(predictor, B20=8, E11=0, K76=20))
    )
    assert (
        found.outcomes == capped.outcomes and found.inputs["viral"] == "first recorded 8 years ago"
    )
    assert found.inputs["liver"] == "first recorded 20 years or more ago"


def test_a_dose_left_empty_is_the_usual_one_as_in_records(predictor):
    values = read_typed(predictor, TypedPatient(values=TYPED | {"statin_dose": None}))
    found, frames = Assessor(predictor).assess(values, explain=False), one_patient()
    frames["prescriptions"]["dose"] = np.nan
    assert found.outcomes["ascites"].risk == Model(predictor).predict(frames).ascites_risk[0]
    assert found.imputed == {"statin_dose": "20 mg"}


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"hcv_years": 2014}, "hcv_years"),
        ({"hcv": "no", "hcv_years": 3}, "hcv_years"),
        ({"hcv_years": "?"}, "hcv_years"),
        ({"hcv": "yes"}, "hcv_years"),
        ({"statin_days": None}, "statin_days"),
        ({"statin_dose": 400}, "statin_dose"),
    ],
)
def test_a_history_that_cannot_be_is_refused_by_field(predictor, changes, field):
    with pytest.raises(NotScored) as caught:
        read_typed(predictor, TypedPatient(values=TYPED | changes))
    assert list(caught.value.problems) == [field]


def test_where_the_study_does_not_say_what_a_diagnosis_implies_the_typist_is_asked(predictor):
    assert overlaps(predictor.asked) == {("hcv", "liver"): ["B18.2"]}
    for more, asked in (({}, 1), ({"liver_years": 8}, 0), ({"liver": "no"}, 0)):
        doubts = read_typed(predictor, TypedPatient(values=TYPED | {"hcv_years": 8} | more)).doubts
        assert [doubt.fields for doubt in doubts] == [["liver_years"]] * asked


def test_removing_a_comorbidity_is_deleting_its_records(predictor):
    codes, history = (
        {"hiv": "B20", "diabetes": "E11", "liver": "K76"},
        {"B20": 8, "E11": 4, "K76": 12},
    )
    found = Assessor(predictor).assess(with_history(predictor, **history))
    assert {removal.name for removal in found.graph.removals} == set(codes)
    for removal in found.graph.removals:
        rest = {code: years for code, years in history.items() if code != codes[removal.name]}
        risk = found.outcomes["ascites"].risk + removal.changes["ascites"]
        assert risk == pytest.approx(predictor.predict(values_of(**rest)).risks[0, 0], abs=1e-12)
        assert removal.changes["ascites"]


def test_the_map_moves_a_stacker_by_its_source_s_median(predictor):
    found = Assessor(predictor).assess(with_history(predictor, B20=8))
    stored = graph_bundle().results["graph"]["outcome_map"]
    stacker, risks = (
        stored["stackers"]["varices"],
        [stored["medians"]["ascites"], found.outcomes["ascites"].risk],
    )
    median, own = expit(stacker["intercept"] + stacker["coefficients"]["ascites"] * np.array(risks))
    (shift,) = (shift for shift in found.graph.outcome_map if shift.destination == "varices")
    assert shift.change == pytest.approx(median - own) and shift.change


def test_a_condition_or_drug_is_one_reason_and_the_reasons_add_up(predictor):
    risk = Assessor(predictor).assess(with_history(predictor, E11=4)).outcomes["varices"]
    reasons = {reason.name: reason for reason in risk.reasons.factors}
    assert set(reasons) == {"age", "sex", "hcv", "hiv", "diabetes", "liver", "viral", "statin"}
    assert reasons["statin"].value == "first recorded 4 years ago, taken 90 days, 40 mg a day"
    total = risk.reasons.base + sum(reason.shap for reason in reasons.values())
    assert total == pytest.approx(logit(risk.risk), abs=1e-6)


def test_the_background_has_the_pooled_means_and_no_duration_without_a_diagnosis(predictor):
    background = Assessor(predictor).background.values
    assert ((background.hcv == 1) == (background.hcv_years > 0)).all()
    pooled = predictor.preprocessing.variables["hcv_years"].mean
    assert background.hcv_years.mean() == pytest.approx(pooled)


def test_a_page_has_all_four_views_even_for_a_patient_with_no_diagnosis(predictor):
    page = Model(predictor).explain(one_patient()).html
    assert page.count("<svg") == 2 and "Sex: M, viral: no" in page
    for words in ("SHAP values", "none of the model's comorbidities", "ascites →"):
        assert words in page
    assert "synthetic" not in page
