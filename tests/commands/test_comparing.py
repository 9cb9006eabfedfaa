import pandas as pd
import pytest
from typer.testing import CliRunner

import hepafed
from hepafed.cli import app
from tests.support.simulation import QUICK, run_python, saved, table

pytest.importorskip("optuna")


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr("hepafed_simulation.experiments.compare.contest.cpu_count", lambda: 1)


def arguments(files, out, *more):
    settings = [word for setting in QUICK for word in ("--set", setting)]
    given = ["compare", files[0], "--data", files[1], "--out", out, *settings, *more]
    return list(map(str, given))


def compare(files, out, *more):
    return CliRunner().invoke(app, arguments(files, out, *more), catch_exceptions=False).output


def test_it_ranks_the_model_that_simulate_trains(tmp_path):
    from sklearn.metrics import roc_auc_score

    files, out = saved(tmp_path), tmp_path / "run"
    hepafed.simulate(*files, out, settings=[*QUICK, "seed=2"])
    own = {file: file.read_bytes() for file in out.rglob("*.*")}
    said = compare(files, out, "--models", "Logistic, tree", "--seeds", 2, "--trials", 2)
    assert "The largest hospital alone reaches" in said
    aucs = pd.read_csv(out / "comparison.csv").set_index(["seed", "cohort", "model"]).auc
    assert set(aucs.index.levels[2]) == {"federated", "pooled", "largest", "logistic", "tree"}
    held_out = table().query("site == 'd'")
    risks = hepafed.load_model(out).predict(held_out).death_risk
    assert aucs[2, "external", "federated"] == pytest.approx(
        roc_auc_score(held_out.died, risks), abs=1e-3
    )
    assert "largest hospital is a." in (out / "comparison.html").read_text(encoding="utf-8")

    with pytest.raises(hepafed.HepafedError, match="--overwrite"):
        compare(files, out, "--models", "none")
    compare(files, out, "--models", "none", "--seeds", 1, "--overwrite")
    assert own == {file: file.read_bytes() for file in own}


def test_what_cannot_be_estimated_or_shown_is_left_out(tmp_path):
    frame = table()
    frame.loc[frame.site.isin(["a", "d"]), "died"] = 0
    frame.loc[frame.index[-2:], "died"] = 1
    files = saved(tmp_path, frame)
    said = compare(files, tmp_path, "--models", "none", "--seeds", 1)
    assert "internal validation rows" in said
    assert "The largest hospital alone cannot train it" in said
    assert set(pd.read_csv(tmp_path / "comparison.csv").cohort) == {"internal"}


def test_an_unknown_comparator_is_named(tmp_path):
    with pytest.raises(hepafed.HepafedError, match="Did you mean 'xgboost'"):
        compare(saved(tmp_path), tmp_path, "--models", "xgbost")


@pytest.mark.slow
def test_without_the_extra_it_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['lightgbm'] = None; from hepafed.cli import main; main()"
    ended = run_python(code, *arguments(saved(tmp_path), tmp_path))
    assert ended.stderr.strip() == 'Error: compare needs lightgbm: pip install "hepafed[compare]"'
