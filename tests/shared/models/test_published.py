"""Equations from a study file, against the same equations written in NumPy."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from hepafed.api import Model
from hepafed.scoring.predictor import Predictor
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import Bundle, load_bundle
from hepafed_shared.models.published.kind import published_model
from hepafed_shared.models.published.terms import Factor
from hepafed_shared.study.proposal import resolved
from tests.support.finished import HORIZON, TERMS, TYPICAL, cohort, published_study, run

ROWS = cohort(200)


def model_of(**equation):
    study = resolved(published_study(equation))
    return Model(Predictor(Bundle(study=study, model=published_model(study), results={})))


@pytest.mark.parametrize(
    ("term", "value", "words"),
    [
        ({}, lambda x: x, "x"),
        ({"add": -50, "per": 10, "power": 2}, lambda x: ((x - 50) / 10) ** 2, "((x − 50) / 10)^2"),
        ({"floor": 40, "ceiling": 70}, lambda x: x.clip(40, 70), "min(max(x, 40), 70)"),
        ({"add": 1, "log": 10}, lambda x: np.log10(x + 1), "log10(x + 1)"),
        ({"log": 2, "centre": 5.5}, lambda x: np.log2(x) - 5.5, "(log2(x) − 5.5)"),
        ({"per": 10, "power": -0.5}, lambda x: (x / 10) ** -0.5, "(x / 10)^−0.5"),
        ({"knot": 60, "power": 3}, lambda x: (x - 60).clip(0) ** 3, "max(x − 60, 0)^3"),
        ({"at_least": 65, "below": 75}, lambda x: (x >= 65) & (x < 75), "[x ≥ 65 and < 75]"),
        ({"above": 65, "at_most": 75}, lambda x: (x > 65) & (x <= 75), "[x > 65 and ≤ 75]"),
    ],
)
def test_each_transformation_is_computed_and_printed_as_written(term, value, words):
    model = model_of(terms=[{"variable": "age", "coefficient": 1e-4} | term])
    expected = expit(-1.5 + 1e-4 * value(ROWS.age))
    np.testing.assert_allclose(model.predict(ROWS).death_risk, expected, rtol=1e-9)
    assert Factor(variable="age", **term).words("x") == words


def test_interactions_and_missing_values():
    men = [{"variable": "sex", "levels": ["m"]}]
    more = [
        {"variable": "bili", "coefficient": 0.3, "log": "e", "times": men},
        {"variable": "bili", "coefficient": -0.7, "missing": True},
    ]
    rows = ROWS.assign(bili=ROWS.bili.mask(ROWS.index % 4 == 0))
    bili, men = rows.bili.fillna(TYPICAL["bili"]), rows.sex == "M"
    total = -1.5 + 0.05 * (rows.age - 55) + np.log(bili / 25) + 0.4 * men
    total += 0.3 * np.log(bili) * men - 0.7 * rows.bili.isna()
    found = model_of(terms=TERMS + more).predict(rows)
    np.testing.assert_allclose(found.death_risk, expit(total), rtol=1e-9)


def test_a_cox_equation_gives_the_risks_of_the_model_that_it_was_copied_from():
    rows = cohort(600, lost=0.1)
    columns = pd.DataFrame({"age": rows.age, "bili": np.log(rows.bili)})
    cox = CoxPHFitter().fit(columns.join(rows[["years", "status"]]), "years", "status")
    centre = columns.mean().to_frame().T
    model = model_of(
        baseline_survival=float(cox.predict_survival_function(centre, [HORIZON]).iloc[0, 0]),
        centre=float(cox.params_ @ columns.mean()),
        terms=[
            {"variable": "age", "coefficient": float(cox.params_.age)},
            {"variable": "bili", "coefficient": float(cox.params_.bili), "log": "e"},
        ],
    )
    expected = 1 - cox.predict_survival_function(columns, [HORIZON]).iloc[0]
    np.testing.assert_allclose(model.predict(rows.drop(columns="sex")).death_risk, expected, 1e-6)


@pytest.mark.parametrize("sites", [1, 4])
def test_it_is_validated_and_then_scores_and_explains_patients(sites, tmp_path):
    rows = cohort(600, sites)
    done = run(published_study({"threshold": 0.3}), rows)
    found = done.results["metrics"]["published"]["external"]["death"]
    assert found["auc"] == pytest.approx(roc_auc_score(rows.truth, rows.score), abs=0.002)
    table = done.results["classification"]["published"]["external"]["death"]
    assert table["true_positives"] == rows.truth[expit(rows.score) >= 0.3].sum()
    done.bundle.save(tmp_path)
    model = Model(Predictor(load_bundle(tmp_path)))
    np.testing.assert_allclose(model.predict(rows).death_risk, expit(rows.score), rtol=1e-9)
    assert model.card.history == ("Its equation is from A journal.",)
    explained = model.explain(rows[:3])
    np.testing.assert_allclose(explained.shap["death"].age, 0.05 * (rows.age[:3] - 55), atol=1e-6)


def test_the_checksum_covers_the_transformations():
    other = [TERMS[0] | {"floor": 30}, *TERMS[1:]]
    assert model_of().checksum == model_of().checksum != model_of(terms=other).checksum


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ({"variable": "Bilirubin"}, "'Bilirubin' is not an input. Did you mean 'bili'"),
        ({"variable": "sex"}, "it is a category, so give the levels"),
        ({"variable": "sex", "levels": ["male"]}, "it has no level 'male'"),
        ({"levels": [60]}, "it is a number"),
        ({"add": -50, "log": "e"}, "has no value at 18"),
        ({"add": -50.003, "power": -1}, "has no value at 50.003"),
        ({"above": 200}, "the same over its whole range"),
        ({"above": 60, "log": "e"}, "not several of these"),
        ({"coefficient": 5.0}, "gets a risk of 1.0000"),
        ({"coefficient": "__import__('os')"}, "coefficient: should be a number"),
        ({"powers": 2}, "unknown key"),
    ],
)
def test_a_faulty_term_is_refused_by_its_cause(term, message):
    with pytest.raises(HepafedError, match=message):
        model_of(terms=[{"variable": "age", "coefficient": 0.01} | term])


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ({"typical": {"age": 55}}, "give a value for bili, sex"),
        ({"typical": TYPICAL | {"age": 5}}, "typical.age: give a number from 18 to 100"),
        ({"typical": TYPICAL | {"sex": "W"}}, "no level 'W'"),
        ({"baseline_survival": 0.9, "intercept": 1.0}, "an intercept for a logistic model, or"),
    ],
)
def test_a_faulty_equation_is_refused_by_its_cause(equation, message):
    with pytest.raises(HepafedError, match=message):
        model_of(**equation)
