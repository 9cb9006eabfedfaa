import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.calibration import calibration_curve
from sklearn.inspection import permutation_importance
from sklearn.metrics import brier_score_loss, get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score

import hepafed
from tests.support.bedside import PATIENT, cohort, trained

FRAME = cohort(300, seed=7)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    trained().save(path := tmp_path_factory.mktemp("model"))
    return path


@pytest.fixture(scope="module")
def model(folder):
    return hepafed.load_model(str(folder))


def test_predictions_keep_the_frame_s_index_and_leave_it_unchanged(model):
    frame = FRAME[::-7].set_axis(["same"] * 43)
    before, table = frame.copy(), model.predict(frame)
    assert table.index.equals(frame.index) and frame.equals(before)
    assert table.id.tolist() == frame.id.tolist()
    assert table.death_risk.tolist() == model.predict(FRAME).death_risk[::-7].tolist()
    assert ((table.icu_group == "high") == (table.icu_risk >= model.thresholds["icu"])).all()


def test_an_unscored_patient_warns_and_stops_a_metric(model):
    frame = pd.DataFrame([PATIENT, {"age": 50}])
    with pytest.warns(hepafed.UnscoredWarning, match="Row 2 was not scored"):
        assert model.predict(frame).death_risk.isna().tolist() == [False, True]
    with pytest.raises(hepafed.HepafedError, match="5 of 6 inputs are missing"):
        model.classifier().predict_proba(frame)
    assert model.explain(frame).shap["death"].isna().all(axis=1).tolist() == [False, True]


def test_scikit_learn_s_scorers_take_the_classifier(model):
    classifier, risks = model.classifier("icu"), model.predict(FRAME).icu_risk
    for name, expected in (
        ("roc_auc", roc_auc_score(FRAME.icu, risks)),
        ("neg_brier_score", -brier_score_loss(FRAME.icu, risks)),
        ("accuracy", ((risks >= model.thresholds["icu"]) == FRAME.icu).mean()),
    ):
        assert get_scorer(name)(classifier, FRAME, FRAME.icu) == pytest.approx(expected)
    assert cross_val_score(classifier, FRAME, FRAME.icu, scoring="roc_auc", cv=2).min() > 0.6
    assert len(calibration_curve(FRAME.icu, classifier.predict_proba(FRAME)[:, 1])[0]) > 1


def test_permutation_importance_finds_the_cause_even_after_pickling(model):
    classifier, inputs = pickle.loads(pickle.dumps(model.classifier("icu"))), FRAME[model.inputs]
    found = permutation_importance(
        classifier, inputs, FRAME.icu, scoring="roc_auc", n_repeats=1, random_state=0
    )
    assert model.inputs[found.importances_mean.argmax()] == "inr"


@pytest.mark.parametrize("background", [None, FRAME])
def test_explanations_are_tables_that_add_up_and_a_page(model, background):
    frame = FRAME[10:12]
    explanation = model.explain(frame, background=background)
    total = explanation.base["death"] + explanation.shap["death"].sum(axis=1)
    np.testing.assert_allclose(total, logit(model.predict(frame).death_risk), atol=1e-6)
    assert total.index.equals(frame.index) and list(explanation.shap["icu"]) == model.inputs
    assert "Patient 00011" in explanation.html and "<style>" not in explanation._repr_html_()


@pytest.mark.slow
def test_scoring_needs_no_federation(folder):
    code = (
        "import sys, pandas, hepafed, hepafed.cli, hepafed.scoring.service;"
        f"hepafed.load_model({str(folder)!r}).explain(pandas.DataFrame([{PATIENT}])).html;"
        "sys.exit(' '.join({'flwr', 'ray', 'opacus'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
