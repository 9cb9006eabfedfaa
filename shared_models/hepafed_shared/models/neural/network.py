"""A network as a risk function. `ModelKind(AnyNetwork, rounds.TRAINER)` makes it a model kind."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
import torch
from joblib import cpu_count
from torch import Tensor
from torch.nn import functional

from hepafed_shared.arrays import Floats
from hepafed_shared.models.additive import Spline
from hepafed_shared.models.kind import RiskFunction, risk_function
from hepafed_shared.models.labels import soft_labels
from hepafed_shared.models.neural.layers import VECTOR, Dense, Pass, padded
from hepafed_shared.models.neural.steadiness import made_up, placement
from hepafed_shared.models.state import Encoding, Fitted
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.schema import Study

START = "start"
"""The spline model's weights, in `Encoding.context`."""
_CHUNK = 256
_SLAB = 4 * _CHUNK
"""Patients whose features one thread holds at a time."""


class Network(RiskFunction):
    """A network holds no weights: it declares layers, and maps a `Pass` and features to logits.

    A patient's logits must depend on that patient's features alone.
    """

    augmented: ClassVar[bool] = True
    replayed: ClassVar[bool] = True
    """False runs each training pass afresh. That is slower, and lets values steer the pass."""
    chunk = 256
    """Patients in one pass, which bounds memory."""
    cpu_chunk = 4096
    """A training pass on the CPU takes no more, so that it stays in the processor's cache."""
    rows = VECTOR
    """A batch is `padded` to a multiple of this. 4 is enough for a network that takes exponentials
    only through `layers.sigmoid` and `layers.softmax`."""

    def __init__(self, study: Study, encoding: Encoding) -> None:
        super().__init__(study, encoding)
        self.width = encoding.preprocessing.width
        self.layers: list[Dense] = []
        self.start = Spline(study, encoding) if START in encoding.context else None
        """The converged spline model, whose log odds the network's own are added to."""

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

    def forward(self, run: Pass, inputs: Tensor) -> Tensor:
        """The whole log odds, from rows of `inputs`."""
        if not self.start:
            return self.logits(run, inputs)
        run.start = inputs[:, -self.heads :]
        return self.logits(run, self.features_in(inputs)) + run.start

    def features_in(self, inputs: Tensor) -> Tensor:
        return inputs[:, : -self.heads] if self.start else inputs

    def inputs(self, values: pd.DataFrame) -> Floats:
        """The features, and then the log odds that the network starts from, if it does."""
        if not self.start:
            return self.features(values)
        return np.column_stack([self.features(values), self.start.predict(self._started, values)])

    @property
    def _started(self) -> Fitted:
        return Fitted(weights=self.encoding.context[START], heads=())

    @property
    def output_gain(self) -> float:
        """For the last layer: it starts at zero where something else gives the first log odds."""
        return 0 if self.start or self.linear_size else 1

    def features(self, values: pd.DataFrame) -> Floats:
        """A row for each patient. A network may append columns to the preprocessed ones."""
        return self.encoding.preprocessing.apply(self.study, values)

    def losses(self, logits: Tensor, labels: Tensor, features: Tensor) -> Tensor:
        """Each patient's loss for each head. Labels are finite; unknown ones are masked later."""
        return functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")

    @cached_property
    def design(self) -> Hashable:
        """Networks of equal design share their recorded steps, as simulated sites' do."""
        return type(self), self.study.model_dump_json(), self.encoding.digest

    @cached_property
    def layer_sizes(self) -> tuple[int, ...]:
        return tuple(sum(layer.sizes) for layer in self.layers)

    @cached_property
    def size(self) -> int:
        return sum(self.layer_sizes)

    @property
    def linear_size(self) -> int:
        """How many of the first weights are the linear path's."""
        return sum(self.layers[0].sizes) if self.layers[0].path == "linear" else 0

    def first_weights(self, random: np.random.Generator, log_odds: Floats) -> Floats:
        """Uniform weights as in torch's own layers. The linear path starts at the base rates."""
        parts = []
        for layer in self.layers:
            parts.append(random.uniform(-1, 1, layer.sizes[0]) * layer.gain / layer.inputs**0.5)
            based = layer.path == "linear" and not self.start
            parts.append(log_odds if based else np.zeros(layer.outputs))
        return np.concatenate(parts, dtype=np.float32)

    def evaluate(self, weights: Floats, features: Tensor, *, steady: bool = False) -> Tensor:
        """Logits without dropout, on the features' device and in their precision.

        `steady` gives every pass one shape, so that no bit of a patient's depends on the others.
        """
        run = Pass(self.layers, torch.tensor(weights, dtype=features.dtype, device=features.device))
        patients = len(features)
        features = padded(features, self.chunk) if steady else features
        with torch.inference_mode():
            chunks = [self.forward(run, chunk) for chunk in torch.split(features, self.chunk)]
        return torch.cat(chunks)[:patients]

    def tensors(self, rows: Rows, cohort: Cohort) -> tuple[Tensor, Tensor]:
        """The inputs and labels of a cohort within the training rows."""
        labels = partial(soft_labels, rows, self.encoding, cohort)
        return self._inputs_of(rows, cohort), self._on_device(rows, ("labels", cohort), labels)

    def _inputs_of(self, rows: Rows, cohort: Cohort) -> Tensor:
        return self._on_device(rows, cohort, lambda: self.inputs(rows.of(cohort).values))

    def _on_device(self, rows: Rows, key: Hashable, compute: Callable[[], Floats]) -> Tensor:
        """It stays there."""
        torch.set_num_threads(1)  # With more, the last bits depend on the machine's cores.
        return rows.cached(
            (self.encoding.digest, type(self), key),
            lambda: torch.tensor(compute(), dtype=torch.float32, device=rows.device),
        )

    def predict_cohort(self, fitted: Fitted, rows: Rows, cohort: Cohort) -> Floats:
        if self.start and not fitted.weights.any():
            return self.start.predict_cohort(self._started, rows, cohort).astype(np.float32)
        features = self._inputs_of(rows, cohort)
        if not self.study.private:
            return self.evaluate(fitted.weights, features).cpu().numpy()

        def trial(batch: Tensor, place: int) -> Tensor:
            return self.evaluate(made_up(self.size).numpy() / 4 - 0.125, batch, steady=True)[place]

        device, singly = placement(("logits", self.design), rows.device, features.shape[1], trial)
        batches = torch.split(features.to(device), 1) if singly else [features.to(device)]
        logits = [self.evaluate(fitted.weights, own.clone(), steady=not singly) for own in batches]
        return torch.cat(logits).cpu().numpy()

    def predict(self, fitted: Fitted, values: pd.DataFrame) -> Floats:
        """On every core. A matrix product's rounding depends on its shape, so every pass is filled
        to one size. A patient then gets the same bits alone as in any batch."""
        if self.start and not fitted.weights.any():  # It took no rounds, and adds nothing.
            return self.start.predict(self._started, values).astype(np.float32).astype(float)
        chunk, threads = min(_CHUNK, self.chunk), torch.get_num_threads()

        def slab(start: int) -> Floats:
            features = self.inputs(values.iloc[start : start + _SLAB].reset_index(drop=True))
            filled = np.pad(features, ((0, -len(features) % chunk), (0, 0)), mode="edge")
            passes = torch.split(torch.from_numpy(np.ascontiguousarray(filled, np.float32)), chunk)
            logits = [self.evaluate(fitted.weights, one) for one in passes]
            return torch.cat(logits)[: len(features)].double().numpy()

        try:  # The layers are too small for torch's own threads to help, so each takes one.
            with ThreadPoolExecutor(cpu_count(), "", torch.set_num_threads, (1,)) as pool:
                return np.concatenate(list(pool.map(slab, range(0, len(values), _SLAB))))
        finally:
            torch.set_num_threads(threads)

    def check_state(self, fitted: Fitted) -> None:
        if fitted.weights.shape != (self.size,):
            raise ValueError("the weights do not fit the network")
        if self.start:
            self.start.check_state(self._started)


def network_of(study: Study, encoding: Encoding, kind: str) -> Network:
    if not isinstance(network := risk_function(study, encoding, kind), Network):
        raise ValueError(f"the {kind!r} model is not a network")
    return network
