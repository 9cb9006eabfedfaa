"""Folders that release 0.1.0 made with its own code. They hold keys, so none is committed."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

COMMIT = "b00d2af"
PACKAGES = (".", "simulation", "server", "client", "shared_models")
STUDIES = """
import json, sys
from pathlib import Path
import hepafed_client
from tests.support.live import Live, small_exports, small_study_file
from tests.support.processes import hepafed, until

assert Path(hepafed_client.__file__).is_relative_to(Path.cwd())
root = Path(sys.argv[1])
with Live(root, small_exports(root / "data", (60, 50, 40))) as live:
    live.start()
    unfinished = live.propose(small_study_file(root / "study.toml", training={"rounds": 500}))
    live.start_run(unfinished)
    until(lambda: live.exchange_of(unfinished) > 3, "progress")
    live.kill("run")
    finished = live.propose(small_study_file(root / "study.toml", privacy={"epsilon": 3.0}))
    hepafed(*live.run_arguments(finished))
site = live.sites["a"].path
facts = {
    "finished": finished.name,
    "unfinished": unfinished.name,
    "audit": hepafed("site", "audit", site, "--json"),
    "ledger": hepafed("site", "ledger", site),
}
(root / "facts.json").write_text(json.dumps(facts))
"""


def released_consortium(root):
    """A coordinator and three sites, after one interrupted study and a finished private one."""
    run_released(root, STUDIES, root)
    return json.loads((root / "facts.json").read_text())


def run_released(root, script, *arguments):
    """Runs Python in the release's own source, which it unpacks under `root`."""
    checkout = Path(__file__).parents[2]
    archive = subprocess.run(["git", "archive", COMMIT], cwd=checkout, capture_output=True)
    if archive.returncode:
        pytest.skip("the checkout lacks the released commit")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(code := root / "code", filter="data")
    (installed := code / "hepafed-0.1.0.dist-info").mkdir(exist_ok=True)
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: hepafed\nVersion: 0.1.0\n")
    path = os.pathsep.join(str(code / package) for package in PACKAGES)
    own = {"PYTHONPATH": path, "NO_PROXY": "localhost,127.0.0.1"}
    subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=code, env=os.environ | own, check=True
    )
