"""Flower's XGBoost recipe: each round, every site adds one tree of its own to the shared forest."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import xgboost
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedXgbBagging

from benchmarks.stock import runtime
from benchmarks.stock.table import Table, load

MOST_ROUNDS = 20
app = ClientApp()


class Settings(NamedTuple):
    rounds: int
    rate: float
    depth: int


def _parameters(table: Table, outcome: int, own: Settings) -> dict[str, object]:
    return {
        "objective": "binary:logistic",
        "base_score": np.nanmean(np.concatenate([y[:, outcome] for _, y in table.sites])),
        "eta": own.rate,
        "max_depth": int(own.depth),
        "colsample_bytree": 0.5,
        "nthread": 1,
    }


def _labelled(table: Table, site: int, outcome: int) -> xgboost.DMatrix:
    features, labels = table.sites[site]
    known = ~np.isnan(labels[:, outcome])
    return xgboost.DMatrix(features[known], labels[known, outcome], nthread=1)


def _scores(table: Table, outcome: int, own: Settings) -> Iterator[np.ndarray]:
    """The held-out patients', after each round. Only the forest's log odds are passed around."""
    parameters = _parameters(table, outcome, own)
    sites = [_labelled(table, site, outcome) for site in range(len(table.sites))]
    everyone = np.vstack([*(rows.get_data().toarray() for rows in sites), table.features])
    ends = np.cumsum([rows.num_row() for rows in sites])
    zeros = xgboost.DMatrix(everyone, base_margin=np.zeros(len(everyone)), nthread=1)
    risk = parameters["base_score"]
    margins = np.full(len(everyone), np.log(risk / (1 - risk)))
    for done in range(own.rounds):
        for site, (rows, margin) in enumerate(zip(sites, np.split(margins, ends), strict=False)):
            rows.set_base_margin(margin)
            tree = xgboost.train(parameters | {"seed": 1000 * done + site}, rows, 1)
            margins = margins + tree.predict(zeros, output_margin=True)
        yield margins[ends[-1] :]


def search(table: Table) -> Iterator[tuple[Settings, float]]:
    """The same training without Flower, over a grid, with each point's AUC."""
    for rate, depth in product((0.01, 0.02, 0.04), (1, 2, 4)):
        own = Settings(MOST_ROUNDS, rate, depth)
        outcomes = (_scores(table, outcome, own) for outcome in range(table.labels.shape[1]))
        for done, scores in enumerate(zip(*outcomes, strict=True), 1):
            yield own._replace(rounds=done), table.auc(np.column_stack(scores))


@cache
def _warm(path: str, site: int, outcome: int) -> xgboost.DMatrix:
    return _labelled(load(path), site, outcome)


@app.train()
def train(message: Message, context: Context) -> Message:
    config, site = message.content["config"], context.node_config["partition-id"]
    path, outcome, done = config["data"], config["outcome"], config["server-round"] - 1
    parameters = _parameters(load(path), outcome, Settings(*config["settings"]))
    forest, rows = bytearray(message.content["arrays"]["0"].numpy()), _warm(path, site, outcome)
    grown = xgboost.train(
        parameters | {"seed": 1000 * done + site}, rows, 1, xgb_model=forest or None
    )
    tree = grown[grown.num_boosted_rounds() - 1 :].save_raw("json")
    arrays = ArrayRecord([np.frombuffer(tree, np.uint8)])
    content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 1})})
    return Message(content, reply_to=message)


def main(path: str, scores: str, own: Settings) -> None:
    """Saves the held-out patients' scores."""
    table = load(path)

    def fitted(grid: Grid, outcome: int) -> np.ndarray:
        strategy = FedXgbBagging(**runtime.everyone(len(table.sites)))
        config = ConfigRecord({"data": path, "outcome": outcome, "settings": list(map(float, own))})
        start = ArrayRecord([np.zeros(0, np.uint8)])
        arrays = strategy.start(grid, start, own.rounds, train_config=config).arrays
        forest = xgboost.Booster(model_file=bytearray(arrays["0"].numpy()))
        return forest.predict(xgboost.DMatrix(table.features))

    def federate(grid: Grid) -> None:
        np.save(scores, np.column_stack([fitted(grid, at) for at in range(table.labels.shape[1])]))

    runtime.simulate(federate, app, len(table.sites))
