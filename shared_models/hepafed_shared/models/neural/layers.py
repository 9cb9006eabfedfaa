"""Layers over one flat vector of weights.

`Dense` is the only layer with parameters, and a `Pass` records each one's input and output. That
is all that `clipping` needs to clip each patient's gradient in one backward pass. A convolution
is a `Dense` on `neighbours` of a channels-last tensor (patients, positions, channels).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

HE_GAIN = 6**0.5
"""For first weights that keep a signal from fading through ReLUs (He and others, 2015)."""
VECTOR = 32
"""Torch takes exponentials of this many values at a time, and of the rest by another formula."""


@dataclass(frozen=True)
class Dense:
    index: int
    inputs: int
    outputs: int
    path: Literal["linear", "deep"]
    """The linear path has its own learning rate and clipping bound, and starts at zero."""
    gain: float
    """Scales the first weights. 0 starts the layer at zero."""

    @property
    def sizes(self) -> tuple[int, int]:
        """Its stretch of the flat vector: an (inputs, outputs) matrix, then the bias."""
        return self.inputs * self.outputs, self.outputs


class Pass:
    """One forward pass. With `draws` it trains: dropout acts, and layers are taped."""

    def __init__(
        self, layers: Sequence[Dense], weights: Tensor, draws: Tensor | None = None
    ) -> None:
        """`draws` has a row for each patient: a random int16 for each value that dropout meets."""
        self._parts = torch.split(weights, [size for layer in layers for size in layer.sizes])
        self._draws = draws
        self._masks: dict[float, Tensor] = {}
        self.dropped = 0
        """How many of a patient's values dropout has met, or would have in training."""
        self.lengths: set[int] = set()
        """The first dimension of what each layer and dropout was given."""
        self.tape: list[tuple[Dense, Tensor, Tensor]] = []
        self.start: Tensor
        """The log odds that the network starts from, where it has a start."""

    def __call__(self, layer: Dense, x: Tensor) -> Tensor:
        """Applies a layer to (patients, channels) or (patients, positions, channels).

        Use each layer once a pass, and do not change its output in place.
        """
        self.lengths.add(len(x))
        matrix, bias = self.parameters(layer)
        y = functional.linear(x, matrix.T, bias)
        if self._draws is not None:
            self.tape.append((layer, x, y.requires_grad_()))
        return y

    def parameters(self, layer: Dense) -> tuple[Tensor, Tensor]:
        matrix, bias = self._parts[2 * layer.index : 2 * layer.index + 2]
        return matrix.view(layer.inputs, layer.outputs), bias

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        self.lengths.add(len(x))
        start, self.dropped = self.dropped, self.dropped + x.shape[1:].numel() * bool(rate)
        if self._draws is None or not rate:
            return x
        if rate not in self._masks:
            kept = self._draws.to(x.dtype).ge_(int(rate * 2**16) - 2**15)
            self._masks[rate] = kept.mul_(1 / (1 - rate))
        return x * self._masks[rate][:, start : self.dropped].view(x.shape)


def padded(rows: Tensor, multiple: int, value: float = 0.0) -> Tensor:
    """With rows added up to a multiple. Kernels round a ragged end in another order, so without
    this a patient's last bits, which crafted weights can magnify, would depend on the others.

    No rows become one whole multiple.
    """
    missing = -len(rows) % multiple if len(rows) else multiple
    return functional.pad(rows, (0, 0, 0, missing), value=value) if missing else rows


def sigmoid(x: Tensor) -> Tensor:
    """Of (patients, channels), with the same bits for a patient in any batch."""
    return padded(x, VECTOR).sigmoid()[: len(x)]


def softmax(x: Tensor) -> Tensor:
    """Over a short last dimension, which torch is quicker at when it comes first."""
    rows = x.flatten(0, -2)
    return padded(rows, VECTOR).T.softmax(0).T[: len(rows)].reshape(x.shape)


def norm(x: Tensor) -> Tensor:
    """Layer normalization without parameters. It looks at one patient only."""
    return functional.layer_norm(x, x.shape[-1:])


def neighbours(x: Tensor, dilation: int = 1) -> Tensor:
    """Each position's channels between its two neighbours': the input of a kernel of 3."""
    return _Neighbours.apply(x, dilation)  # type: ignore[no-any-return, no-untyped-call]


class _Neighbours(torch.autograd.Function):
    """Autograd's own way back would fill a padded tensor for each of the three slices."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, dilation: int) -> Tensor:
        ctx.dilation = dilation
        wide = x.new_zeros(len(x), x.shape[1] + 2 * dilation, x.shape[2])
        wide[:, dilation:-dilation] = x
        windows = wide.unfold(1, 2 * dilation + 1, 1)[..., ::dilation].mT
        return windows.contiguous().flatten(2)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None]:
        before, own, after = slope.tensor_split(3, dim=2)
        total, dilation = own.clone(), ctx.dilation
        total[:, :-dilation].add_(before[:, dilation:])
        total[:, dilation:].add_(after[:, :-dilation])
        return total, None


def pool(x: Tensor, stride: int) -> Tensor:
    """Averages neighbouring positions: pairs at stride 2, and each three at stride 1."""
    image = x.unsqueeze(1).permute(0, 3, 1, 2)  # Channels stay last in memory, which is faster.
    if stride == 1:
        image = functional.avg_pool2d(image, (1, 3), 1, (0, 1))
    else:
        image = functional.avg_pool2d(image, (1, 2), ceil_mode=True)
    return image.permute(0, 2, 3, 1).squeeze(1)
