import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.study.proposal import Roles
from tests.support.direct import run_study
from tests.support.fitting import NUMBER, Trained, frame_of, study_of
from tests.support.studies import sites_of

YES_NO = {"type": "category", "levels": ["no", "yes"]}
VARIABLES = {"x": NUMBER, "z": NUMBER, "drug": YES_NO}


def patients(size, seed=0):
    random = np.random.default_rng(seed)
    x, drug = random.normal(size=size), random.random(size) < 0.4
    z = 0.8 * x + 0.6 * random.normal(size=size)
    status = random.random(size) < expit(-1 + x - 0.5 * z + 0.3 * drug)
    return frame_of(x=x, z=z, drug=np.where(drug, "yes", "no"), status=status.astype(int))


def design(frame):
    return np.column_stack([frame.x, frame.z, frame.drug == "yes"]).astype(float)


def effects(trained):
    (equation,) = trained.function.equations(trained.fitted)
    return [term.effect for term in equation.terms if term.effect.interval]


@pytest.mark.parametrize(("ridge", "seed"), [(1.0, 0), (1.0, 5), (20.0, 0)])
def test_coefficients_are_scikit_learns_at_the_same_penalty(ridge, seed):
    frame = patients(1500)
    trained = Trained(study_of("logistic", VARIABLES, training={"ridge": ridge}, seed=seed), frame)
    scale = [trained.preprocessing.variables[name].sd for name in "xz"] + [1]
    theirs = LogisticRegression(C=1 / ridge, tol=1e-10).fit(design(frame) / scale, frame.status)
    assert [own.value for own in effects(trained)] == pytest.approx(
        theirs.coef_[0] / scale, abs=1e-4
    )
    assert trained.log_odds(frame) == pytest.approx(
        theirs.decision_function(design(frame) / scale), abs=1e-4
    )


def test_without_a_penalty_the_errors_are_statsmodels():
    frame = patients(1500)
    found = effects(Trained(study_of("logistic", VARIABLES, training={"ridge": 0}), frame))
    theirs = sm.Logit(frame.status, sm.add_constant(design(frame))).fit(disp=False)
    assert [own.value for own in found] == pytest.approx(list(theirs.params[1:]), abs=1e-4)
    assert [own.error for own in found] == pytest.approx(list(theirs.bse[1:]), abs=1e-4)


def test_cross_validation_changes_no_coefficient():
    frame = patients(900).assign(site=list("abcdef" * 150))
    first, second = (
        run_study(study, sites_of(study, frame)).bundle.model.fitted["logistic"].weights
        for folds in (0, 2)
        for study in [study_of("logistic", VARIABLES, validation={"folds": folds})]
    )
    assert first == pytest.approx(second, abs=1e-6)


def test_an_outcome_that_one_input_separates_gives_finite_risks():
    frame = patients(400).assign(status=lambda rows: (rows.x > 0).astype(int))
    risks = Trained(study_of("logistic", VARIABLES), frame).risks(frame)
    assert ((risks > 0) & (risks < 1)).all()
    assert roc_auc_score(frame.status, risks) > 0.99


@pytest.mark.parametrize("kind", ["logistic", "spline", "ai-avb"])
def test_a_private_model_of_many_patients_is_calibrated(kind):
    trained = Trained(study_of(kind, VARIABLES, privacy={"epsilon": 1}), patients(30_000))
    fresh = patients(60_000, seed=1)
    log_odds = trained.log_odds(fresh)
    _, slope = sm.Logit(fresh.status, sm.add_constant(log_odds)).fit(disp=False).params
    assert 0.9 <= slope <= 1.15
    assert expit(log_odds).mean() == pytest.approx(fresh.status.mean(), abs=0.01)


def test_the_private_fits_share_one_budget():
    plan = plan_of(study_of("boosted", VARIABLES, privacy={"epsilon": 1}), Roles(("a", "b"), ()))
    pooled = [release.name for release in plan.releases.values() if release.pooled]
    assert len(pooled) == 3
    assert len({plan.charge(name, 0.5) for name in pooled}) == 1


def test_an_odds_ratio_has_its_interval_however_small_the_unit():
    random = np.random.default_rng(0)
    x = random.normal(size=600)
    status = 1 * (random.logistic(size=600) < x / 2)

    def effect(unit):
        study = study_of("logistic", {"x": NUMBER | {"range": [-10 * unit, 10 * unit]}})
        trained = Trained(study, frame_of(x=x * unit, status=status))
        return trained.function.equations(trained.fitted)[0].terms[0].effect

    assert effect(1e6).scaled(1e6).interval == pytest.approx(effect(1).interval, rel=0.01)
