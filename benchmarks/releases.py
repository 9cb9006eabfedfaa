"""Seconds a whole study, here and in another release, each with its own defaults.

Usage, from the checkout: python -m benchmarks.releases large|daemons [--other PYTHON]

PYTHON is the interpreter of an environment that has the other release. `large` simulates a private
study of a large table, and gives its AUC on new patients. `daemons` runs the AVB study among real
daemons over TLS. Both use commands alone, and include the report. Python runs isolated, or the
other release would import this checkout.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.commands import MAIN, write_table
from hepafed_shared.study.file import load_study
from tests.support.processes import Processes, until
from tests.support.wire import free_port

_IN_TURN = """
import json, sys
from hepafed.cli import app
for arguments in json.loads(sys.argv[1]):
    assert not app(arguments, standalone_mode=False), arguments
"""


def untimed(python: str, *commands: list[object]) -> None:
    """All in one process, which saves each its imports."""
    words = json.dumps([list(map(str, own)) for own in commands])
    subprocess.run([python, "-Ic", _IN_TURN, words], check=True, stdout=subprocess.DEVNULL)


def large(python: str, options: argparse.Namespace) -> dict[str, float]:
    write_table(Path("all.csv"), options.patients + 20_000, 20, 10)
    rows = pd.read_csv("all.csv")
    rows[20_000:].to_csv("table.csv", index=False)
    rows[:20_000].to_csv("new.csv", index=False)
    untimed(python, ["init", "all.csv", "--outcome", "died", "--out", "study.toml"])
    began = time.perf_counter()
    words = ["simulate", "study.toml", "--data", "table.csv", "--out", "run"]
    private = ["--set", f"privacy.epsilon={options.epsilon or 3.0}"]
    private += ["--set", f"model.kind={options.kind}"] if options.kind else []
    subprocess.run([python, "-Ic", MAIN, *words, *private], check=True, stdout=subprocess.DEVNULL)
    took = time.perf_counter() - began
    untimed(python, ["predict", "run", "new.csv", "--out", "risks.csv"])
    print(f"  AUC {roc_auc_score(rows.died[:20_000], pd.read_csv('risks.csv').died_risk):.4f}")
    return {"the study": took}


def daemons(python: str, options: argparse.Namespace) -> dict[str, float]:
    untimed(python, ["synth", "avb", "--out", "."])
    exports = {path.stem: path for path in sorted(Path.cwd().glob("sites/*.csv"))[: options.sites]}
    held_out = [own for own in load_study(Path("study.toml")).validation.held_out if own in exports]
    settings = ["--set", f"validation.held_out={json.dumps(held_out)}"]
    settings += ["--set", f"privacy.epsilon={options.epsilon}"] if options.epsilon else []
    address, invited = f"127.0.0.1:{free_port()}", ["--invitation", "lead/invitation.json"]
    untimed(
        python,
        ["coordinator", "init", "lead", "--address", address, "--listen", address],
        *(["site", "init", n, "--name", n, "--data", own, *invited] for n, own in exports.items()),
        *(["coordinator", "enroll", "lead", f"{name}/identity.json"] for name in exports),
        ["coordinator", "propose", "lead", "study.toml", "--out", "proposal.json", *settings],
        *(["site", "approve", name, "proposal.json", "--yes"] for name in exports),
    )
    with Processes(Path.cwd()) as live:
        started = time.perf_counter()
        live.spawn("coordinator", [python, "-Ic", MAIN, "coordinator", "start", "lead"])
        for name in exports:
            live.spawn(name, [python, "-Ic", MAIN, "site", "start", name])
        until(lambda: all("Connected to" in live.log(n) for n in exports), "the sites", 900, 0.2)
        began, words = time.perf_counter(), ["coordinator", "run", "lead", "proposal.json"]
        if live.spawn("run", [python, "-Ic", MAIN, *words, "--out", "run"]).wait():
            sys.exit(live.log("run"))
        ended = time.perf_counter()
    # A release may import its model's code when a daemon starts, or when a study first needs it.
    return {"the study": ended - began, "with the daemons' start": ended - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["large", "daemons"])
    parser.add_argument("--other", metavar="PYTHON", type=Path, help="the other release's")
    parser.add_argument("--patients", type=int, default=300_000, help="of the large study")
    parser.add_argument("--kind", help="of the large study's model, in place of what init drafts")
    parser.add_argument("--sites", type=int, default=30, help="how many daemons")
    parser.add_argument("--epsilon", type=float, help="3 for the large study, and else none")
    options = parser.parse_args()
    found = []
    for python in [sys.executable, *([str(options.other.absolute())] if options.other else [])]:
        print(python, flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            found.append({"large": large, "daemons": daemons}[options.study](python, options))
            print(f"  {json.loads(Path('run/results.json').read_bytes())['exchanges']} exchanges")
        for name, took in found[-1].items():
            ratio = f", {took / found[0][name]:.1f}× this release's" if found[1:] else ""
            print(f"  {name}: {took:.1f} s{ratio}", flush=True)


if __name__ == "__main__":
    main()
