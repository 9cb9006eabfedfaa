"""Every model kind at the bedside: its interval, what came true, its screen and its print."""

import tomllib
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from hepafed.api import Model
from hepafed.scoring.predictor import Predictor
from hepafed_shared.data.loading import from_frame
from hepafed_shared.study.schema import Study
from tests.support.bedside import PATIENT, STUDY_TEXT, cohort
from tests.support.browser import PHONE
from tests.support.direct import run_study
from tests.support.form import Form, serving_form

SITES = {f"site{seed}": cohort(400, seed).drop(columns="creatinine") for seed in range(6)}
HELD_OUT = list(SITES)[3:]
KINDS = ["logistic", "spline", "cox", "boosted", "private"]


@cache
def predictor_of(kind):
    document = tomllib.loads(STUDY_TEXT) | {
        "model": {"kind": "spline" if kind == "private" else kind},
        "privacy": {"epsilon": 8.0} if kind == "private" else {},
        "training": {"ridge": 1e-3},
        "validation": {"held_out": HELD_OUT, "internal_share": 0.0},
        "scores": {},
    }
    del document["variables"]["creatinine"], document["outcomes"]["icu"]
    document["variables"]["ascites"]["labels"] = {"mild": "controlled"}
    if kind == "cox":
        document["outcomes"]["death"] |= {"time": "days", "horizon": 90}
    study, random = Study.model_validate(document), np.random.default_rng(0)
    sites = {
        name: from_frame(
            study, own.assign(days=np.where(own.died, random.integers(1, 90, 400), 120))
        )
        for name, own in SITES.items()
    }
    return Predictor(run_study(study, sites).bundle)


def test_a_logistic_model_s_interval_is_statsmodels():
    training = pd.concat(SITES[name] for name in SITES if name not in HELD_OUT)
    formula = "died ~ age + np.log(bilirubin) + albumin + inr + ascites + confused"
    fit = sm.GLM.from_formula(formula, training, family=sm.families.Binomial()).fit()
    patients = cohort(50, seed=9)
    expected = fit.get_prediction(patients).summary_frame()[["mean_ci_lower", "mean_ci_upper"]]
    found = Model(predictor_of("logistic")).predict(patients)[["death_lower", "death_upper"]]
    np.testing.assert_allclose(found, expected, atol=0.005)


def test_what_came_true_is_the_share_among_held_out_patients_of_about_that_risk():
    held_out = pd.concat([SITES[name] for name in HELD_OUT], ignore_index=True)
    table = Model(predictor_of("logistic")).predict(held_out).assign(died=held_out.died).dropna()
    thirds = table.groupby(pd.qcut(table.death_risk, 3), observed=True)[["death_observed", "died"]]
    assert len(table) > 0.8 * len(held_out)
    np.testing.assert_allclose(*thirds.mean().to_numpy().T, atol=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_fits_a_phone_and_prints_on_one_page(browser, kind):
    patient = {name: value for name, value in PATIENT.items() if name != "creatinine"}
    patient |= {"albumin": 33}
    (expected,) = Model(predictor_of(kind)).predict(pd.DataFrame([patient])).itertuples()
    with serving_form(predictor_of(kind)) as address:
        form = Form(browser, address, PHONE)
        form.submit(patient)
    assert form.risks() == {"death": expected.death_risk} and browser.layout_faults() == []
    ((printed, _),) = browser.printed()
    assert f"about {100 * expected.death_observed:.0f} in 100" in printed
    assert "ascites: controlled" in printed
    assert ("95% interval" in printed) == (kind != "boosted")
    if kind != "boosted":
        assert expected.death_lower < expected.death_risk < expected.death_upper
        assert f"{expected.death_lower:.1%} to {expected.death_upper:.1%}" in printed
    assert ("differential" in printed) == (kind == "private")
