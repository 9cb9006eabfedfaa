"""The sum of the patients' gradients, each one clipped, from a single backward pass.

Patients go through in chunks, which are padded to a few sizes. Each size's step is recorded once.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hepafed_shared.arrays import Words
from hepafed_shared.models.neural.clipping import Taped, write_clipped_sums, write_sums
from hepafed_shared.models.neural.layers import VECTOR, Pass, padded
from hepafed_shared.models.neural.network import Network
from hepafed_shared.models.neural.replay import Replay
from hepafed_shared.models.neural.steadiness import made_up, placement


class Bounds(NamedTuple):
    """The largest norm of one patient's gradient on each path."""

    linear: float
    deep: float


@dataclass(frozen=True)
class _Shape:
    """All that a recorded step depends on."""

    network: Network = field(compare=False)
    design: Hashable
    bounds: Bounds | None
    rows: int
    columns: int
    dtype: torch.dtype
    device: torch.device
    thread: int = field(default_factory=threading.get_ident)


def gradient_sum(
    network: Network,
    weights: Tensor,
    features: Tensor,
    labels: Tensor,
    random: np.random.Generator,
    bounds: Bounds | None = None,
) -> tuple[Tensor, Tensor]:
    """The flat gradient of the summed loss, and each patient's loss. NaN labels are left out.

    With `bounds`, a patient whose gradient is not finite counts as zero. Dropout is drawn from the
    site's own generator: its masks go by place in the batch, so they are part of the secret sample.
    """
    chunk = min(network.chunk, network.cpu_chunk) if features.is_cpu else network.chunk
    total, losses = None, []
    for x, y in zip(torch.split(features, chunk), torch.split(labels, chunk), strict=True):
        rows = _rows(network, len(x))
        shape = _Shape(network, network.design, bounds, rows, x.shape[1], x.dtype, x.device)
        step, dropped = _recorded(shape)
        raw = random.bit_generator.random_raw((len(x), -(-dropped // 4)))
        draws = torch.from_numpy(raw.view(np.int16)[:, :dropped])
        known = padded(y, rows, torch.nan)
        gradient, each = step(weights, _filled(x, rows), known, padded(draws, rows))
        total = gradient if total is None else total.double().add_(gradient)
        losses.append(each[: len(x)])
    assert total is not None  # No patients are one empty chunk.
    return total, torch.cat(losses)


def steady_sum(
    network: Network,
    weights: Tensor,
    features: Tensor,
    labels: Tensor,
    random: np.random.Generator,
    bounds: Bounds,
) -> tuple[Tensor, Tensor]:
    """`gradient_sum`, where no bit of a patient's gradient has been seen to depend on others."""
    trial = partial(_trial, network, bounds)
    key = "gradients", network.design
    device, singly = placement(key, str(features.device), features.shape[1], trial)
    weights, features, labels = weights.to(device), features.to(device), labels.to(device)
    if not singly:
        return gradient_sum(network, weights, features, labels, random, bounds)
    total, losses = torch.zeros_like(weights, dtype=torch.float64), []
    for x, y in zip(torch.split(features, 1), torch.split(labels, 1), strict=True):
        gradient, loss = gradient_sum(network, weights, x, y, random, bounds)
        total += gradient
        losses.append(loss.clone())
    return total, torch.cat(losses)


def _trial(network: Network, bounds: Bounds, features: Tensor, place: int) -> Tensor:
    """One patient's loss, and their clipped gradient at the biases. That shows every layer's
    slopes and the norm, and leaves out the last products, whose rounding nothing magnifies."""
    labels = features.new_full((len(features), network.heads), torch.nan)
    labels[place] = 1
    weights = (made_up(network.size) / 4 - 0.125).to(features.device)

    def same_dropout(size: tuple[int, int]) -> Words:
        return np.tile(np.random.PCG64(0).random_raw(size[1]), (size[0], 1))

    random: Any = SimpleNamespace(bit_generator=SimpleNamespace(random_raw=same_dropout))
    total, losses = gradient_sum(network, weights, features, labels, random, bounds)
    sums = Pass(network.layers, total.float())
    return torch.cat([losses[place, None], *(sums.parameters(own)[1] for own in network.layers)])


def _rows(network: Network, patients: int) -> int:
    """The next of at most eight sizes for each doubling."""
    unit = max(network.rows, 8 * (patients > 8), 2 ** patients.bit_length() // 16)
    return unit * max(1, -(-patients // unit))


def _filled(features: Tensor, rows: int) -> Tensor:
    """With copies of a patient, since a network need not be finite on a row of zeros."""
    if 0 < len(features) < rows:
        return torch.cat([features, features[:1].expand(rows - len(features), -1)])
    return padded(features, rows)


@lru_cache(1024)
def _recorded(shape: _Shape) -> tuple[Callable[..., Sequence[Tensor]], int]:
    """The step, and how many draws dropout takes for each patient. It is recorded and checked on
    fixed, made-up inputs, so no failure depends on the rows."""
    network, random = shape.network, torch.Generator().manual_seed(0)

    def drawn(*size: int) -> Tensor:
        return torch.rand(size, generator=random, dtype=shape.dtype).to(shape.device)

    weights = (drawn(network.size) - 0.5) / 4
    for patients in (2, 3):  # One size could pass by chance.
        network.forward(trial := Pass(network.layers, weights), drawn(patients, shape.columns))
        if trial.lengths != {patients}:
            raise ValueError("patients must be the first dimension for each layer and dropout")

    if not network.replayed:
        return partial(_step, shape), trial.dropped

    def inputs(scale: float) -> list[Tensor]:
        features, labels = drawn(shape.rows, shape.columns), drawn(shape.rows, network.heads)
        draws = (drawn(shape.rows, trial.dropped) * 2**15).short()
        return [weights * scale, features, labels, draws]

    return Replay(partial(_step, shape), inputs(1), inputs(0.5)), trial.dropped


def _step(
    shape: _Shape, weights: Tensor, features: Tensor, labels: Tensor, draws: Tensor
) -> tuple[Tensor, Tensor]:
    network, run = shape.network, Pass(shape.network.layers, weights, draws)
    with torch.enable_grad():
        logits, features = network.forward(run, features), network.features_in(features)
        if shape.bounds:
            logits, features = padded(logits, VECTOR), padded(features, VECTOR)
            labels = padded(labels, VECTOR, torch.nan)
        each = network.losses(logits, labels.nan_to_num(0.0), features)
        losses = each.masked_fill(labels.isnan(), 0).sum(1)
        if sorted(layer.index for layer, _, _ in run.tape) != list(range(len(network.layers))):
            raise ValueError("a pass must use each of the network's layers exactly once")
        slopes = torch.autograd.grad(losses.sum(), [output for _, _, output in run.tape])

    with torch.no_grad():
        sums = Pass(network.layers, total := torch.empty_like(weights))
        paths: dict[str, list[Taped]] = {}
        for (layer, x, _), g in zip(run.tape, slopes, strict=True):
            x, g = x.reshape(shape.rows, -1, layer.inputs), g.reshape(shape.rows, -1, layer.outputs)
            paths.setdefault(layer.path, []).append(Taped(x, g, *sums.parameters(layer)))
        for path, layers in paths.items():
            if shape.bounds:
                write_clipped_sums(layers, getattr(shape.bounds, path))
            else:
                write_sums(layers)
    return total, losses.detach()
