"""The graph paper's neural comparators, each with one outcome or with a head for every outcome.

The convolutional and recurrent ones read a patient's features as a sequence.
"""

import copy
import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from hepafed_shared.arrays import Floats
from hepafed_simulation.experiments.compare.tuning import (
    Comparator,
    Dataset,
    Knob,
    Scorer,
    Settings,
)

BATCH, EPOCHS, PATIENCE = 128, 50, 4
Body = Callable[[int, int], tuple[nn.Module, int]]
"""From the number of features and a width, to layers and the size of their output."""


def _fcn(features: int, width: int) -> tuple[nn.Module, int]:
    first, second = nn.Linear(features, 8 * width), nn.Linear(8 * width, 4 * width)
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU()), 4 * width


def _cnn(features: int, width: int) -> tuple[nn.Module, int]:
    first, second = nn.Conv1d(1, width, 3, padding=1), nn.Conv1d(width, width, 3, padding=1)
    sequence = nn.Unflatten(1, (1, features))
    return nn.Sequential(sequence, first, nn.ReLU(), second, nn.ReLU()), features * width


class _Causal(nn.Conv1d):
    """A residual block of a temporal convolutional network."""

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(functional.pad(input, (2 * self.dilation[0], 0))).relu()


def _tcn(features: int, width: int) -> tuple[nn.Module, int]:
    blocks = [_Causal(width, width, 3, dilation=dilation) for dilation in (1, 2, 4)]
    sequence = nn.Unflatten(1, (1, features))
    return nn.Sequential(sequence, nn.Conv1d(1, width, 1), *blocks), features * width


class _Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(1, width, batch_first=True)

    def forward(self, features: Tensor) -> Tensor:
        states: Tensor = self.lstm(features[..., None])[0]
        return states


def _lstm(features: int, width: int) -> tuple[nn.Module, int]:
    return _Recurrent(width), features * width


def _train(body: Body, settings: Settings, fit: Dataset, tuning: Dataset, seed: int) -> Scorer:
    """AdamW. It keeps the epoch with the least loss on the tuning rows, where there are any."""
    x, y = torch.tensor(fit.features).float(), torch.tensor(fit.labels).float()
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        layers, size = body(x.shape[1], int(settings["width"]))
        head = nn.Linear(size, y.shape[1])
        head.bias.data = y.nanmean(0).logit(1e-4)
        network = nn.Sequential(layers, nn.Flatten(), nn.Dropout(settings["dropout"]), head)
        optimizer = torch.optim.AdamW(network.parameters(), settings["rate"], fused=True)
        best, worse = math.inf, 0
        for _ in range(EPOCHS):
            network.train()
            for batch in torch.split(torch.randperm(len(x)), BATCH):
                optimizer.zero_grad()
                torch.autograd.backward(_loss(network(x[batch]), y[batch]))
                optimizer.step()
            logits = torch.tensor(_scores(network, tuning.features))
            if (loss := float(_loss(logits, torch.tensor(tuning.labels).float()))) <= best:
                best, worse, kept = loss, 0, copy.deepcopy(network.state_dict())
            elif (worse := worse + 1) == PATIENCE:
                break
    network.load_state_dict(kept)
    return partial(_scores, network)


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    known = (~labels.isnan()).float()
    total = functional.binary_cross_entropy_with_logits(
        logits, labels.nan_to_num(), known, reduction="sum"
    )
    return total / known.sum().clamp(min=1)


def _scores(network: nn.Module, features: Floats) -> Floats:
    network.eval()
    with torch.no_grad():
        chunks = torch.split(torch.tensor(features).float(), 2048)
        return torch.cat([network(chunk) for chunk in chunks]).numpy()


_KNOBS = {
    "width": Knob(8, 4, 24),
    "rate": Knob(0.005, 0.001, 0.03),
    "dropout": Knob(0.2, 0.05, 0.5),
}

NEURAL = {
    name + suffix: Comparator(
        f"{name.upper()}, {task}", partial(_train, body), _KNOBS, bool(suffix)
    )
    for name, body in {"fcn": _fcn, "cnn": _cnn, "tcn": _tcn, "lstm": _lstm}.items()
    for suffix, task in (("", "single-task"), ("-multi", "multi-task"))
}
