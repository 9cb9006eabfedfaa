import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hepafed_shared.analyses.performance.noised_tables import private_cuts
from hepafed_shared.analyses.performance.views import THRESHOLD
from tests.support.direct import run_study
from tests.support.performance import (
    OWN,
    coverage,
    evaluate,
    figures_of,
    followed_frame,
    scored_frame,
    scored_study,
)
from tests.support.studies import TINY_NETWORK, sites_of, small_frame, small_study


@pytest.mark.slow
@pytest.mark.parametrize(
    ("epsilon", "follow_up"), [(1.0, {"lost": 1e-9}), (3.0, {"lost": 0.2, "uneven": True})]
)
def test_intervals_cover_the_truth_despite_the_noise(epsilon, follow_up):
    study = scored_study(timed=True, epsilon=epsilon)
    for name, (error, share) in coverage(80, study, 1500, 3, **follow_up).items():
        assert abs(error) < (0.07 if name == "slope" else 0.02), name
        assert share >= 0.87, name


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.integers(60, 1200), st.floats(-4, 2), st.booleans())
def test_noised_figures_agree_and_none_is_impossible(seed, patients, shift, timed):
    frame = followed_frame(patients, seed=seed) if timed else scored_frame(patients, 3, seed, shift)
    results = evaluate(frame, scored_study(timed=timed, epsilon=1.0), seed)[1]
    own, other = (figures_of(results, kind) for kind in (OWN, "logistic"))
    assert (own["patients"], own["events"]) == (other["patients"], other["events"])
    if own["patients"] is not None:
        size = results["cohorts"]["external"]["patients"]
        assert 0 < own["events"] < own["patients"] <= (size or np.inf)
    for kind, found in ((OWN, own), ("logistic", other)):
        if found["true_positives"] is not None:
            cells = [
                found[f"{a}_{b}tives"]
                for a, b in (
                    ("true", "posi"),
                    ("false", "nega"),
                    ("false", "posi"),
                    ("true", "nega"),
                )
            ]
            assert sum(cells) == found["patients"]
            assert timed or sum(cells[:2]) == found["events"]
            assert found["sensitivity"] in (None, round(cells[0] / sum(cells[:2]), 4))
        if drawn := results["curves"].get(kind, {}).get("external", {}).get("death"):
            assert max(drawn["net_benefit"][1]) == pytest.approx(found["observed"], abs=1e-4)
            assert np.trapezoid(*drawn["roc"][::-1]) == pytest.approx(found["auc"], abs=0.01)


@pytest.mark.parametrize("stretch", [0.5, 1, 2])
def test_the_slope_is_that_of_the_patients_own_scores(stretch):
    frame = scored_frame(20_000)
    frame[OWN] = stretch * (frame[OWN] + 1.5 + 0.2 * np.maximum(frame[OWN], 0)) - 1.5
    private, exact = (figures_of(evaluate(frame, scored_study(epsilon=e))[1]) for e in (1.0, None))
    assert private["slope"] == pytest.approx(exact["slope"], rel=0.05)
    for name in ("observed", "expected", "brier"):
        assert private[name] == pytest.approx(exact[name], abs=0.005), name


@pytest.mark.parametrize("threshold", [0.01, 0.1, 0.12, 0.6])
def test_the_threshold_is_a_cut_and_costs_at_most_one_bin(threshold):
    cuts = private_cuts(0.1, threshold, 6)
    assert THRESHOLD in cuts
    assert np.diff(cuts).min() > 15
    assert len(cuts) - len(private_cuts(0.1, 0.1, 6)) in (0, 1)


def test_a_private_study_says_what_is_noised_and_what_is_left_out():
    validation = {"held_out": ["d"], "folds": 2}
    study = small_study(privacy={"epsilon": 3.0}, validation=validation, model=TINY_NETWORK)
    completed = run_study(study, sites_of(study, small_frame((40, 40, 40, 1500))))
    results, text = completed.results, f"{completed.findings}"
    assert results["classification"]["ai-avb"]["external"]["death"]["sensitivity_ci"]
    assert results["comparators"]["logistic"]["external"]["death"]["models"]["ai-avb"]["gain_p"]
    assert results["calibration"]["ai-avb"]["external"]["death"]["observed_ci"]
    assert "too few events" in results["metrics"]["ai-avb"]["internal"]["death"]["reason"]
    assert "Every figure carries the noise" in text
    assert "Cross-validation was left out" in text
