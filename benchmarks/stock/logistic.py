"""Logistic regression by Opacus and Flower's FedAvgM: one full-batch private step a round.

Of the models that Opacus can train, it needs the fewest and cheapest rounds on a table.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvgM

from benchmarks.stock import runtime
from benchmarks.stock.step import Step, stepper
from benchmarks.stock.table import Table, load

app = ClientApp()


class Settings(NamedTuple):
    rounds: int
    rate: float
    clip: float
    momentum: float
    noise: float
    """Each site's, over `clip`."""


def search(table: Table, noise_of_one_round: float) -> Iterator[tuple[Settings, float]]:
    """The same training in NumPy, over a grid, with each point's mean AUC over three seeds."""
    x, y = (np.concatenate(parts) for parts in zip(*table.sites, strict=True))
    x, held_out = (np.column_stack([own, np.ones(len(own))]) for own in (x, table.features))
    norms = np.linalg.norm(x, axis=1, keepdims=True)

    def trained(own: Settings, random: np.random.Generator) -> np.ndarray:
        weights = velocity = np.zeros((x.shape[1], y.shape[1]))
        deviation = own.noise * own.clip * len(table.sites) ** 0.5
        for _ in range(own.rounds):
            residuals = np.nan_to_num(0.5 + np.tanh(x @ weights / 2) / 2 - y)
            sizes = norms * np.linalg.norm(residuals, axis=1, keepdims=True)
            total = x.T @ (residuals / np.maximum(sizes / own.clip, 1))
            gradient = (total + random.normal(0, deviation, total.shape)) / len(x)
            velocity = own.momentum * velocity + own.rate * gradient
            weights = weights - velocity
        return weights

    grid = product((3, 5, 10, 20, 40), (0.5, 1, 2, 4, 8), (0.5, 1, 2, 4), (0.0, 0.7))
    for rounds, stride, clip, momentum in grid:
        own = Settings(rounds, stride / clip, clip, momentum, noise_of_one_round * rounds**0.5)
        fits = (trained(own, np.random.default_rng(seed)) for seed in range(3))
        yield own, float(np.mean([table.auc(held_out @ weights) for weights in fits]))


def _zeros(table: Table) -> torch.nn.Linear:
    model = torch.nn.Linear(table.features.shape[1], table.labels.shape[1])
    for weights in model.parameters():
        torch.nn.init.zeros_(weights)
    return model


@cache
def _warm(path: str, site: int, own: Settings) -> tuple[torch.nn.Linear, Step]:
    torch.set_num_threads(1)  # There is an actor for each core.
    model, patients = _zeros(load(path)), len(load(path).sites[site][1])
    return model, stepper(model, "hooks", patients, own.rate, own.noise, own.clip)


@app.train()
def train(message: Message, context: Context) -> Message:
    config, site = message.content["config"], context.node_config["partition-id"]
    model, step = _warm(config["data"], site, Settings(*config["settings"]))
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    features, labels = (torch.tensor(own).float() for own in load(config["data"]).sites[site])
    step(features, labels)
    metrics = MetricRecord({"num-examples": len(labels)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


def main(path: str, scores: str, own: Settings) -> None:
    """Saves the held-out patients' scores."""
    table = load(path)

    def federate(grid: Grid) -> None:
        strategy = FedAvgM(server_momentum=own.momentum, **runtime.everyone(len(table.sites)))
        config = ConfigRecord({"data": path, "settings": list(map(float, own))})
        start = ArrayRecord(_zeros(table).state_dict())
        arrays = strategy.start(grid, start, own.rounds, train_config=config).arrays
        np.save(scores, table.features @ arrays["weight"].numpy().T)

    runtime.simulate(federate, app, len(table.sites))
