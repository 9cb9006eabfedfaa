"""Follows docs/tutorial.md. Its commands that need daemons are only parsed."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer
from lifelines import CoxPHFitter
from scipy.special import logit
from typer.testing import CliRunner

import hepafed
from hepafed.cli import app
from tests.support.performance import survival_reference

TUTORIAL = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL, re.MULTILINE | re.DOTALL)
DEPLOYED = ("coordinator", "site")
QUICKER = {"sweep": ["--seeds", "1", "--epsilon", "8"]}


def commands(block):
    lines = re.findall(r"hepafed (.*?)(?:;| 2>|$)", block.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line) for line in lines]


def results_of(folder):
    return json.loads(Path(folder, "results.json").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_tutorial_leads_from_a_count_to_a_validated_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, study, names = [], "", {}
    for language, block in BLOCKS:
        if language == "python":
            exec(block, names)
        elif language == "toml":
            Path("study.toml").write_text(study := f"{study}\n{block}", encoding="utf-8")
        for name, *rest in commands(block):
            if name not in DEPLOYED:
                arguments = [name, *rest, *QUICKER.get(name, [])]
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output
                printed.append((name, result.output))

    assert "549 patients at 4 sites: 0 problems, 0 warnings" in dict(printed)["check"]
    assert results_of("count")["cohorts"]["eligible"]["patients"] == 549
    for figure in ("need 756 patients", "0.65 (0.49 to 0.86)", " 0.71"):
        assert figure in " ".join(TUTORIAL.split())
        assert any(figure in output for name, output in printed if name == "simulate")
    assert Path("sweep/sweep.html").is_file()
    assert "Positive nodes" in Path("why.html").read_text(encoding="utf-8")

    formula = "horTh + tgrade + pnodes + tsize"
    cox = CoxPHFitter().fit(pd.read_csv("cohort.csv"), "time", "cens", formula=formula)
    found = results_of("regression")["regressions"]["therapy"]["terms"]["horTh=yes"]
    assert found["estimate"] == pytest.approx(cox.params_["horTh[T.yes]"], abs=0.1 * found["se"])
    assert f"{found['ratio']:.2f}" in names["ratios"].to_string()

    rows, risks = pd.read_csv("E.csv"), pd.read_csv("risks.csv").recurrence_3y_risk
    event = (rows.cens == 1) & (rows.time <= 1095)
    external = results_of("validation")["metrics"]["logistic"]["external"]["recurrence_3y"]
    assert (external["patients"], external["events"]) == (len(rows), event.sum())
    reference = survival_reference(rows.assign(death=rows.cens), logit(risks.to_numpy()), 1095)
    assert abs(external["auc"] - reference["auc"]) < 0.005
    updated = hepafed.load_model("updated")
    assert updated.card.parent.checksum == hepafed.load_model("run").checksum
    mean = updated.predict(rows).recurrence_3y_risk.mean()
    assert mean == pytest.approx(reference["observed"], abs=0.02)


def test_the_deployed_commands_take_the_arguments_that_the_tutorial_gives():
    groups = typer.main.get_command(app).commands
    deployed = [each for _, block in BLOCKS for each in commands(block) if each[0] in DEPLOYED]
    assert len(deployed) >= 10
    for group, name, *arguments in deployed:
        groups[group].commands[name].make_context(name, arguments)
