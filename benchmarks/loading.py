"""Time and peak memory of loading a site's table, at sizes that double up to a million rows.

Each load runs in a fresh process. The table has an id, 12 numbers, 10 categories, an outcome and
its time, with 5% of the variables missing.

    python benchmarks/loading.py [--rows 1000000]
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from hepafed_shared.data.loading import from_frame, load_site
from hepafed_shared.study.schema import Study

NUMBERS = [f"number{at}" for at in range(12)]
CATEGORIES = [f"category{at}" for at in range(10)]
LEVELS = ["absent", "mild", "severe"]
OUTCOME = {"column": "died", "positive": [1], "negative": [0], "time": "days", "horizon": 365}
STUDY = Study.model_validate(
    {
        "name": "loading",
        "data": {"patient_id": "id"},
        "variables": {name: {"type": "number", "range": [0, 1e5]} for name in NUMBERS}
        | {name: {"type": "category", "levels": LEVELS} for name in CATEGORIES},
        "outcomes": {"death": OUTCOME},
    }
)
FORMS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "semicolons-utf16.csv": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", na_rep="NA", encoding="utf-16"
    ),
    "table.parquet": lambda frame, path: frame.to_parquet(path),
    "tenth.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def table(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {name: random.lognormal(3, 1, rows).round(2) for name in NUMBERS}
        | {name: random.choice(LEVELS, rows) for name in CATEGORIES}
    )
    return frame.mask(random.random(frame.shape) < 0.05).assign(
        id=[f"P{at:08d}" for at in range(rows)],
        died=random.integers(0, 2, rows),
        days=random.integers(1, 2000, rows),
    )


def write(name: str, rows: int, path: Path) -> None:
    FORMS[name](table(rows), path)


def load(path: Path) -> tuple[int, float, float]:
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    rows = len(load_site(STUDY, path))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return rows, time.perf_counter() - start, (peak - before) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    largest = parser.parse_args().rows
    print(f"{'form':22}{'rows':>11}{'file MB':>9}{'seconds':>9}{'added MB':>10}")
    pool = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        for name in FORMS:
            sizes = [largest // 4, largest // 2, largest]
            for size in [largest // 10] if name.endswith("xlsx") else sizes:
                path = Path(folder, name)
                pool.apply(write, (name, size, path))
                rows, seconds, memory = pool.apply(load, (path,))
                megabytes = path.stat().st_size / 1e6
                print(f"{name:22}{rows:11,}{megabytes:9.0f}{seconds:9.2f}{memory:10.0f}")
    for size in (1, largest // 10):
        frame, seconds = table(size), []
        for _ in range(5):
            start = time.perf_counter()
            from_frame(STUDY, frame)
            seconds.append(time.perf_counter() - start)
        print(f"{'DataFrame':22}{size:11,}{'':9}{np.median(seconds):9.3f}")


if __name__ == "__main__":
    main()
