"""Against the worked examples of Riley and others, and a simulated cohort."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

from hepafed_shared.stats.sample_size import largest_r2, patients_needed, r2_of_auc


@pytest.mark.parametrize(
    ("parameters", "risk", "r2", "patients"),
    [(24, 0.174, 0.288, 662), (30, 0.05, 0.05, 5249), (1, 0.5, 0.5, 385)],
)
def test_each_criterion_can_decide(parameters, risk, r2, patients):
    assert patients_needed(parameters, risk, r2) == patients


def test_the_largest_r2():
    assert [round(largest_r2(risk), 2) for risk in (0.5, 0.2, 0.05, 0.01)] == [
        0.75,
        0.63,
        0.33,
        0.11,
    ]


@pytest.mark.parametrize("risk", [0.1, 0.77])
def test_an_auc_gives_the_r2_of_a_logistic_regression(risk):
    random = np.random.default_rng(0)
    outcome = random.random(60_000) < risk
    score = random.normal(1.2 * outcome)
    fit = sm.Logit(outcome, sm.add_constant(score)).fit(disp=False)
    r2 = 1 - np.exp(-fit.llr / len(outcome))
    assert r2_of_auc(roc_auc_score(outcome, score), outcome.mean()) == pytest.approx(r2, abs=0.002)
