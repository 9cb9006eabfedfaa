"""The server's side of one network: its optimizer, its schedule and its early stopping."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import torch
from torch.optim.adamw import adamw

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Measure
from hepafed_shared.models.neural.network import Network
from hepafed_shared.models.state import Fitted, Head
from hepafed_shared.protocol.program import LossCurves
from hepafed_shared.study.settings import Training

LOSS_SPREAD = 0.4
"""About the deviation of one label's change in loss between two checks. Later weights are kept
unless they are worse by a standard error: the very best of a few rows' losses is mostly luck."""
FEW_PATIENTS = 1000
"""Among fewer, most of what a network adds to its start is noise that the tuning rows miss."""


@dataclass
class Curve:
    """Mean losses by round, and the round whose weights were kept."""

    training: dict[int, Measure] = field(default_factory=dict)
    tuning: dict[int, Measure] = field(default_factory=dict)
    kept: Annotated[int, "no count"] = 0

    def lines(self) -> LossCurves:
        """As they are drawn."""
        lines = {"Trained-on rows": self.training, "Tuning rows": self.tuning}
        return {
            name: {at: round(float(loss), 3) for at, loss in own.items()}
            for name, own in lines.items()
            if own
        }


def rate_share(training: Training, done: int, rounds: int) -> float:
    """Cosine annealing, with warm restarts where the study asks for them."""
    period = training.restart_every or rounds
    wave = (1 + math.cos(math.pi * (done % period) / period)) / 2
    return training.final_rate_share + (1 - training.final_rate_share) * wave


class _AdamW:
    """Torch's fused kernel, without the optimizer class, which takes a second to import."""

    def __init__(self, weights: torch.Tensor, decay: float, betas: tuple[float, float]) -> None:
        self._weights, self._decay, self._betas = weights, decay, betas
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)
        self._steps = torch.zeros(())

    def step(self, gradient: torch.Tensor, rate: float) -> None:
        adamw(
            *([self._weights], [gradient], [self._mean], [self._square], [], [self._steps]),
            fused=True,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=rate,
            weight_decay=self._decay,
            eps=1e-8,
            maximize=False,
        )


class Learner:
    def __init__(self, network: Network, weights: Floats, patients: float) -> None:
        self._network, self._training = network, network.study.training
        self._weights = torch.tensor(weights)
        slowed = (
            min(1, patients / self._training.full_rate_patients) if not network.output_gain else 1
        )
        self._rates = self._training.linear_learning_rate, self._training.learning_rate * slowed
        linear, deep = self._weights.tensor_split([network.linear_size])
        betas, decay = self._training.betas, self._training.weight_decay
        self._optimizers = _AdamW(linear, 0.0, betas), _AdamW(deep, decay, betas)
        self._ridge = self._training.ridge / patients
        self._best_loss, self._worse_checks = math.inf, 0
        self._least_trust, self._labels = min(1, math.sqrt(patients / FEW_PATIENTS)) / 2, 0.0
        self.current = self.kept = self._fitted()
        self.curve = Curve()

    @property
    def stopped(self) -> bool:
        return self._worse_checks >= self._training.patience

    def step(self, share: float, change: Floats) -> None:
        """Applies the sites' mean weight change, at this share of the learning rates.

        After one local step the change is minus the gradient.
        """
        descent = torch.from_numpy(change.astype(np.float32))
        coefficients = slice(max(0, self._network.linear_size - self._network.heads))
        if self._training.local_epochs:
            self._weights += descent
        else:
            descent[coefficients] -= self._ridge * self._weights[coefficients]
            gradients = (-descent).tensor_split([self._network.linear_size])
            for own, gradient, rate in zip(self._optimizers, gradients, self._rates, strict=True):
                own.step(gradient, rate * share)
        self.current = self._fitted()

    def check(self, done: int, total_loss: float, labels: float) -> None:
        """Takes the current weights' loss on the tuning rows."""
        self.curve.tuning[done] = total_loss / max(labels, 1)
        self._labels = labels
        self._best_loss = min(self._best_loss, total_loss)
        if total_loss <= self._best_loss + LOSS_SPREAD * math.sqrt(labels):
            self.keep(done)
        else:
            self._worse_checks += 1

    def keep(self, done: int) -> None:
        self.kept, self.curve.kept, self._worse_checks = self.current, done, 0

    def rewind(self) -> None:
        self._weights.copy_(torch.from_numpy(self.kept.weights))
        self.current = self.kept

    def shrunk(self) -> Fitted:
        """The kept weights, with what they add to the start scaled down, unless that gained a
        standard error on the tuning rows. Where the loss is the same with all of it as with none,
        it is least with half."""
        losses, kept = self.curve.tuning, self.curve.kept
        if not (self._network.start and {0, kept} <= losses.keys()):
            return self.kept
        errors = (losses[0] - losses[kept]) * math.sqrt(self._labels) / LOSS_SPREAD
        trust = np.interp(errors, [0, 1], [self._least_trust, 1])
        # The layers that start at zero are the ones that give log odds.
        scales = np.array([1 if own.gain else trust for own in self._network.layers], np.float32)
        weights = self.kept.weights * np.repeat(scales, self._network.layer_sizes)
        return Fitted(weights=weights, heads=self.kept.heads)

    def _fitted(self) -> Fitted:
        return Fitted(weights=self._weights.numpy().copy(), heads=(Head(),) * self._network.heads)
