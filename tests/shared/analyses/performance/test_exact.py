"""Against scikit-learn, statsmodels and an exact DeLong on the pooled patients."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from tests.support.performance import (
    OWN,
    THRESHOLD,
    evaluate,
    exact_delong,
    exact_interval,
    published,
    scored_frame,
    scored_study,
)

seeds = st.integers(0, 10_000)
CELLS = ("true_negatives", "false_positives", "false_negatives", "true_positives")


def of(results, key, kind=OWN):
    return results[key][kind]["external"]["death"]


@given(seeds, st.integers(3, 8), st.floats(-3, 1))
def test_auc_and_its_interval_at_400_patients(seed, sites, shift):
    frame = scored_frame(400, sites, seed, shift)
    _, results = evaluate(frame)
    for kind in (OWN, "logistic"):
        entry = of(results, "metrics", kind)
        assert (entry["patients"], entry["events"]) == (400, frame.death.sum())
        assert entry["auc"] == pytest.approx(
            metrics.roc_auc_score(frame.death, frame[kind]), abs=0.003
        )
        assert published(entry) == pytest.approx(
            exact_interval(frame.death, frame[kind]), abs=0.003
        )


@given(seeds, st.sampled_from([1, 2]))
def test_auc_with_fewer_than_three_sites(seed, sites):
    frame = scored_frame(400, sites, seed)
    entry = of(evaluate(frame)[1], "metrics")
    assert entry["events"] == frame.death.sum()
    assert published(entry) == pytest.approx(exact_interval(frame.death, frame[OWN]), abs=0.005)


@given(seeds, st.sampled_from([0, 5, 60]))
def test_paired_tests_on_the_patients_who_have_both_scores(seed, lacking):
    frame = scored_frame(seed=seed, lacking=lacking)
    frame["albi"] = 0.66 * np.log10(frame.bilirubin) - 0.085 * frame.albumin
    _, results = evaluate(frame)
    for kind, name in ((OWN, "logistic"), (OWN, "albi"), ("logistic", "albi")):
        both, entry = frame.dropna(subset=name), of(results, "comparators", name)
        aucs, covariance = exact_delong(both.death, both[kind], both[name])
        gain, error = aucs[0] - aucs[1], np.sqrt([1, -1] @ covariance @ [1, -1])
        assert published(entry) == pytest.approx(exact_interval(both.death, both[name]), abs=0.003)
        found = entry["models"][kind]
        ends = [gain, gain - 1.96 * error, gain + 1.96 * error]
        assert published(found) == pytest.approx(exact_interval(both.death, both[kind]), abs=0.003)
        assert published(found, "gain") == pytest.approx(ends, abs=0.003)
        assert found["gain_p"] == pytest.approx(2 * norm.sf(abs(gain) / error), abs=0.04)


def test_where_a_few_lack_a_score_the_model_keeps_its_own_auc_and_says_so():
    frame = scored_frame(lacking=3)
    having = frame.assign(albi=0.66 * np.log10(frame.bilirubin) - 0.085 * frame.albumin).dropna()
    _, results = evaluate(frame)
    entry = of(results, "comparators", "albi")
    assert published(entry) == pytest.approx(exact_interval(having.death, having.albi), abs=0.003)
    assert entry["models"][OWN]["auc"] == of(results, "metrics")["auc"]
    assert "differ from these by fewer than 5" in entry["models"][OWN]["reason"]


@given(seeds, st.integers(1, 4))
def test_the_confusion_matrix_is_exact_or_withheld(seed, sites):
    frame = scored_frame(sites=sites, seed=seed)
    entry, high = of(evaluate(frame)[1], "classification"), expit(frame[OWN]) >= THRESHOLD
    tn, fp, fn, tp = cells = metrics.confusion_matrix(frame.death, high).ravel()
    if entry["true_positives"] is None:
        assert sites < 3 or 0 < cells.min() < 5
        assert "withheld" in entry["reason"]
        return
    assert [entry[name] for name in CELLS] == list(cells)
    rates = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
    for name, (hits, misses) in rates.items():
        wilson = proportion_confint(hits, hits + misses, method="wilson")
        assert published(entry, name) == pytest.approx([hits / (hits + misses), *wilson], abs=1e-4)
    scores = metrics.precision_recall_fscore_support(frame.death, high, average="binary")[:3]
    assert [entry["precision"], entry["recall"], entry["f1"]] == pytest.approx(scores, abs=1e-4)


@given(seeds, st.integers(1, 4), st.sampled_from([0.2, 1, 2.5]))
def test_calibration_slope_intercept_and_brier_score(seed, sites, stretch):
    frame = scored_frame(sites=sites, seed=seed)
    frame[OWN] = (frame[OWN] * stretch).clip(-15, 15)
    entry, family = of(evaluate(frame)[1], "calibration"), sm.families.Binomial()
    free = sm.GLM(frame.death, sm.add_constant(frame[OWN]), family).fit()
    held = sm.GLM(frame.death, np.ones((len(frame), 1)), family, offset=frame[OWN]).fit()
    for name, fit in (("slope", free), ("intercept", held)):
        expected = [fit.params.iloc[-1], *fit.conf_int().iloc[-1]]
        assert published(entry, name) == pytest.approx(expected, abs=1e-3)
    brier = metrics.brier_score_loss(frame.death, expit(frame[OWN]))
    assert entry["brier"] == pytest.approx(brier, abs=1e-4)
    risks = [frame.death.mean(), expit(frame[OWN]).mean()]
    assert [entry["observed"], entry["expected"]] == pytest.approx(risks, abs=1e-4)


def test_subgroups_and_sites():
    frame = scored_frame(900, sites=4)
    frame.loc[frame.site == "s3", "death"] = 1.0 * (np.arange((frame.site == "s3").sum()) < 4)
    _, results = evaluate(frame)
    groups = {
        "sex: F": frame.sex == 0,
        "sex: M": frame.sex == 1,
        "age: under 60": frame.age < 60,
        "age: from 60": frame.age >= 60,
    }
    sites = {name: frame.site == name for name in ("s0", "s1", "s2")}
    for found, expected in (
        (of(results, "subgroups"), groups),
        (results["by_site"][OWN]["death"]["sites"], sites),
    ):
        assert list(found) == list(expected)
        for name, rows in expected.items():
            reference = exact_interval(frame.death[rows], frame[OWN][rows])
            assert published(found[name]) == pytest.approx(reference, abs=0.003)


def test_macro_figures_are_means_over_the_outcomes():
    frame = scored_frame(900).assign(bleed=lambda f: 1.0 * (f.bilirubin > 45))
    _, results = evaluate(frame, scored_study(outcomes=("death", "bleed")))
    labels, risks = frame[["death", "bleed"]], np.column_stack([expit(frame[OWN])] * 2)
    scores = metrics.precision_recall_fscore_support(labels, risks >= THRESHOLD, average="macro")
    expected = [metrics.roc_auc_score(labels, risks), *scores[:3]]
    assert list(results["macro"][OWN]["external"].values()) == pytest.approx(expected, abs=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sites", [1, 3])
@pytest.mark.parametrize(
    ("change", "key", "figure", "cause"),
    [
        ({"death": 0.0}, "metrics", "auc", "not estimable: no patient had the outcome"),
        ({"death": 1.0}, "metrics", "auc", "not estimable: every patient had the outcome"),
        ({"death": np.nan}, "metrics", "auc", "not estimable: there is no such patient"),
        ({OWN: -1.0}, "metrics", "auc", "not estimable: every patient has the same score"),
        ({"death": lambda f: 1.0 * (f[OWN] > -1)}, "calibration", "slope", "separate the outcomes"),
        ({OWN: lambda f: 80 * f.death - 40}, "calibration", "slope", "separate the outcomes"),
        ({OWN: lambda f: f[OWN] / 9 + 3 * f.death}, "metrics", "auc_ci", "separate the outcomes"),
        ({OWN: lambda f: f[OWN] - 9}, "classification", "ppv", "no patient reached the threshold"),
    ],
)
def test_what_cannot_be_estimated_has_a_reason(change, key, figure, cause, sites):
    findings, results = evaluate(scored_frame(sites=sites).assign(**change))
    assert of(results, key)[figure] is None
    assert cause in of(results, key)["reason"]
    json.dumps(results, allow_nan=False)
    assert "nan" not in f"{[getattr(part, 'rows', '') for f in findings for part in f.parts]}"


def test_a_model_that_ranks_as_its_comparator_has_no_test():
    _, results = evaluate(scored_frame().assign(logistic=lambda f: f[OWN]))
    assert (
        "rank the patients alike" in of(results, "comparators", "logistic")["models"][OWN]["reason"]
    )


def test_one_of_two_sites_withholds():
    frame = scored_frame(sites=2)
    frame.loc[frame.site == "s1", "death"] = 1.0 * (np.arange((frame.site == "s1").sum()) < 3)
    findings, results = evaluate(frame)
    entry, other = of(results, "metrics"), frame[frame.site == "s0"]
    assert published(entry) == pytest.approx(exact_interval(other.death, other[OWN]), abs=0.005)
    assert (entry["sites"], entry["patients"], entry["events"]) == (
        1,
        len(other),
        other.death.sum(),
    )
    assert "from 1 of the 2 sites only" in entry["reason"]
    assert "from 1 of the 2 sites only" in findings[0].headline
    assert of(results, "curves")["roc"]
    tables = {p.name: p for f in findings for p in f.parts if hasattr(p, "rows")}
    assert all("1 of 2 sites" in tables[name].rows[0][1] for name in ("auc", "confusion"))
    for kind in (OWN, "logistic"):
        alone = results["by_site"][kind]["death"]["sites"]["s0"]
        assert published(of(results, "metrics", kind)) == pytest.approx(published(alone), abs=0.001)
    gain = of(results, "comparators", "logistic")["models"][OWN]["gain"]
    assert gain == pytest.approx(entry["auc"] - alone["auc"], abs=0.001)
