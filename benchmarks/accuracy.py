"""Each model kind's AUC at the held-out sites, beside pooled LightGBM and logistic regression.

HEPAFED_DATA=folder python -m benchmarks.accuracy [TABLE ...] [--models spline:1,boosted]

A model is a kind, and after a colon an ε. Every study runs whole, with `internal_share = 0`. Each
AUC is scikit-learn's, of the study's last outcome, over the patients in whom it is known.
"""

import tempfile
from pathlib import Path
from typing import Annotated

import lightgbm
import numpy as np
import pandas as pd
import statsmodels.api as sm
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import hepafed
from benchmarks.tables import DATA, EXAMPLES, table
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_simulation import pooled
from hepafed_simulation.simulate import assemble, rehearse

MODELS = "logistic,spline,boosted,ai-avb,spline:1,ai-avb:1"


def known(rows: Rows, cohort: Cohort) -> tuple[pd.DataFrame, np.ndarray]:
    patients = rows.of(cohort)
    labels = patients.labels[rows.study.predicted[-1]].to_numpy()
    return patients.values[list(rows.study.inputs)][labels >= 0], labels[labels >= 0]


def references(rows: Rows, seeds: int) -> dict[str, float]:
    (x, y), (external, truth) = known(rows, "training"), known(rows, "external")
    levels = [name for name, own in rows.study.inputs.items() if own.type == "category"]
    aucs = []
    for seed in range(seeds):
        settings = {"objective": "binary", "num_leaves": 8, "learning_rate": 0.05, "seed": seed}
        settings |= {"feature_fraction": 0.7, "min_data_in_leaf": 30, "verbose": -1}
        data = lightgbm.Dataset(x, y, categorical_feature=levels, free_raw_data=False)
        stop = lightgbm.early_stopping(40, verbose=False)
        trees = len(lightgbm.cv(settings, data, 1000, callbacks=[stop]).popitem()[1])
        aucs.append(roc_auc_score(truth, lightgbm.train(settings, data, trees).predict(external)))
    both = pd.get_dummies(pd.concat([x, external]).fillna(x.median()), columns=levels, dtype=float)
    own, other = np.split(((both - both.mean()) / both.std()).fillna(0).to_numpy(), [len(x)])
    scores = LogisticRegression(max_iter=1000).fit(own, y).decision_function(other)
    return {"pooled LightGBM": np.mean(aucs), "pooled logistic": roc_auc_score(truth, scores)}


def federated(study: Path, data: Path, model: str, seed: int) -> tuple[float, float, int]:
    """The AUC, the calibration slope, and the whole study's exchanges."""
    kind, _, epsilon = model.partition(":")
    settings = [f"model={{kind='{kind}'}}", f"seed={seed}", "validation.internal_share=0"]
    consortium = assemble(study, data, settings + [f"privacy.epsilon={epsilon}"] * bool(epsilon))
    rows, completed = (
        pooled.pool(consortium.proposal.study, consortium.patients),
        rehearse(consortium),
    )
    labels = rows.of("external").labels[rows.study.predicted[-1]].to_numpy()
    scores = completed.bundle.model.logits(rows, kind, "external")[labels >= 0, -1]
    labels = labels[labels >= 0]
    slope = sm.Logit(labels, sm.add_constant(scores)).fit(disp=False).params[1]
    return roc_auc_score(labels, scores), slope, completed.results["exchanges"]


def heart(seeds: int) -> None:
    rows = pd.read_csv(DATA / "heart.csv", dtype=str)
    train, test = rows[rows.flamby_split == "train"], rows[rows.flamby_split == "test"]
    accuracies = []
    for seed in range(1, seeds + 1):
        with tempfile.TemporaryDirectory() as out:
            hepafed.simulate(EXAMPLES / "heart.toml", train, out, settings=[f"seed={seed}"])
            risk = hepafed.load_model(out).predict(test).disease_risk.to_numpy()
        accuracies.append(np.mean(((risk > 0.5) == (test.num != "0")) & np.isfinite(risk)))
    print(f"heart: test accuracy {np.mean(accuracies):.4f} (by seed {np.round(accuracies, 4)})")


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None,
    models: str = MODELS,
    seeds: int = 3,
    private_seeds: int = 5,
) -> None:
    found: dict[str, dict[str, float]] = {}
    for name in names or ["ist30", "support2", "rotterdam"]:
        if name == "heart":
            heart(seeds)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            study, data = table(name, Path(scratch))
            first = assemble(study, data, ["validation.internal_share=0"])
            found[name] = references(pooled.pool(first.proposal.study, first.patients), seeds)
            for model in models.split(","):
                count = private_seeds if ":" in model else seeds
                runs = [federated(study, data, model, seed + 1) for seed in range(count)]
                aucs, slopes, exchanges = np.transpose(runs)
                found[name][model] = aucs.mean()
                line = f"AUC {aucs.round(4)}, slope {slopes.mean():.2f}"
                print(
                    f"{name}, {model}: {line}, at most {exchanges.max():.0f} exchanges", flush=True
                )
    print(pd.DataFrame(found).assign(mean=lambda own: own.mean(axis=1)).round(4).to_string())


if __name__ == "__main__":
    typer.run(main)
