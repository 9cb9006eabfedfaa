"""What a network must provide. To add one, subclass this and name it in `registry`."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from hepafed_shared.arrays import Floats, Frozen
from hepafed_shared.networks.layers import VECTOR, Dense, Pass, padded
from hepafed_shared.study.schema import Study

if TYPE_CHECKING:
    from hepafed_shared.model.risk_model import Encoding
    from hepafed_shared.study.proposal import Roles, Sites
    from hepafed_shared.sums.plan import Plan
    from hepafed_shared.sums.program import Program
    from hepafed_shared.sums.release import Release


class NoSettings(Frozen):
    pass


class Network(ABC):
    """A network holds no weights: it declares layers, and maps a `Pass` and features to logits.

    A patient's logits must depend on that patient's features alone.
    """

    title: ClassVar[str]
    Settings: ClassVar[type[Frozen]] = NoSettings
    """The keys that it takes under [model]."""
    recipes: ClassVar[dict[str, dict[str, dict[str, Any]]]] = {}
    """For each `training.recipe`, its defaults under "training" and "model"."""
    augmented: ClassVar[bool] = True
    chunk = 256
    """Patients in one pass, which bounds memory."""
    cpu_chunk = 4096
    """A training pass on the CPU takes no more, so that it stays in the processor's cache."""
    rows = VECTOR
    """A batch is `padded` to a multiple of this. 4 is enough for a network that takes exponentials
    only through `layers.sigmoid` and `layers.softmax`."""

    def __init__(self, study: Study, encoding: "Encoding") -> None:
        self.study = study
        self.encoding = encoding
        self.width = encoding.preprocessing.width
        self.heads = len(study.predicted)
        self.layers: list[Dense] = []

    def dense(
        self,
        inputs: int,
        outputs: int,
        *,
        path: Literal["linear", "deep"] = "deep",
        gain: float = 1,
    ) -> Dense:
        """Declares a layer. A linear path, from the inputs to the heads, must be the first."""
        if path == "linear" and self.layers:
            raise ValueError("the linear path must be the network's first layer")
        self.layers.append(Dense(len(self.layers), inputs, outputs, path, gain * (path == "deep")))
        return self.layers[-1]

    @abstractmethod
    def logits(self, run: Pass, features: Tensor) -> Tensor:
        """(patients, features) to (patients, heads)."""

    def features(self, values: pd.DataFrame) -> Floats:
        """A row for each patient. A network may append columns to the preprocessed ones."""
        return self.encoding.preprocessing.apply(self.study, values)

    def losses(self, logits: Tensor, labels: Tensor, features: Tensor) -> Tensor:
        """Each patient's loss for each head. Labels are finite; unknown ones are masked later."""
        return functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")

    @classmethod  # noqa: B027 (most networks take any study)
    def check(cls, study: Study) -> None:
        """Raises HepafedError for a study that this network cannot be trained on."""

    @classmethod
    def releases(cls, study: Study, roles: "Roles") -> "list[Release]":
        """What `prepare` asks."""
        return []

    @classmethod
    def prepare(cls, plan: "Plan", sites: "Sites") -> "Program[dict[str, Floats]]":
        """Builds `Encoding.context` from the training sites' sums, before the first round."""
        yield from ()
        return {}

    @cached_property
    def design(self) -> Hashable:
        """Networks of equal design share their recorded steps, as simulated sites' do."""
        return type(self), self.study.model_dump_json(), self.encoding.digest

    @cached_property
    def size(self) -> int:
        return sum(sum(layer.sizes) for layer in self.layers)

    @property
    def linear_size(self) -> int:
        """How many of the first weights are the linear path's."""
        return sum(self.layers[0].sizes) if self.layers[0].path == "linear" else 0

    def first_weights(self, random: np.random.Generator, log_odds: Floats) -> Floats:
        """Uniform weights as in torch's own layers. The linear path starts at the base rates."""
        parts = []
        for layer in self.layers:
            parts.append(random.uniform(-1, 1, layer.sizes[0]) * layer.gain / layer.inputs**0.5)
            parts.append(log_odds if layer.path == "linear" else np.zeros(layer.outputs))
        return np.concatenate(parts, dtype=np.float32)

    def evaluate(self, weights: Floats, features: Tensor, *, steady: bool = False) -> Tensor:
        """Logits without dropout, on the features' device and in their precision.

        `steady` gives every pass one shape, so that no bit of a patient's depends on the others.
        """
        run = Pass(self.layers, torch.tensor(weights, dtype=features.dtype, device=features.device))
        patients = len(features)
        features = padded(features, self.chunk) if steady else features
        with torch.no_grad():
            chunks = [self.logits(run, chunk) for chunk in torch.split(features, self.chunk)]
        return torch.cat(chunks)[:patients]
