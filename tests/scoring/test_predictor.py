import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hepafed.scoring.intake import read_intake
from hepafed.scoring.predictor import Predictor
from hepafed_shared.data.loading import from_frame, load_sites
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.file import load_study
from tests.support.bedside import PATIENT, cohort, shaken, trained
from tests.support.direct import run_study


@pytest.fixture(scope="module")
def predictor():
    return Predictor(shaken(trained()))


@pytest.fixture(scope="module")
def batch(predictor):
    values = read_intake(predictor.bundle, cohort(2500, seed=9)).values
    return values, predictor.predict(values).risks


def predicted(predictor, *patients):
    return predictor.predict(read_intake(predictor.bundle, pd.DataFrame(patients)).values)


@pytest.mark.parametrize("kind", ["ai-avb", "logistic"])
def test_log_odds_are_those_that_a_site_validated(predictor, kind):
    bundle = predictor.bundle
    rows = Rows(bundle.study, from_frame(bundle.study, cohort(300)), held_out=True)
    ours = Predictor(bundle, kind).log_odds(rows.of("external").values)
    np.testing.assert_allclose(ours, bundle.model.logits(rows, kind, "external"), atol=1e-5)


@given(st.lists(st.integers(0, 2499), min_size=1, max_size=300))
def test_a_risk_has_the_same_bits_in_any_company(predictor, batch, chosen):
    values, risks = batch
    np.testing.assert_array_equal(predictor.predict(values.iloc[chosen]).risks, risks[chosen])


def test_the_cores_change_no_risk_and_torch_keeps_its_setting(predictor, batch, monkeypatch):
    monkeypatch.setattr("hepafed_shared.models.neural.network.cpu_count", lambda: 1)
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        np.testing.assert_array_equal(predictor.predict(batch[0]).risks, batch[1])
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_a_missing_value_scores_as_the_training_median(predictor):
    median = predictor.preprocessing.variables["age"].median
    found = predicted(predictor, PATIENT | {"age": None}, PATIENT | {"age": median})
    np.testing.assert_array_equal(found.risks[0], found.risks[1])
    assert found.imputed.sum(axis=1).tolist() == [1, 0]


def test_over_a_third_missing_leaves_that_patient_alone_unscored(predictor):
    two = PATIENT | {"age": None, "inr": None, "creatinine": None}
    found = predicted(predictor, two, two | {"ascites": None}, PATIENT)
    assert np.isnan(found.risks).all(axis=1).tolist() == [False, True, False]
    assert found.refusals == {
        1: "3 of 6 inputs are missing, and the limit is 2 (Age <script>, inr, ascites)"
    }
    assert not found.high[1].any()


def test_only_a_known_breach_of_eligibility_raises_a_caution(predictor):
    found = predicted(predictor, *(PATIENT | {"age": age} for age in (80, 81, None)))
    assert list(found.cautions) == [1] and "not 18 to 80 years)" in found.cautions[1]


def test_an_unknown_kind_is_refused():
    with pytest.raises(HepafedError, match="Did you mean 'logistic'"):
        Predictor(trained(), "logistics")


@pytest.mark.parametrize("name", ["ist30", "heart"])
def test_the_limit_lets_ordinary_real_patients_through(real_data, name):
    study = load_study(real_data / f"{name}.toml", ["model.kind=logistic", "training.rounds=1"])
    frame = pd.read_csv(real_data / f"{name}.csv")
    sites = load_sites(study, real_data / f"{name}.csv")
    study = study.model_copy(update={"validation": type(study.validation)()})
    bundle = run_study(study, dict(list(sites.items())[:4])).bundle
    frame = frame[frame.flamby_split != "dropped"] if name == "heart" else frame
    assert not Predictor(bundle).predict(read_intake(bundle, frame).values).refusals
