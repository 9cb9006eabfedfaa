"""Scores and risks that the sites already hold."""

from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

from hepafed_shared.data.loading import load_sites
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import load_study
from hepafed_simulation.pooled import pool
from tests.support.direct import run_study
from tests.support.performance import (
    OWN,
    evaluate,
    exact_interval,
    published,
    scored_frame,
    scored_study,
)

SUPPORT2 = Path(__file__).parents[4] / "examples" / "support2.toml"
HELD = (("bilirubin", "worse"), ("albumin", "better"), ("sex", "worse"))


def held_frame(patients, sites):
    """Bilirubin crowds the low end of its range, a fifth lack albumin, and sex has two levels."""
    frame = scored_frame(patients, sites, lacking=patients // 5)
    return frame.assign(bilirubin=1 + frame.bilirubin**2 / 5000, sex=1.0 * (frame.logistic > -1.5))


@pytest.mark.parametrize("sites", [1, 2, 3])
def test_each_is_scikit_learns_on_the_patients_who_have_it(sites):
    frame = held_frame(600, sites)
    results = evaluate(frame, scored_study(held=HELD))[1]
    for name, higher in HELD:
        entry, having = results["comparators"][name]["external"]["death"], frame.dropna(subset=name)
        scores = having[name] * (1 if higher == "worse" else -1)
        assert published(entry) == pytest.approx(exact_interval(having.death, scores), abs=0.004)
        own = exact_interval(having.death, having[OWN])
        assert published(entry["models"][OWN]) == pytest.approx(own, abs=0.003)
        assert entry["coverage"] == len(having) / len(frame)


def test_under_differential_privacy():
    frame = held_frame(12_000, 3)
    results = evaluate(frame, scored_study(held=HELD, epsilon=3.0))[1]
    for name, higher in HELD:
        entry, having = results["comparators"][name]["external"]["death"], frame.dropna(subset=name)
        scores = having[name] * (1 if higher == "worse" else -1)
        assert entry["auc"] == pytest.approx(roc_auc_score(having.death, scores), abs=0.015)
        own = roc_auc_score(having.death, having[OWN])
        assert entry["models"][OWN]["auc"] == pytest.approx(own, abs=0.015)
        assert entry["coverage"] == pytest.approx(len(having) / len(frame), abs=0.02)


@pytest.mark.slow
def test_the_model_loses_to_the_support_investigators_own(real_data):
    study = load_study(SUPPORT2, ["model.kind=logistic", "validation.internal_share=0"])
    patients = load_sites(study, real_data / "support2.csv")
    completed, rows = run_study(study, patients), pool(study, patients).of("external")
    for name, scores in (("support", -rows.values.surv6m), ("apache", rows.values.aps)):
        known = scores.notna()
        expected = roc_auc_score(rows.labels.death_6m[known], scores[known])
        entry = completed.results["comparators"][name]["external"]["death_6m"]
        assert entry["auc"] == pytest.approx(expected, abs=0.001)
    opening = " ".join(finding.headline for finding in completed.findings)
    assert "The model lost to SUPPORT's 6-month survival" in opening
    assert "The model beat APACHE III" in opening


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ('comparators.apache.variable="apz"', "Did you mean 'aps'"),
        ('comparators.apache.higher="up"', '"worse" or "better"'),
        ('comparators.logistic={variable="aps", higher="worse"}', "a model has this name"),
    ],
)
def test_a_mistake_is_named(change, said):
    with pytest.raises(HepafedError, match=said):
        load_study(SUPPORT2, [change])
