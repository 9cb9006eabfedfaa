"""The time to score a large file, and to explain one patient once the model is loaded.

Each preset's network is trained for a few rounds on its synthetic cohort, since the weights'
values do not change the time. The cohort is then repeated under new ids. Scoring is the whole
`hepafed predict` command in a fresh process: imports, reading, the network and writing.

    python benchmarks/scoring.py [--patients 100000] [--cohort avb]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hepafed
from hepafed.scoring.assessor import Assessor
from hepafed.scoring.intake import read_intake
from hepafed.scoring.page import explanation_page
from hepafed.scoring.predictor import Predictor
from hepafed_shared.models.bundle import Bundle
from hepafed_simulation.cohorts import COHORTS

SCALES = {"avb": 1.0, "decompensation": 0.2}
EXPLAINED = 10


def repeated(site: Path, id_column: str, patients: int, out: Path) -> Path:
    """A site's file, or its folder of tables, copied until it has this many patients."""
    files = sorted(site.glob("*.csv")) if site.is_dir() else [site]
    tables = {file: pd.read_csv(file, dtype=str, keep_default_na=False) for file in files}
    ids = pd.Index(pd.concat(tables.values())[id_column].unique())
    out.mkdir()
    for file, table in tables.items():
        numbers = ids.get_indexer(pd.Index(table[id_column]))
        copies = range(0, patients, len(ids))
        whole = pd.concat([table.assign(**{id_column: numbers + first}) for first in copies])
        whole[whole[id_column] < patients].to_csv(out / file.name, index=False)
    return out if site.is_dir() else out / site.name


def seconds_to_score(model: Path, data: Path, out: Path) -> float:
    command = [sys.executable, "-c", "from hepafed.cli import main; main()", "predict"]
    start = time.perf_counter()
    subprocess.run([*command, model, data, "--out", out], check=True, capture_output=True)
    return time.perf_counter() - start


def seconds_to_explain(bundle: Bundle, site: Path) -> list[float]:
    """For each of a few patients, from their values to the finished page."""
    assessor, intake, seconds = Assessor(Predictor(bundle)), read_intake(bundle, site), []
    for row in intake.rows[:EXPLAINED]:
        start = time.perf_counter()
        explanation_page(assessor, intake.take(intake.rows == row))
        seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=100_000)
    parser.add_argument("--cohort", choices=list(SCALES), action="append")
    arguments = parser.parse_args()
    print(f"{'model':10}{'scored':>9}{'seconds':>9}   one explained: first, median, slowest")
    for cohort in arguments.cohort or SCALES:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            COHORTS[cohort](folder, 1, SCALES[cohort])
            study, sites = folder / "study.toml", folder / "sites"
            bundle = hepafed.simulate(study, sites, settings=["training.rounds=3"]).bundle
            bundle.save(folder / "model")
            site, id_column = min(sites.iterdir()), bundle.study.data.patient_id
            data = repeated(site, id_column, arguments.patients, folder / "large")
            scoring = seconds_to_score(folder / "model", data, folder / "risks.csv")
            scored = pd.read_csv(folder / "risks.csv")[f"{bundle.study.predicted[0]}_risk"].count()
            each = seconds_to_explain(bundle, site)
            figures = ", ".join(f"{one:.2f} s" for one in (each[0], np.median(each), max(each)))
            print(f"{bundle.study.model.kind:10}{scored:9,}{scoring:9.1f}   {figures}")


if __name__ == "__main__":
    main()
