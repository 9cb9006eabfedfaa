"""Chooses a node's split from its histograms, by the second-order gain of XGBoost and LightGBM."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.protocol.preprocessing import NumberSummary, Summary

RIDGE = 5.0
"""On a leaf's value."""
_LEVEL_RIDGE = 10.0
"""On a level's mean residual, where levels are put in order."""


@dataclass(frozen=True)
class Split:
    input: int
    """Its place among the inputs that were offered."""
    right: Bools
    """The bins that go right."""
    sides: Floats
    """The patients, residuals and variances on the left, and on the right."""
    gain: float


def leaf_value(sums: Floats) -> Floats:
    return np.asarray(sums[..., 1] / (np.maximum(sums[..., 2], 0) + RIDGE))


def best_split(
    histograms: Sequence[Floats], summaries: Sequence[Summary], fewest: int
) -> Split | None:
    """Each input's histogram has a row for each bin. Each side must hold the `fewest` patients."""
    best = None
    for index, (table, summary) in enumerate(zip(histograms, summaries, strict=True)):
        masks = _candidates(table, isinstance(summary, NumberSummary))
        right = masks @ table
        sides = np.stack([table.sum(axis=0) - right, right], axis=1)
        whole = table.sum(axis=0)
        gains = (leaf_value(sides) * sides[..., 1]).sum(axis=1) - leaf_value(whole) * whole[1]
        gains[sides[..., 0].min(axis=1) < fewest] = 0
        if gains[at := gains.argmax()] > (best.gain if best else 0):
            best = Split(index, masks[at], sides[at], float(gains[at]))
    return best


def _candidates(table: Floats, ordered: bool) -> Bools:
    """A row for each split. A number's missing values, in its last bin, are tried on both sides."""
    bins = np.arange(len(table))
    if ordered:
        above = bins > bins[:-1, None]
        return np.vstack([above, above & (bins < len(table) - 1)])
    ranks = (table[:, 1] / (np.maximum(table[:, 2], 0) + _LEVEL_RIDGE)).argsort().argsort()
    return np.asarray(ranks > bins[:-1, None])
