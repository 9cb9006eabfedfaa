"""Risks at a horizon of 3, against the truth of the simulation and against lifelines."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter

from hepafed_shared.errors import HepafedError
from hepafed_shared.models.regression import exact
from tests.support.fitting import BINARY, NUMBER, TIMED, Trained, frame_of, study_of

VARIABLES = {"x": NUMBER, "group": {"type": "category", "levels": ["early", "late"]}}
COMPETES = TIMED | {"competing": [2]}
KINDS = ["logistic", "spline", "boosted", "cox", "ai-avb"]


def patients(size, seed=0, competing=0.0, censoring=1.0):
    """The hazards rise with time. The late group is censored sooner, and so is site c."""
    random = np.random.default_rng(seed)
    x, late = random.normal(size=size), random.random(size) < 0.5
    own, other = 0.035 * np.exp(0.6 * x + 0.7 * late), competing * np.exp(0.8 * x)
    time = (random.exponential(size=size) / (own + other)) ** (1 / 1.5)
    cause = np.where(random.random(size) < own / (own + other), 1, 2)
    frame = frame_of(x=x, group=np.where(late, "late", "early"))
    with np.errstate(divide="ignore"):
        last = random.exponential(size=size) / (censoring * np.where(late, 0.45, 0.1))
    last = np.minimum(last, np.where((frame.site == "c") & bool(censoring), 2.0, 8.0))
    truth = own / (own + other) * -np.expm1(-(own + other) * 3**1.5)
    return frame.assign(
        time=np.minimum(time, last), status=np.where(time <= last, cause, 0), truth=truth
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("competing", [0.0, 0.1])
def test_mean_risk_is_right_in_each_group_when_censoring_depends_on_it_and_the_site(
    kind, competing
):
    frame = patients(12_000, competing=competing)
    study = study_of(kind, VARIABLES, COMPETES if competing else TIMED, training={"rounds": 10})
    fresh = patients(4000, seed=1, competing=competing)
    errors = Trained(study, frame).risks(fresh) - fresh.truth
    assert errors.groupby(fresh.group).mean().abs().max() < 0.02
    assert errors.groupby(fresh.x > 0).mean().abs().max() < 0.025
    followed = frame[(frame.time >= 3) | (frame.status > 0)]
    assert ((followed.status == 1) & (followed.time <= 3)).mean() > fresh.truth.mean() + 0.03


@pytest.mark.parametrize("kind", KINDS)
def test_a_private_model_allows_for_censoring(kind):
    study = study_of(kind, VARIABLES, COMPETES, privacy={"epsilon": 3})
    fresh = patients(4000, seed=1, competing=0.1)
    errors = Trained(study, patients(6000, competing=0.1)).risks(fresh) - fresh.truth
    assert errors.groupby(fresh.group).mean().abs().max() < 0.04


def test_without_censoring_a_timed_outcome_is_fitted_as_a_plain_one():
    frame = patients(900, censoring=0)
    plain = frame.assign(status=frame.status * (frame.time <= 3))
    first = Trained(study_of("logistic", VARIABLES, TIMED), frame).log_odds(frame)
    assert first == pytest.approx(
        Trained(study_of("logistic", VARIABLES, BINARY), plain).log_odds(plain)
    )


@pytest.mark.parametrize("competing", [0.0, 0.1])
def test_cox_hazard_ratios_are_those_of_lifelines_for_each_cause(competing):
    frame = patients(2500, competing=competing)
    trained = Trained(study_of("cox", VARIABLES, COMPETES if competing else TIMED), frame)
    table = pd.DataFrame({"x": frame.x, "late": frame.group == "late", "time": frame.time})
    equations = trained.function.equations(trained.fitted)
    assert len(equations) == 1 + bool(competing)
    for cause, equation in enumerate(equations, 1):
        theirs = CoxPHFitter().fit(table.assign(event=frame.status == cause), "time", "event")
        effects = [term.effect for term in equation.terms if term.effect.interval]
        errors = theirs.standard_errors_.to_numpy()
        assert (abs([own.value for own in effects] - theirs.params_) < 0.1 * errors).all()
        assert [own.error for own in effects] == pytest.approx(errors, rel=0.01)
    if not competing:
        survival = theirs.predict_survival_function(table, [3]).to_numpy()[0]
        assert trained.risks(frame) == pytest.approx(1 - survival, abs=0.01)


@pytest.mark.parametrize(("early", "late"), [(19, 0), (39, 4), (15, 600)])
def test_a_cox_risk_is_right_when_a_quiet_time_follows_the_horizon(early, late):
    random, place = np.random.default_rng(0), np.arange(1000)
    time = np.where(place < early, random.uniform(0, 3, 1000), random.uniform(20, 40, 1000))
    frame = frame_of(x=random.normal(size=1000), status=1 * (place < early + late), time=time)
    risks = Trained(study_of("cox", {"x": NUMBER}, TIMED), frame).risks(frame)
    assert risks.mean() == pytest.approx(early / 1000, rel=0.05)


@pytest.mark.parametrize(("first", "horizon"), [(1, 3), (1, 5), (0, 3)])
def test_a_cox_model_of_times_in_whole_years_has_efrons_ties(first, horizon):
    random = np.random.default_rng(0)
    x, last = random.normal(size=1000), random.integers(1, 10, 1000)
    year = np.ceil(random.exponential(4 * np.exp(-0.7 * x)))
    frame = frame_of(x=x, status=1 * (year <= last), time=np.minimum(year, last) - 1 + first)
    trained = Trained(study_of("cox", {"x": NUMBER}, TIMED | {"horizon": horizon}), frame)
    theirs = CoxPHFitter().fit(frame[["x", "status", "time"]], "time", "status")
    (term,) = trained.function.equations(trained.fitted)[0].terms
    assert term.effect.value == pytest.approx(theirs.params_.x, abs=theirs.standard_errors_.x / 4)
    survival = KaplanMeierFitter().fit(frame.time, frame.status).predict(horizon)
    assert trained.risks(frame).mean() == pytest.approx(1 - survival, abs=0.01)


def test_a_private_cox_model_of_times_in_whole_years_has_the_right_risk():
    random = np.random.default_rng(0)
    x, last = random.normal(size=4000), random.integers(1, 10, 4000)
    year = np.ceil(random.exponential(4 * np.exp(-0.7 * x)))
    frame = frame_of(x=x, status=1 * (year <= last), time=np.minimum(year, last))
    trained = Trained(study_of("cox", {"x": NUMBER}, TIMED, privacy={"epsilon": 8}), frame)
    assert trained.risks(frame).mean() == pytest.approx((year <= 3).mean(), abs=0.02)


def test_a_cox_model_without_a_time_is_refused_by_the_outcomes_name():
    with pytest.raises(HepafedError, match=r"outcomes\.event: a Cox model needs"):
        Trained(study_of("cox", VARIABLES), patients(100))


def test_a_fit_that_runs_out_of_steps_is_an_error_that_names_the_outcome(monkeypatch):
    monkeypatch.setattr(exact, "MOST_STEPS", 1)
    x = np.random.default_rng(0).normal(size=600)
    status = 1 * (x + np.random.default_rng(1).logistic(size=600) / 3 > 0)
    with pytest.raises(HepafedError, match="for the outcome event did not converge"):
        Trained(study_of("logistic", {"x": NUMBER}), frame_of(x=x, status=status))


@pytest.mark.parametrize("seed", range(12))
def test_cox_converges_with_strong_effects_outliers_and_times_in_days(seed):
    random = np.random.default_rng(seed)
    x, marker = random.normal(size=1500), random.lognormal(0, 1, 1500).clip(0, 100)
    time = np.ceil(random.exponential(9000 * np.exp(-1.5 * x - 0.8 * np.log(marker))))
    last = random.integers(500, 4000, 1500)
    frame = frame_of(x=x, marker=marker, time=np.minimum(time, last), status=1 * (time <= last))
    variables = {"x": NUMBER, "marker": {"type": "number", "range": [0, 100]}}
    trained = Trained(study_of("cox", variables, TIMED | {"horizon": 1825}), frame)
    theirs = CoxPHFitter().fit(
        frame[["x", "marker", "time", "status"]], "time", "status", fit_options={"step_size": 0.3}
    )
    ours = [term.effect.value for term in trained.function.equations(trained.fitted)[0].terms]
    assert (abs(ours - theirs.params_) < 0.1 * theirs.standard_errors_).all()
