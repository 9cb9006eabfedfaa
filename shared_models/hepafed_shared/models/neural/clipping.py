"""From a pass's tape to the sum of the patients' gradients, with or without clipping each one.

A `Dense` layer's gradient for one patient is XᵀG, where X is the layer's input at each position
and G the loss's gradient at its output. A narrow layer's is simply computed. A wide layer's
squared norm is ⟨XXᵀ, GGᵀ⟩, which needs no copy of it (ghost clipping: Li, Tramèr, Liang and
Hashimoto, 2022).
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

_ROUNDING = 1e-4
_CANCELLATION = 1e-5
_UNDERFLOW = 1e-25
"""Margins, since crafted weights could otherwise hide part of a gradient from the clipping."""


class Taped(NamedTuple):
    """One layer. X and G are (patients, positions, channels); the sums go in the other two."""

    x: Tensor
    g: Tensor
    matrix: Tensor
    bias: Tensor

    @property
    def wide(self) -> bool:
        """Whether the two Gram matrices cost less than the gradient, by measurement."""
        positions, (inputs, outputs) = self.x.shape[1], self.matrix.shape
        return positions == 1 or 3 * positions * (inputs + outputs) < inputs * outputs


def write_sums(layers: Sequence[Taped]) -> None:
    for x, g, matrix, bias in layers:
        torch.mm(x.flatten(0, 1).T, g.flatten(0, 1), out=matrix)
        torch.sum(g.flatten(0, 1), 0, out=bias)


def write_clipped_sums(layers: Sequence[Taped], bound: float) -> None:
    """A patient whose gradient is not finite counts as zero. No branch or wait depends on it."""
    wide = [layer for layer in layers if layer.wide]
    own_biases, matrices, norms = [], [], []
    for layer in layers:  # A layer at a time, while its values are in the processor's cache.
        own_biases.append(layer.g.sum(1) if layer.g.shape[1] > 1 else layer.g[:, 0])
        if not layer.wide:
            norms.append(_norms(each := torch.bmm(layer.x.mT, layer.g).flatten(1)))
            matrices.append((each.nan_to_num_(), layer.matrix))
    biases = torch.cat(own_biases, 1)
    squares = [_squared([*norms, _norms(biases)]), *(_ghost_squares(wide) if wide else ())]
    scale = (bound / torch.cat(squares, 1).sum(1).mul_(1 + _ROUNDING).sqrt_()).clamp_(max=1)
    scale.nan_to_num_(0)  # The values are made finite too, since zero times NaN is NaN.
    for each, matrix in reversed(matrices):
        torch.mm(scale[None], each, out=matrix.view(1, -1))
    for x, g, matrix, _ in wide:
        scaled = (g * scale[:, None, None]).nan_to_num_(0)
        torch.mm(x.nan_to_num().flatten(0, 1).T, scaled.flatten(0, 1), out=matrix)
    sums, outs = torch.mm(scale[None], biases.nan_to_num_())[0], [layer.bias for layer in layers]
    torch.split_with_sizes_copy(sums, [len(out) for out in outs], out=outs)


def _ghost_squares(layers: Sequence[Taped]) -> list[Tensor]:
    """|X|²|G|² is the squared norm at one position. At several it bounds the Gram's error."""
    inputs = _squared([_norms(x) for x, *_ in layers]).add_(_UNDERFLOW)
    slopes = _squared([_norms(g) for _, g, *_ in layers]).add_(_UNDERFLOW)
    shares = inputs.new_tensor([1 if x.shape[1] == 1 else _CANCELLATION for x, *_ in layers])
    grams = [(x @ x.mT).mul_(g @ g.mT) for x, g, *_ in layers if x.shape[1] > 1]
    return [inputs.mul_(slopes).mul_(shares), *(gram.flatten(1).sum(1, True) for gram in grams)]


def _norms(values: Tensor) -> Tensor:
    """A column, with each patient's."""
    column: Tensor = vector_norm(values.flatten(1), dim=1, keepdim=True)
    return column


def _squared(columns: list[Tensor]) -> Tensor:
    return torch.cat(columns, 1).square_()
