import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hepafed.scoring.assessor import Assessor
from hepafed.scoring.attribution import attribute
from hepafed.scoring.background import own_background, pooled_background
from hepafed.scoring.factors import factors_of
from hepafed.scoring.intake import read_intake
from hepafed.scoring.predictor import Predictor
from hepafed_shared.errors import HepafedError
from tests.support.bedside import PATIENT, cohort, shaken, trained


def values_of(*patients):
    return read_intake(trained(), pd.DataFrame(patients)).values


def explained(predictor, values, background=None):
    background = pooled_background(predictor).values if background is None else background
    return attribute(predictor, factors_of(predictor), values.iloc[0], background)


@settings(max_examples=6)
@given(
    st.fixed_dictionaries(
        {
            "age": st.none() | st.floats(0, 110),
            "bilirubin": st.floats(1, 1000),
            "ascites": st.sampled_from(["none", "severe", None]),
        }
    )
)
def test_values_add_up_to_the_prediction(changes):
    predictor, values = Predictor(shaken(trained())), values_of(PATIENT | changes)
    found = explained(predictor, values)
    total = list(Assessor(predictor).base.values()) + found.sum(axis=1)
    np.testing.assert_allclose(total, predictor.log_odds(values)[0], atol=1e-6)


def test_the_logistic_model_has_its_closed_form_about_the_pooled_means():
    predictor = Predictor(trained(), "logistic")
    summary = predictor.preprocessing.variables
    slopes = [head.slope for head in predictor.fitted.heads]
    beta = predictor.fitted.weights[:-2].reshape(-1, 2) * slopes
    numbers = {"age": 61, "bilirubin": math.log(68.4), "albumin": 27.5, "inr": 1.8}
    expected = [
        beta[at] * (value - summary[name].mean) / summary[name].sd
        for at, (name, value) in enumerate(numbers.items())
    ]
    background = pooled_background(predictor).values
    shares = background.ascites.value_counts(normalize=True).sort_index().to_numpy()
    expected += [([0, 1, 0] - shares) @ beta[4:7], -background.confused.mean() * beta[7]]
    found = explained(predictor, values_of(PATIENT))
    np.testing.assert_allclose(found.T, expected, atol=1e-6)
    np.testing.assert_allclose(shares, summary["ascites"].shares, atol=0.01)


def test_a_network_s_values_are_near_shapley_s_sum_over_all_coalitions():
    predictor, values = Predictor(shaken(trained())), values_of(PATIENT)
    background, names = pooled_background(predictor).values, predictor.inputs
    worth = {
        taken: predictor.log_odds(
            background.assign(**{n: values[n][0] for n, t in zip(names, taken, strict=True) if t})
        ).mean(axis=0)
        for taken in product([0, 1], repeat=6)
    }
    exact = np.zeros((6, 2))
    for taken, at in product(worth, range(6)):
        if not taken[at]:
            gain = worth[(*taken[:at], 1, *taken[at + 1 :])] - worth[taken]
            exact[at] += gain / (6 * math.comb(5, sum(taken)))
    np.testing.assert_allclose(explained(predictor, values).T, exact, atol=0.005)
    alone = [worth[tuple(row)] - worth[(0,) * 6] for row in np.eye(6, dtype=int)]
    assert np.abs(alone - exact).max() > 0.02, "the network must have interactions to share out"


def test_an_explanation_is_the_same_each_time_and_leaves_the_seed_alone():
    predictor, state = Predictor(shaken(trained())), torch.get_rng_state()
    first, second = (explained(predictor, values_of(PATIENT)) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert torch.equal(state, torch.get_rng_state())


def test_a_patient_explained_against_themself_has_no_reasons():
    predictor, values = Predictor(shaken(trained())), values_of(PATIENT)
    assert not explained(predictor, values, own_background(predictor, values).values).any()


def test_a_site_s_background_ignores_row_order_and_unscorable_rows():
    predictor = Predictor(trained())
    values = read_intake(trained(), cohort(500)).values
    empty = values[:50] * np.nan
    sample = own_background(predictor, values).values
    assert sample.equals(own_background(predictor, pd.concat([empty, values[::-1]])).values)
    with pytest.raises(HepafedError, match="too many inputs missing"):
        own_background(predictor, empty)
