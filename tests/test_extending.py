"""The package of docs/extending.md, installed by pip beside an unedited hepafed."""

import json
import subprocess
import sys

import pytest
from sklearn.metrics import roc_auc_score

import hepafed
from hepafed_server.report.study import study_file
from hepafed_shared.errors import HepafedError
from hepafed_shared.study import extensions
from hepafed_shared.study.proposal import Proposal
from hepafed_simulation.consortium import Consortium
from tests.support.studies import sites_of, small_frame, small_study

EXTENDED = {"model": {"kind": "two-layers", "hidden": 8}, "analyses": ["completeness"]}


@pytest.fixture(scope="module")
def target(pytestconfig, tmp_path_factory):
    folder, source = (
        tmp_path_factory.mktemp("packages"),
        pytestconfig.rootpath / "examples/extending",
    )
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, source], check=True)
    return folder


def forget():
    extensions.installed.cache_clear()
    extensions.load.cache_clear()


@pytest.fixture
def installed(monkeypatch, target):
    monkeypatch.syspath_prepend(target)
    monkeypatch.setenv("PYTHONPATH", str(target))
    forget()
    yield
    forget()


@pytest.mark.slow
def test_a_new_model_and_analysis_get_privacy_the_report_and_prediction(installed, tmp_path):
    study = small_study(**EXTENDED, training={"rounds": 30}, privacy={"epsilon": 8})
    (tmp_path / "study.toml").write_text(study_file(study))
    frame = small_frame((400,) * 3)
    frame.loc[frame.index % 2 == 0, "sex"] = None
    hepafed.simulate(tmp_path / "study.toml", frame, out := tmp_path / "run")

    results = json.loads((out / "results.json").read_text())
    recorded = frame[list(study.inputs)].notna().to_numpy().mean()
    assert results["completeness"] == pytest.approx(recorded, abs=0.06)
    assert "completeness" in results["privacy"]["budget"]["training"]
    page = (out / "report.html").read_text()
    assert "Two-layer network" in page
    assert "hepafed-example" in page
    fresh = small_frame((1000,), seed=1).dropna()
    assert roc_auc_score(fresh.died, hepafed.load_model(out).predict(fresh).death_risk) > 0.74


@pytest.mark.slow
def test_an_installed_analysis_runs_only_where_the_study_names_it(installed):
    study = small_study()
    assert "completeness" not in extensions.analyses_of(study)
    assert Consortium.of(study, sites_of(study, small_frame())).proposal.packages == {}


@pytest.mark.slow
def test_a_site_needs_the_very_packages_that_the_proposal_names(installed, target):
    study = small_study(**EXTENDED)
    consortium = Consortium.of(study, sites_of(study, small_frame()))
    site, text = consortium.site("a"), consortium.proposal.model_dump_json()
    assert consortium.proposal.packages == {"hepafed-example": "1.0"}

    newer = Proposal.model_validate_json(text.replace('example":"1.0"', 'example":"1.1"'))
    with pytest.raises(HepafedError, match=r"'1\.1' of the package 'hepafed-example', and 1\.0 is"):
        site.review(newer)
    hidden = Proposal.model_validate_json(text.replace('"hepafed-example":"1.0"', ""))
    with pytest.raises(HepafedError, match="edited by hand"):
        site.review(hidden)

    sys.path.remove(str(target))
    forget()
    with pytest.raises(HepafedError, match="'hepafed-example', and it is not installed"):
        site.review(Proposal.model_validate_json(text))


@pytest.mark.slow
def test_the_protocol_and_the_analyses_load_no_torch():
    code = """
import importlib, pkgutil, sys
for name in ("protocol", "analyses", "data", "stats", "disclosure"):
    package = importlib.import_module(f"hepafed_shared.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
assert "hepafed_shared.protocol.rows" in sys.modules and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
