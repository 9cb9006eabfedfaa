"""Whole studies, through masks and approvals, against their pooled patients."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import KaplanMeierFitter
from scipy.special import expit
from sklearn.metrics import brier_score_loss, confusion_matrix

from hepafed_shared.analyses.cohorts import sites_of as members
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.data.loading import load_sites
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.file import load_study
from hepafed_simulation.pooled import pool
from tests.support.direct import run_study
from tests.support.performance import exact_interval, published, survival_reference
from tests.support.studies import sites_of, small_frame, small_study

EXAMPLES = Path(__file__).parents[4] / "examples"


def pooled(study, model, patients, names, cohort, outcome):
    """The labels and logistic scores of those sites' patients in the cohort."""
    rows = Rows(study, Patients.pooled([patients[n] for n in names]), held_out=cohort == "external")
    labels = rows.of(cohort).labels[outcome].to_numpy()
    scores = model.logits(rows, "logistic", cohort)[:, study.predicted.index(outcome)]
    return labels[~np.isnan(labels)], scores[~np.isnan(labels)]


@pytest.mark.parametrize(
    ("name", "cohorts"), [("ist30", ["internal", "external"]), ("heart", ["internal"])]
)
def test_real_patients(real_data, name, cohorts):
    study = load_study(EXAMPLES / f"{name}.toml", ["model.kind=logistic", "training.rounds=15"])
    patients = load_sites(study, real_data / f"{name}.csv")
    completed = run_study(study, patients)
    study, model, roles = completed.proposal.study, completed.bundle.model, completed.proposal.roles
    for cohort in cohorts:
        for outcome in study.predicted:
            labels, scores = pooled(study, model, patients, members(roles, cohort), cohort, outcome)
            counts, rates, fitted = (
                completed.results[key]["logistic"][cohort][outcome]
                for key in ("metrics", "classification", "calibration")
            )
            assert published(counts) == pytest.approx(exact_interval(labels, scores), abs=0.001)
            assert counts["events"] == labels.sum()
            (_, fp), (fn, tp) = confusion_matrix(labels, expit(scores) >= rates["threshold"])
            cells = ("false_positives", "false_negatives", "true_positives")
            assert [rates[cell] for cell in cells] == [fp, fn, tp]
            line = sm.Logit(labels, sm.add_constant(scores)).fit(disp=0)
            assert published(fitted, "slope") == pytest.approx(
                [line.params[1], *line.conf_int()[1]], abs=1e-3
            )
            assert fitted["brier"] == pytest.approx(
                brier_score_loss(labels, expit(scores)), abs=1e-4
            )


def test_pbc3_gives_the_figure_of_its_one_site_with_enough_events(real_data):
    study = load_study(EXAMPLES / "pbc3.toml", ["training.rounds=15"])
    patients = load_sites(study, real_data / "pbc3.csv")
    completed = run_study(study, patients)
    entry = completed.results["metrics"]["logistic"]["external"]["failure_2y"]
    study, model = completed.proposal.study, completed.bundle.model
    sites = (Rows(study, patients[site], held_out=True) for site in ("3", "4"))
    (rows,) = [own for own in sites if own.of("external").labels.failure_2y.sum() >= 5]
    own, scores = rows.of("external"), model.logits(rows, "logistic", "external")[:, 0]
    frame = pd.DataFrame({"death": own.events.failure_2y, "time": own.times.failure_2y})
    assert (entry["sites"], entry["patients"]) == (1, len(own))
    assert entry["events"] == own.labels.failure_2y.sum()
    entry |= completed.results["calibration"]["logistic"]["external"]["failure_2y"]
    for name, value in survival_reference(frame, scores, 730).items():
        assert entry[name] == pytest.approx(value, abs=0.001), name


@pytest.mark.parametrize(
    ("validation", "said"),
    [
        ({}, "No site was held out"),
        ({"internal_share": 0.0}, "No patient was kept for internal validation"),
        ({"held_out": ["d"]}, "held-out sites are withheld"),
    ],
)
def test_the_opening_says_when_there_is_no_external_figure(validation, said):
    study = small_study(validation=validation)
    completed = run_study(study, sites_of(study, small_frame((90, 90, 90, 6))))
    assert said in " ".join(finding.headline for finding in completed.findings)
    assert set(completed.results["metrics"]["logistic"]) == {"internal", "external"}


def test_the_threshold_is_the_base_rate_in_steps_of_min_cell(real_data):
    """With a site held out, this study's count would be blurred instead."""
    study = load_study(EXAMPLES / "pbc3.toml", ["training.rounds=2", "validation.held_out=[]"])
    patients = load_sites(study, real_data / "pbc3.csv")
    completed = run_study(study, patients)
    roles = completed.proposal.roles
    rows = pool(study, patients).of("training")
    ended = KaplanMeierFitter().fit(rows.times.failure_2y, rows.events.failure_2y)
    threshold = completed.bundle.model.fitted["logistic"].heads[0].threshold
    assert (steps := threshold * round(len(rows) / 5)) == pytest.approx(round(steps), abs=0.03)
    horizon = study.outcomes["failure_2y"].horizon
    assert threshold == pytest.approx(1 - ended.predict(horizon), abs=0.03)
    plan = plan_of(completed.proposal.study, roles)
    assert not any(",," in f"{release.purpose}," for release in plan.releases.values())
