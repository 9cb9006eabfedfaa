"""Recalibration, against statsmodels on the pooled rows and against a planted truth."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from typer.testing import CliRunner

import hepafed
from hepafed.api import Model
from hepafed.cli import app
from hepafed.scoring.predictor import Predictor
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import study_from
from hepafed_shared.study.proposal import resolved
from tests.support.finished import DECLARED, cohort, published_study, run, trained, validated


def risks(bundle, rows):
    return Model(Predictor(bundle)).predict(rows).death_risk.to_numpy()


def refitted(method, rows, scores):
    """The risks by statsmodels."""
    design = sm.add_constant(np.asarray(scores))
    design, offset = (design, None) if method == "slope" else (design[:, :1], scores)
    return sm.GLM(rows.truth, design, sm.families.Binomial(), offset=offset).fit().fittedvalues


@pytest.mark.parametrize(("method", "sites"), [("intercept", 3), ("slope", 3), ("slope", 1)])
def test_the_new_risks_are_those_of_a_pooled_regression(method, sites):
    rows = cohort(900, sites, intercept=-0.8, slope=0.7, competing=0.2)
    done = run(published_study(validation={"recalibrate": method}), rows)
    np.testing.assert_allclose(risks(done.bundle, rows), refitted(method, rows, rows.score), 1e-3)


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 3.0}])
def test_it_finds_a_planted_line_when_half_of_the_patients_are_censored(privacy):
    rows = cohort(12_000, intercept=-0.8, slope=0.7, lost=0.3, competing=0.2)
    assert ((rows.status == 0) & (rows.years < 3)).mean() > 0.45
    done = run(published_study(validation={"recalibrate": "slope"}, privacy=privacy), rows)
    line = done.results["recalibration"]["models"]["published"]["death"]
    assert line["intercept_ci"][0] < -0.8 < line["intercept_ci"][1] < line["intercept_ci"][0] + 0.4
    assert line["slope_ci"][0] < 0.7 < line["slope_ci"][1] < line["slope_ci"][0] + 0.3
    assert abs(risks(done.bundle, rows) - expit(-0.8 + 0.7 * rows.score)).mean() < 0.01


def test_a_recalibrated_model_names_its_parent_and_can_be_recalibrated_again():
    parent, first, second = trained("cox"), cohort(intercept=1), cohort(seed=1, slope=0.6)
    child = validated(parent, first, validation={"recalibrate": "intercept"}).bundle
    done = validated(child, second, name="third", validation={"recalibrate": "slope"})
    expected = refitted("slope", second, logit(risks(parent, second)))
    np.testing.assert_allclose(risks(done.bundle, second), expected, 1e-3)
    card = Predictor(done.bundle).card
    assert (card.parent.study, card.parent.checksum) == ("second", child.model.checksum)
    assert len({card.checksum, child.model.checksum, parent.model.checksum}) == 3
    assert [sentence.split(",")[0] for sentence in card.history] == [
        "It was trained in the study first",
        "The intercept was refitted in the study second",
        "The intercept and slope were refitted in the study third",
    ]
    # The parent's calibration is in the results, and would misdescribe the new model on its card.
    assert done.results["calibration"]["cox"]["external"]["death"]["slope"] < 0.8
    assert card.validation[0].auc and card.validation[0].calibration_slope is None


@pytest.mark.parametrize(
    ("planted", "method", "cause"),
    [
        ({"size": 200, "intercept": -2.3}, "intercept", "too few events to place the intercept"),
        ({"slope": -0.5}, "slope", "not clearly rank these patients better than chance"),
    ],
)
def test_risks_stay_as_they_were_where_the_patients_cannot_mend_them(planted, method, cause):
    rows = cohort(sites=1, **planted)
    done = validated(trained(), rows, validation={"recalibrate": method})
    assert done.bundle.model.checksum == trained().model.checksum
    assert "recalibration" not in done.results
    with pytest.raises(HepafedError, match=cause):
        Model(Predictor(trained())).recalibrate(rows, slope=method == "slope")


def test_only_a_finished_model_is_recalibrated():
    with pytest.raises(HepafedError, match="is for a finished model"):
        resolved(study_from(DECLARED | {"validation": {"recalibrate": "slope"}}, "the study"))


@pytest.mark.slow
def test_one_hospital_recalibrates_on_its_own_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = cohort(500, 1, intercept=1).drop(columns="site")
    rows.to_csv("ours.csv", index=False)
    Model(Predictor(trained())).save("old/model")
    arguments = ["recalibrate", "old", "ours.csv", "--site", "St Mary", "--out"]
    refused = CliRunner().invoke(app, [*arguments, "old", "--overwrite"])
    assert "would replace one of the inputs" in str(refused.exception)
    result = CliRunner().invoke(app, [*arguments, "new"], catch_exceptions=False)
    assert result.exit_code == 0 and "intercept was refitted" in result.output

    old, new = hepafed.load_model("old"), hepafed.load_model("new")
    assert new.predict(rows).death_risk.mean() == pytest.approx(rows.truth.mean(), abs=1e-4)
    assert new.checksum == old.recalibrate(rows).checksum and new.thresholds == old.thresholds
    card = json.loads((tmp_path / "new/model/model_card.json").read_bytes())
    assert card["parent"] == {"study": "first", "checksum": old.checksum}
    assert new.checksum in (tmp_path / "new/report.html").read_text(encoding="utf-8")
