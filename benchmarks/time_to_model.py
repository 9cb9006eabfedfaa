"""Seconds to a model of equal held-out AUC on the stroke trial, against stock Flower.

Usage, from the checkout: HEPAFED_DATA=FOLDER python -m benchmarks.time_to_model private|boosted

Each side is one process, timed from its start to its end, and trains on the same rows. hepafed
also validates its model, but draws no report. The baseline's settings are searched first, untimed
and on the held-out patients themselves. It gets the fewest rounds that match hepafed's AUC, or if
none does, its own best. Its inputs are imputed and scaled for it, at no cost in time or privacy.
"""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.stock import logistic, trees
from benchmarks.stock.table import Table
from hepafed_shared.models.bundle import load_bundle
from hepafed_shared.models.distributions import fit_preprocessing
from hepafed_shared.models.kind import risk_function
from hepafed_shared.privacy.budget import Claim, calibrate
from hepafed_simulation import pooled
from hepafed_simulation.simulate import assemble

STUDY = Path(__file__).parents[1] / "examples" / "ist30.toml"
EQUAL = 0.002
"""An AUC that is lower by no more than this counts as equal."""
OURS = """
import sys, pathlib, hepafed
hepafed.simulate(*sys.argv[2:4], settings=sys.argv[4:]).bundle.save(pathlib.Path(sys.argv[1]))
"""


def seconds(code: str, *arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", code, *map(str, arguments)], check=True)
    return time.perf_counter() - began


def prepared(data: Path) -> tuple[Table, pd.DataFrame]:
    """The baseline's table, and the held-out patients' values."""
    consortium = assemble(STUDY, data)
    study = consortium.proposal.study
    sites = pooled.split(study, consortium.patients).values()
    rows = pooled.PooledRows(sites)
    preprocessing = pooled.run_pooled(fit_preprocessing, rows)[0]
    *training, held_out = [
        (preprocessing.apply(study, own.values, "linear"), own.labels[study.predicted].to_numpy())
        for own in (*(site.of("training") for site in sites), rows.of("external"))
        if len(own)
    ]
    return Table(training, *held_out), rows.of("external").values


def quickest(title: str, found: Iterable[tuple[Any, float]], target: float) -> Any:
    aucs = dict(found)
    most = max(aucs.values())
    equal = (own for own, auc in aucs.items() if auc >= min(target, most) - EQUAL)
    best = min(equal, key=lambda own: (own.rounds, -aucs[own]))
    verdict = "matches" if aucs[best] >= target - EQUAL else "does not match"
    print(f"{title} {verdict}: AUC {aucs[best]:.4f} at {best}; at most {most:.4f} on the grid")
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=["private", "boosted"])
    parser.add_argument("--epsilon", type=float, default=1.0)
    parser.add_argument("--seeds", type=int, default=3, help="the runs of each side")
    parser.add_argument("--kind", help="of hepafed's model. A private one is the spline model")
    options = parser.parse_args()
    data, private = Path(os.environ["HEPAFED_DATA"]) / "ist30.csv", options.model == "private"
    table, values = prepared(data)
    with tempfile.TemporaryDirectory() as name:
        settings = [f"model.kind={options.kind or ('spline' if private else 'boosted')}"]
        settings += [f"privacy.epsilon={options.epsilon}"] * private
        times, aucs = [], []
        for seed in range(1, 1 + options.seeds):
            # Another seed also moves patients between training and internal validation.
            times.append(
                seconds(OURS, out := Path(name, f"{seed}"), STUDY, data, *settings, f"{seed=}")
            )
            study, model = (bundle := load_bundle(out)).study, bundle.model
            function = risk_function(study, model.encoding, study.model.kind)
            aucs.append(table.auc(function.predict(model.fitted[study.model.kind], values)))
        own, target = statistics.median(times), statistics.mean(aucs)
        print(f"hepafed: AUC {target:.4f} in {own:.1f} s", flush=True)

        if private:
            noise = calibrate(options.epsilon, study.privacy.delta, (Claim("", 1, 1.0, 1),))[""]
            quickest(
                "Opacus, with all the noise at each site,", logistic.search(table, noise), target
            )
            # Without masks this is private only once a trusted server has added the answers up.
            shared = logistic.search(table, noise / len(table.sites) ** 0.5)
            module, best = logistic, quickest("Opacus, with shared noise,", shared, target)
        else:
            module, best = trees, quickest("XGBoost", trees.search(table), target)
        Path(path := f"{name}/table.pickle").write_bytes(pickle.dumps(table))
        scores = f"{name}/scores.npy"
        code = f"from {module.__name__} import *; main({path!r}, {scores!r}, {best!r})"
        theirs = statistics.median(seconds(code) for _ in range(options.seeds))
        auc = table.auc(np.load(scores))
        print(f"On Flower: AUC {auc:.4f} in {theirs:.1f} s. hepafed is {theirs / own:.1f}× sooner")


if __name__ == "__main__":
    main()
