"""Wall seconds of every model kind and kind of study, through each interface, at several sizes.

Usage, from the checkout: python -m benchmarks.studies [3000 30000] [--only spline,count] [--tools]

The patients are made up, with 20 inputs at 10 sites, a censored outcome and a treatment. Each study
has its defaults. `simulate` is the command, with the report. `api` is `hepafed.simulate` in a fresh
process, without one. `served` is the mean of 20 requests to `serve`, in milliseconds. `--tools`
times the commands that run many studies, each with 2 seeds, or that run none.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from benchmarks.commands import COMMAND
from tests.support.processes import Processes, until
from tests.support.wire import free_port

NUMBERS, FLAGS = [f"x{i}" for i in range(14)], [f"c{i}" for i in range(6)]
STUDY = f"""name = "timed"
data = {{ site_column = "hospital", patient_id = "id", time_unit = "days" }}
validation = {{ held_out = ["h0", "h1", "h2"] }}
outcomes.died = {{ column = "died", positive = [1], negative = [0], time = "days", horizon = 365 }}
[variables]
{"".join(f'{name} = {{ type = "number", range = [0, 100] }}{chr(10)}' for name in NUMBERS)}
{"".join(f'{name} = {{ type = "category", levels = [0, 1] }}{chr(10)}' for name in FLAGS)}"""
COVARIATES = NUMBERS[:5] + FLAGS[:3]
GRAPH = f"model={{kind='graph', nodes={FLAGS}}}"
ARMS = "treatment={column='arm', treated=[1], reference=[0]}"
MODELS = {
    **{kind: [f"model.kind={kind}"] for kind in ("logistic", "cox", "spline", "boosted", "ai-avb")},
    "graph": [GRAPH],
    "private spline": ["model.kind=spline", "privacy.epsilon=3"],
    "private boosted": ["model.kind=boosted", "privacy.epsilon=3"],
}
OTHERS = {
    "count": ["model.kind=none"],
    "regression": [
        "model.kind=none",
        f"regressions.main={{outcome='died', covariates={COVARIATES}}}",
    ],
    "treatment": [
        "model.kind=spline",
        f"comparison={{{ARMS}, outcomes=['died'], follow_up=365, adjust_for={COVARIATES}}}",
    ],
    "folds": ["model.kind=spline", "validation.folds=sites"],
}
API = "import sys, hepafed; hepafed.simulate('study.toml', 'all.csv', settings=sys.argv[1:])"
INPUTS = ["study.toml", "--data", "all.csv"]


def write(patients: int) -> None:
    random = np.random.default_rng(patients)
    x = random.normal(size=(patients, 20))
    hazard = np.exp(x[:, :5].sum(1) / 3 + x[:, 5] * x[:, 6] / 3 + (x[:, 14] > 0.5) / 2) / 1500
    event, last = random.exponential(1 / hazard), random.uniform(100, 1500, patients)
    table = pd.DataFrame((50 + 8 * x[:, :14]).round(1), columns=NUMBERS)
    table = table.mask(random.random(table.shape) < 0.03)
    table[FLAGS] = 1 * (x[:, 14:] > 0.5)
    table["id"], table["hospital"] = table.index, [f"h{i % 10}" for i in range(patients)]
    table["died"], table["days"] = 1 * (event < last), np.ceil(np.minimum(event, last))
    table["arm"] = 1 * (random.normal(size=patients) + x[:, 0] / 2 > 0)
    table.to_csv("all.csv", index=False)
    table.head(1).to_csv("one.csv", index=False)
    Path("study.toml").write_text(STUDY)


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        sys.exit(f"{command[3:]}\n{done.stderr}")
    return time.perf_counter() - began


def hepafed(*words: str, out: str, settings: list[str] | None = None) -> float:
    changes = [word for own in settings or () for word in ("--set", own)]
    return seconds([*COMMAND, *words, "--out", out, "--overwrite", *changes])


def served() -> float:
    port, values = free_port(), dict.fromkeys(NUMBERS, 50) | dict.fromkeys(FLAGS, 0)
    with Processes(Path.cwd()) as live, httpx.Client(base_url=f"http://127.0.0.1:{port}") as client:
        live.spawn("serve", [*COMMAND, "serve", "run", "--port", str(port)])
        until(lambda: str(port) in live.log("serve"), "the service")
        times = []
        for _ in range(21):
            reply = client.post("/api/predict", json={"values": values}).raise_for_status()
            times.append(reply.elapsed.total_seconds())
    return 1000 * float(np.mean(times[1:]))


def study(name: str) -> dict[str, float]:
    settings = (MODELS | OTHERS)[name]
    found = {
        "simulate": hepafed("simulate", *INPUTS, out="run", settings=settings),
        "api": seconds([sys.executable, "-c", API, *settings]),
    }
    if name in MODELS:
        found |= {
            "predict": hepafed("predict", "run", "all.csv", out="risks.csv"),
            "explain": hepafed("explain", "run", "one.csv", out="reasons.html"),
            "served": served(),
            "validate": hepafed("simulate", *INPUTS, "--model", "run", out="validated"),
            "recalibrate": hepafed("recalibrate", "run", "all.csv", out="updated"),
        }
    return found


def tools() -> dict[str, float]:
    spline, few = MODELS["spline"], ["--seeds", "2"]
    return {
        "init": hepafed("init", "all.csv", "--outcome", "died", out="draft.toml"),
        "check": seconds([*COMMAND, "check", *INPUTS]),
        "template": hepafed("template", "study.toml", out="blank"),
        "invent": seconds([*COMMAND, "invent", "study.toml", "--out", "invented"]),
        "sweep": hepafed("sweep", *INPUTS, *few, out="sweep", settings=spline),
        "compare": hepafed(
            "compare", *INPUTS, *few, "--trials", "2", out="compare", settings=spline
        ),
        "ablate": hepafed("ablate", *INPUTS, *few, out="ablate", settings=[GRAPH]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patients", type=int, nargs="*", default=[3_000, 30_000])
    parser.add_argument("--only", default=",".join(MODELS | OTHERS), help="with commas between")
    parser.add_argument("--tools", action="store_true")
    options = parser.parse_args()
    for patients in options.patients:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write(patients)
            for name in ["tools"] if options.tools else options.only.split(","):
                found = tools() if options.tools else study(name)
                figures = ", ".join(f"{what} {took:.1f}" for what, took in found.items())
                print(f"{patients:,} patients, {name}: {figures}", flush=True)


if __name__ == "__main__":
    main()
