"""The time to build features from dated records, as one site's patients grow.

python benchmarks/records.py [PATIENTS ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from hepafed_shared.data.loading import load_site
from hepafed_shared.study.file import load_study
from hepafed_simulation.cohorts.decompensation.cohort import PATIENTS, draw
from hepafed_simulation.cohorts.decompensation.writing import exports, preset_text


def measure(patients: int, folder: Path) -> None:
    cohort = draw(scale=patients / PATIENTS)
    cohort.hospital[:] = 2  # One hospital, and one that mixes both revisions of the ICD.
    tables: dict[str, pd.DataFrame] = next(exports(cohort, seed=1))[1]
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "study.toml").write_text(preset_text(), "utf-8")
    study, records = load_study(folder / "study.toml"), sum(map(len, tables.values()))
    start = time.process_time()
    loaded = load_site(study, folder)
    seconds = time.process_time() - start
    print(f"{len(loaded):,} patients, {records:,} rows: {seconds:.1f} CPU s", end=", ")
    print(f"{seconds / records * 1e6:.2f} s a million rows")


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or [30_000, 100_000, 300_000]):
        with tempfile.TemporaryDirectory() as scratch:
            measure(size, Path(scratch))
