"""Wall seconds and peak memory of each command, from a small table to large ones.

Usage, from the checkout: python -m benchmarks.commands [small] [patients] [variables] [sites] ...

Studies are drafted by `init`, and run AI-AVB for 5 rounds, so that `simulate` shows the work
around the rounds, and "a round" the median of the rounds themselves.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

SHAPES = {  # Patients, variables and sites.
    "small": (3_000, 20, 10),
    "medium": (30_000, 20, 10),
    "patients": (300_000, 20, 10),
    "variables": (3_000, 200, 10),
    "sites-100": (3_000, 20, 100),
    "sites": (3_000, 20, 300),
    "all": (300_000, 200, 300),
}
MAIN = "from hepafed.cli import main; main()"
COMMAND = [sys.executable, "-c", MAIN]
NETWORK = "model.kind=ai-avb"
PRIVATE = ["privacy.epsilon=3", "training.sampling_rate=0.2"]
"""Without a sampling rate, a private study takes no rounds."""
API = """
import sys, time, statistics, hepafed
marks = []
def mark(progress):
    if progress.stage == "training":
        marks.append(time.perf_counter())
    if len(marks) == 5:
        print(statistics.median(b - a for a, b in zip(marks[1:], marks[2:])))
        sys.exit()
hepafed.simulate(*sys.argv[1:3], settings=sys.argv[3:], on_progress=mark)
"""


def write_table(path: Path, patients: int, variables: int, sites: int) -> None:
    random = np.random.default_rng(patients + variables + sites)
    values = random.normal(size=(patients, variables))
    risk = expit(values[:, :8].sum(1) / 2 - 1.5)
    columns = {
        f"x{index}": np.array(["low", "mid", "high"])[np.digitize(column, [-0.5, 0.7])]
        if index % 3 == 0
        else np.where(random.random(patients) < 0.03, np.nan, (50 + 8 * column).round(1))
        for index, column in enumerate(values.T)
    }
    hospital = np.char.add("h", (np.arange(patients) % sites).astype(str))
    table = pd.DataFrame({"hospital": hospital, **columns, "died": random.random(patients) < risk})
    table.astype({"died": int}).to_csv(path, index=False)
    table.head(1).to_csv(path.with_name("one.csv"), index=False)


def timed(*arguments: object) -> str:
    began = time.perf_counter()
    child = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"hepafed {arguments[0]} failed")
    return f"{arguments[0]} {time.perf_counter() - began:.2f} s, {usage.ru_maxrss / 1e3:.0f} MB"


def round_seconds(study: Path, data: Path, settings: list[str]) -> float:
    command = [sys.executable, "-c", API, study, data, NETWORK, *settings]
    return float(subprocess.check_output(command))


def measure(shape: tuple[int, int, int], folder: Path, settings: list[str]) -> None:
    data, study, run = folder / "table.csv", folder / "study.toml", folder / "run"
    # In a child, since a command would otherwise start with this process's peak memory.
    code = f"from benchmarks.commands import *; write_table(Path({str(data)!r}), *{shape})"
    subprocess.run([sys.executable, "-c", code], check=True)
    print("{:,} patients, {} variables, {} sites".format(*shape), flush=True)
    changes = [word for own in (NETWORK, "training.rounds=5", *settings) for word in ("--set", own)]
    for arguments in (
        ("init", data, "--outcome", "died", "--out", study),
        ("check", study, "--data", data),
        ("simulate", study, "--data", data, "--out", run, *changes),
        ("predict", run, data, "--out", folder / "risks.csv"),
        ("explain", run, folder / "one.csv", "--out", folder / "reasons.html"),
    ):
        print(" ", timed(*arguments), flush=True)
    for title, own in () if settings else (("a round", []), ("a round at ε = 3", PRIVATE)):
        print(f"  {title}, through Python: {round_seconds(study, data, own):.2f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", default=list(SHAPES)[:-1], help=", ".join(SHAPES))
    parser.add_argument("--set", action="append", default=[], help="such as model.kind=boosted")
    options = parser.parse_args()
    print(min(timed("--help") for _ in range(3)))
    for name in options.shapes:
        with tempfile.TemporaryDirectory() as scratch:
            measure(SHAPES[name], Path(scratch), options.set)
