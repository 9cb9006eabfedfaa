import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from tests.support.fitting import NUMBER, Trained, frame_of, study_of

KINDS = ["logistic", "spline", "boosted", "ai-avb"]


def drawn(random, log_odds, **columns):
    status = random.random(len(log_odds)) < expit(log_odds)
    return frame_of(**columns, status=status.astype(int), truth=log_odds)


def u_shaped(size, seed):
    x, z = (random := np.random.default_rng(seed)).normal(size=(2, size))
    return drawn(random, 1.2 * abs(x) - 2 + 0.5 * z, x=x, z=z)


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 3}])
def test_a_u_shaped_risk_is_found(privacy):
    trained = Trained(
        study_of("spline", {"x": NUMBER, "z": NUMBER}, privacy=privacy), u_shaped(4000, 0)
    )
    fresh = u_shaped(8000, 1)
    best = roc_auc_score(fresh.status, fresh.truth)
    assert roc_auc_score(fresh.status, trained.log_odds(fresh)) > best - 0.01
    assert roc_auc_score(fresh.status, trained.log_odds(fresh, "logistic")) < best - 0.05


def test_a_straight_risk_loses_little_to_the_curves_and_the_bands_hold_it():
    def straight(size, seed):
        columns = (random := np.random.default_rng(seed)).normal(size=(6, size))
        return drawn(
            random, 0.4 * columns[:3].sum(axis=0) - 1, **dict(zip("uvwxyz", columns, strict=True))
        )

    trained = Trained(study_of("spline", dict.fromkeys("uvwxyz", NUMBER)), straight(600, 0))
    fresh = straight(4000, 1)
    spline, logistic = (
        trained.log_odds(fresh, kind) - fresh.truth for kind in ("spline", "logistic")
    )
    assert spline.std() < 1.3 * logistic.std()
    errors = trained.function.standard_errors(trained.fitted, trained.values(fresh))[:, 0]
    assert (abs(spline) < 1.96 * errors).mean() > 0.9


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_skewed_input_needs_no_logarithm(kind):
    def skewed(size, seed):
        log, z = (random := np.random.default_rng(seed)).normal(size=(2, size))
        return drawn(random, log + z - 1, afp=np.exp(2 + 2 * log).clip(0, 1e6), z=z)

    variables = {"afp": {"type": "number", "range": [0, 1e6]}, "z": NUMBER}
    trained, fresh = Trained(study_of(kind, variables), skewed(3000, 0)), skewed(6000, 1)
    best = roc_auc_score(fresh.status, fresh.truth)
    assert roc_auc_score(fresh.status, trained.log_odds(fresh)) > best - 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_a_value_that_is_measured_only_in_the_sick_tells_by_being_missing(kind):
    def measured(size, seed):
        x, lactate = (random := np.random.default_rng(seed)).normal(size=(2, size))
        sick = random.random(size) < 0.35
        return drawn(random, 0.2 * x + 2 * sick - 2, x=x, lactate=np.where(sick, lactate, np.nan))

    trained = Trained(study_of(kind, {"x": NUMBER, "lactate": NUMBER}), measured(1500, 0))
    fresh = measured(6000, 1)
    best = roc_auc_score(fresh.status, fresh.truth)
    assert roc_auc_score(fresh.status, trained.log_odds(fresh)) > best - 0.02 > 0.7
