"""Validation where patients are censored, against scikit-survival, lifelines and the truth."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sksurv.nonparametric import CensoringDistributionEstimator
from sksurv.util import Surv

from hepafed_shared.protocol.rows import Rows
from hepafed_simulation.pooled import PooledRows
from tests.support.performance import (
    HORIZON,
    OWN,
    THRESHOLD,
    coverage,
    evaluate,
    figures_of,
    followed_frame,
    patients_of,
    published,
    scored_study,
    survival_reference,
)

TIMED, COMPETING = scored_study(timed=True), scored_study(timed="competing")


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.integers(1, 4))
def test_metrics_are_those_of_scikit_survival_and_lifelines(seed, sites):
    frame = followed_frame(400, sites, seed)
    found = figures_of(evaluate(frame, TIMED)[1])
    for name, value in survival_reference(frame, frame[OWN].to_numpy()).items():
        assert found[name] == pytest.approx(value, abs=0.005), name
    assert (found["patients"], found["events"]) == (400, frame.death[frame.time <= HORIZON].sum())
    assert found["expected"] == pytest.approx(expit(frame[OWN]).mean(), abs=1e-4)
    ends = KaplanMeierFitter().fit(frame.time, frame.death).confidence_interval_[:HORIZON].iloc[-1]
    assert found["observed_ci"] == pytest.approx(sorted(1 - ends), abs=0.005)


def test_times_that_tie():
    frame = followed_frame(600, step=0.5001)
    found, reference = (
        figures_of(evaluate(frame, TIMED)[1]),
        survival_reference(frame, frame[OWN].to_numpy()),
    )
    for name in ("auc", "observed", "c_index"):
        assert found[name] == pytest.approx(reference[name], abs=0.003), name


def weights_of(frame):
    rows = Surv.from_arrays(frame.death > 0, frame.time)
    followed = (
        CensoringDistributionEstimator().fit(rows).predict_proba(frame.time.clip(upper=HORIZON))
    )
    return ((frame.death > 0) | (frame.time > HORIZON)) / followed


@pytest.mark.parametrize("sites", [1, 3])
def test_every_figure_with_competing_events(sites):
    frame = followed_frame(900, sites, competing=0.15)
    results, weights = evaluate(frame, COMPETING)[1], weights_of(frame)
    found, had = figures_of(results), (frame.death == 1) & (frame.time <= HORIZON)
    risk = AalenJohansenFitter(calculate_variance=False).fit(frame.time, frame.death, 1)
    high, design = expit(frame[OWN]) >= THRESHOLD, sm.add_constant(frame[OWN])
    kept = weights > 0
    line = sm.GLM(1.0 * had[kept], design[kept], sm.families.Binomial(), var_weights=weights[kept])
    line = line.fit(cov_type="HC0")
    expected = {
        "observed": risk.cumulative_density_[:HORIZON].iloc[-1].item(),
        "auc": roc_auc_score(had, frame[OWN], sample_weight=weights),
        "sensitivity": np.average(high, weights=weights * had),
        "specificity": np.average(~high, weights=weights * ~had),
        "ppv": np.average(had, weights=weights * high),
        "npv": np.average(~had, weights=weights * ~high),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.002)
    slope = [line.params[OWN], *line.conf_int().loc[OWN]]
    assert published(found, "slope") == pytest.approx(slope, abs=0.005)
    albi, men = 0.66 * np.log10(frame.bilirubin) - 0.085 * frame.albumin, frame.sex == 1
    for entry, scores, among in (
        (results["comparators"]["albi"]["external"]["death"], albi, 1),
        (results["subgroups"][OWN]["external"]["death"]["sex: M"], frame[OWN], men),
    ):
        reference = roc_auc_score(had, scores, sample_weight=weights * among)
        assert entry["auc"] == pytest.approx(reference, abs=0.002)
    own = frame[frame.site == "s0"]
    reference = roc_auc_score(had[own.index], own[OWN], sample_weight=weights_of(own))
    assert results["by_site"][OWN]["death"]["sites"]["s0"]["auc"] == pytest.approx(
        reference, abs=0.002
    )


@pytest.mark.parametrize("sites", [2, 3])
def test_without_censoring_a_time_changes_nothing(sites):
    frame = followed_frame(sites=sites, lost=1e-9)
    timed = figures_of(evaluate(frame, TIMED)[1])
    plain = figures_of(evaluate(frame.assign(death=frame.truth).drop(columns="time"))[1])
    assert {name: timed[name] for name in plain} == plain


@pytest.mark.parametrize("sites", [1, 2, 6])
def test_censoring_that_differs_by_site_and_by_an_input(sites):
    frame = followed_frame(30_000, sites, lost=0.15, uneven=True)
    findings, results = evaluate(frame, TIMED)
    found, truth = figures_of(results), roc_auc_score(frame.truth, frame[OWN])
    assert found["observed"] == pytest.approx(frame.truth.mean(), abs=0.006)
    assert found["auc"] == pytest.approx(truth, abs=0.006)
    unstratified = np.average(frame.truth, weights=weights_of(frame))
    assert abs(unstratified - frame.truth.mean()) > 0.009
    assert sites < 3 or "sex and site" in f"{findings[0].parts}"
    pooled = PooledRows(
        Rows(TIMED, patients_of(TIMED, own), held_out=True) for _, own in frame.groupby("site")
    )
    scores = pooled.of("external").values[OWN].to_numpy()
    assert pooled.ranking("external", "death", scores).auc == pytest.approx(truth, abs=0.006)


def test_a_site_whose_follow_up_ends_before_the_horizon():
    frame = followed_frame(9000, lost=0.05)
    early = (frame.site == "s0") & (frame.time > (end := np.linspace(0.5, 2, len(frame))))
    frame = frame.assign(time=frame.time.mask(early, end), death=frame.death.mask(early, 0))
    results = evaluate(frame, TIMED)[1]
    assert figures_of(results)["observed"] == pytest.approx(frame.truth.mean(), abs=0.015)
    assert set(results["by_site"][OWN]["death"]["sites"]) == {"s1", "s2"}


def test_a_horizon_that_almost_no_one_reaches():
    frame = followed_frame(competing=0.2)
    frame = frame.assign(time=frame.time.clip(upper=2), death=frame.death.mask(frame.time > 2, 0))
    found = evaluate(frame, COMPETING)[1]["metrics"][OWN]["external"]["death"]
    assert found["auc"] is None
    assert "too few patients were followed to the horizon" in found["reason"]


@pytest.mark.slow
def test_intervals_cover_the_truth_where_censoring_is_uneven():
    for name, (error, share) in coverage(80, TIMED, 900, 3, lost=0.15, uneven=True).items():
        assert abs(error) < (0.05 if name == "slope" else 0.012), name
        assert share >= 0.88, name
