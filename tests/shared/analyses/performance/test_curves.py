"""The smooth curves, against the pooled patients' own and against a known truth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score, roc_curve

from tests.support.performance import OWN, evaluate, followed_frame, scored_frame, scored_study


def curves_of(frame, study=None):
    results = evaluate(frame, study)[1]
    return (results[key][OWN]["external"]["death"] for key in ("curves", "metrics"))


def net_benefit(had, risks, thresholds):
    treated = np.asarray(risks) >= thresholds[:, None]
    return (treated * (np.asarray(had) - thresholds[:, None]) / (1 - thresholds[:, None])).mean(1)


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.integers(1, 4), st.sampled_from([120, 400]), st.floats(0.2, 2))
def test_the_area_is_the_auc_and_no_curve_is_impossible(seed, sites, patients, stretch):
    frame = scored_frame(patients, sites, seed, shift=-0.8)
    frame[OWN] *= stretch
    drawn, entry = curves_of(frame)
    (rates, hits), (low, high) = np.array(drawn["roc"]), np.array(drawn["roc_ci"])
    assert np.trapezoid(hits, rates) == pytest.approx(
        roc_auc_score(frame.death, frame[OWN]), abs=0.01
    )
    assert (np.diff(hits) >= 0).all()
    assert (np.diff([0 * low, low, hits, high, 1 + 0 * low], axis=0) >= 0).all()
    thresholds, benefit = np.array(drawn["net_benefit"])
    assert (thresholds[0], benefit[0]) == (0, pytest.approx(frame.death.mean(), abs=1e-4))
    assert benefit.max() == benefit[0]
    assert entry["sites"] == sites


@pytest.mark.parametrize("sites", [1, 2, 5])
def test_the_curves_follow_the_pooled_patients(sites):
    """The risks level off at the top, which no straight line on the log odds would follow."""
    frame = scored_frame(20_000, sites)
    true_risk = lambda risks: 0.6 * risks**0.8  # noqa: E731
    frame["death"] = 1.0 * (
        np.random.default_rng(1).random(len(frame)) < true_risk(expit(frame[OWN]))
    )
    drawn, _ = curves_of(frame)
    rates, hits = np.array(drawn["roc"])
    assert hits == pytest.approx(
        np.interp(rates, *roc_curve(frame.death, frame[OWN])[:2]), abs=0.015
    )
    thresholds, benefit = np.array(drawn["net_benefit"])
    assert benefit == pytest.approx(
        net_benefit(frame.death, expit(frame[OWN]), thresholds), abs=0.01
    )
    for point in drawn["calibration"]:
        assert point["observed"] == pytest.approx(true_risk(point["predicted"]), abs=0.04)


def test_the_bands_hold_the_truth_despite_censoring():
    world, held = followed_frame(200_000, seed=99), []
    roc, risks = roc_curve(world.truth, world[OWN])[:2], expit(world[OWN])
    for seed in range(25):
        drawn, _ = curves_of(followed_frame(500, seed=seed), scored_study(timed=True))
        truths = {
            "roc": np.interp(drawn["roc"][0], *roc),
            "net_benefit": net_benefit(
                world.truth[:40_000], risks[:40_000], np.array(drawn["net_benefit"][0])
            ),
        }
        held.append(
            [
                np.mean((drawn[f"{n}_ci"][0] <= t + 1e-3) & (t - 1e-3 <= drawn[f"{n}_ci"][1]))
                for n, t in truths.items()
            ]
        )
    assert np.mean(held, axis=0).min() > 0.88


def test_a_few_events_have_an_auc_and_no_curve():
    frame = scored_frame(120)
    frame["death"] = 1.0 * (frame.bilirubin.rank(ascending=False) <= 8)
    findings, results = evaluate(frame)
    assert results["metrics"][OWN]["external"]["death"]["auc"]
    assert not results["curves"]
    assert "a curve needs 10 patients" in results["calibration"][OWN]["external"]["death"]["reason"]
    assert any("ROC curves could not be drawn" in f"{part}" for part in findings[0].parts)
