import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from hepafed_shared.stats import glm, newton
from hepafed_shared.stats.newton import Likelihood, Newton

FAMILIES = {
    "logistic": (sm.families.Binomial(), lambda random, x: random.binomial(1, expit(x))),
    "poisson": (sm.families.Poisson(), lambda random, x: random.poisson(np.exp(x))),
    "linear": (sm.families.Gaussian(), lambda random, x: random.normal(x)),
}


def rows(family, seed=0):
    random = np.random.default_rng(seed)
    x = sm.add_constant(random.normal(size=(300, 3)))
    return x, FAMILIES[family][1](random, x @ [-0.5, 0.8, 0, -0.3]).astype(float)


def fit(family, x, y, penalty=None, **more):
    solver = Newton(np.zeros(x.shape[1]), penalty)
    return solver.run(lambda at: Likelihood.of(glm.likelihood(family, x, y, at, **more).flat()))


@pytest.mark.parametrize("family", FAMILIES)
def test_coefficients_and_covariance_are_statsmodels(family):
    x, y = rows(family)
    weights, offset = np.random.default_rng(1).uniform(0.5, 1.5, (2, len(y)))
    found = fit(family, x, y, weights=weights, offset=offset)
    truth = sm.GLM(y, x, FAMILIES[family][0], offset, freq_weights=weights).fit(scale=1.0)
    assert found.coefficients == pytest.approx(truth.params, abs=1e-7)
    assert found.covariance == pytest.approx(truth.cov_params(), abs=1e-6)
    assert found.estimate(2).p == pytest.approx(truth.pvalues[2], abs=1e-4)


def test_a_penalty_gives_scikit_learns_ridge():
    x, y = rows("logistic")
    truth = LogisticRegression(C=0.05, tol=1e-10).fit(x[:, 1:], y)
    found = fit("logistic", x, y, np.diag([0.0, 20, 20, 20]))
    assert found.coefficients == pytest.approx([*truth.intercept_, *truth.coef_[0]], abs=1e-6)


def test_columns_without_an_estimate_are_named_and_leave_the_others_alone():
    x, y = rows("logistic")
    separating = (y == 1) & (np.arange(len(y)) < 40)
    found = fit("logistic", np.column_stack([x, 0 * y, x[:, 1] - x[:, 2], separating]), y)
    assert found.faults == {4: newton.CONSTANT, 5: newton.COLLINEAR, 6: newton.SEPARATION}
    rest = fit("logistic", x[~separating], y[~separating])
    assert found.coefficients[:4] == pytest.approx(rest.coefficients, abs=1e-3)
