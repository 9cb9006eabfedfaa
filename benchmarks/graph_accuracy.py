"""The graph model's external macro AUC: federated, pooled, private, and logistic regression's.

HEPAFED_DATA=folder python benchmarks/graph_accuracy.py nafld synthetic [--seeds 3]

Each AUC allows for censoring. It is taken on the held-out rows, so no privacy noise is in it.
"""

import os
import runpy
import tempfile
from pathlib import Path

import numpy as np
import typer

from hepafed_shared.arrays import Floats
from hepafed_simulation import pooled
from hepafed_simulation.cohorts.decompensation import cohort, writing
from hepafed_simulation.simulate import assemble, rehearse

NAFLD = Path(__file__).parents[1] / "examples" / "nafld"
TARGETS = 4


def macro_auc(rows: pooled.PooledRows, scores: Floats) -> float:
    pairs = zip(rows.study.predicted[:TARGETS], scores.T, strict=False)
    return float(np.mean([rows.ranking("external", name, own).auc for name, own in pairs]))


def measure(study: Path, sites: Path, seed: int, synthetic: bool) -> dict[str, float]:
    consortium = assemble(study, sites, [f"seed={seed}"])
    rows = pooled.pool(consortium.proposal.study, consortium.patients)
    models = {"federated": rehearse(consortium).bundle.model, "pooled": pooled.train_pooled(rows)}
    scores = {name: model.logits(rows, "graph", "external") for name, model in models.items()}
    scores["federated logistic"] = models["federated"].logits(rows, "logistic", "external")
    if synthetic:
        private = rehearse(assemble(study, sites, [f"seed={seed}", "privacy.epsilon=3"]))
        scores["ε=3"] = private.bundle.model.logits(rows, "graph", "external")
        scores["ε=3 logistic"] = private.bundle.model.logits(rows, "logistic", "external")
        numbers = rows.of("external").ids.str[1:].astype(int)
        scores["true risks"] = cohort.draw().fates.risks[numbers - 1]
    return {name: macro_auc(rows, own) for name, own in scores.items()}


def main(cohorts: list[str], seeds: int = 3) -> None:
    for name in cohorts:
        with tempfile.TemporaryDirectory() as scratch:
            study, sites = Path(scratch, "study.toml"), Path(scratch, "sites")
            if name == "nafld":
                study, source = NAFLD / "study.toml", Path(os.environ["HEPAFED_DATA"], "nafld")
                runpy.run_path(str(NAFLD / "split.py"))["split"](source, sites)
            else:
                writing.write(Path(scratch))
            runs = [measure(study, sites, seed, name != "nafld") for seed in range(1, seeds + 1)]
        for model in runs[0]:
            aucs = np.array([run[model] for run in runs])
            print(f"{name}, {model}: {aucs.mean():.4f} (by seed {aucs.round(4)})", flush=True)


if __name__ == "__main__":
    typer.run(main)
