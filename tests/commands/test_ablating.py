import joblib
import pandas as pd
import pytest
import tomli_w
from scipy import stats
from typer.testing import CliRunner

from hepafed.cli import app
from hepafed_shared.errors import HepafedError
from hepafed_simulation.experiments.ablation.steps import STEPS
from tests.support.graphs import graph_document, graph_frame, graph_study


def test_each_step_adds_one_part():
    studies = [step.of(graph_study(), seed=1) for step in STEPS]
    parts = [
        ("death" in study.predicted, *map(study.model.model_extra.get, ("graph", "durations")))
        for study in studies
    ]
    assert [part[:2] for part in parts[:3]] == [(False, False), (True, False), (True, True)]
    assert [part[2] for part in parts[2:]] == [False, True, True]
    assert [study.model.model_extra["influence_weight"] for study in studies[2:]] == [0, 0, 0.5]


def test_it_reports_each_step_with_its_interval_and_replaces_nothing(tmp_path):
    (tmp_path / "study.toml").write_text(tomli_w.dumps(graph_document()))
    graph_frame(600).to_csv(tmp_path / "data.csv", index=False)
    arguments = [tmp_path / "study.toml", "--data", tmp_path / "data.csv", "--out", tmp_path]

    def run(*more):
        with joblib.parallel_config("sequential"):
            words = [*map(str, arguments), "--seeds", "2", *more]
            return CliRunner().invoke(app, ["ablate", *words], catch_exceptions=False).output

    output, page = run(), (tmp_path / "ablation.html").read_text()
    macro = pd.read_csv(tmp_path / "ablation.csv").groupby(["step", "seed"]).auc.mean().unstack()
    assert macro.shape == (5, 2)
    shown = pd.read_csv(tmp_path / "tables" / "ablation-steps.csv", index_col="Step")["Macro AUC"]
    for step, aucs in macro.iterrows():
        expected = [aucs.mean(), *stats.t.interval(0.95, 1, aucs.mean(), stats.sem(aucs))]
        figures = shown[step].replace("(", "").replace(")", "").replace("to", "").split()
        assert list(map(float, figures)) == pytest.approx(expected, abs=2e-4)
        assert shown[step] in output
    assert "influence-weighted loss" in page
    with pytest.raises(HepafedError, match="ablation\\.html exists"):
        run()
