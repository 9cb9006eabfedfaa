"""Influence factors and edge weights: equations 1 to 3 of Abolhasani, Xu, Hu and Huang (2026).

A group's influence factors on a target are the least-squares coefficients of its label on the
conditions, with no intercept and a ridge. An edge weighs Σ over targets of |IF × IF| times the
share of the group that has both conditions.
"""

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.models.graph.counts import Counts

PRIOR_SD = 0.2
"""Of an influence factor, which is a difference in risk."""


def influence_factors(counts: Counts, ridge: float, error: Floats) -> Floats:
    """(groups, nodes, targets). `error` is the deviation of each group's counts from the truth.

    With an error, this is the posterior mean under a normal prior on each factor. A common
    condition keeps its factor, and one too rare to stand out from the error gets about zero.
    """
    values, vectors = np.linalg.eigh(counts.labelled_pairs)
    values = np.maximum(values, 0) + ridge
    gains = values / (values**2 + (error[:, None, None] / PRIOR_SD) ** 2)
    along = np.einsum("gtnv,gtn->gtv", vectors, counts.events) * gains
    return np.asarray(np.einsum("gtnv,gtv->gnt", vectors, along))


def edge_weights(counts: Counts, influence: Floats, noise: Floats) -> Floats:
    """(groups, nodes, nodes). A pair whose count could be privacy noise alone has no edge."""
    pairs = np.where(counts.pairs > 2 * noise[:, None, None], counts.pairs, 0)
    shares = np.minimum(pairs / np.maximum(counts.patients, 1)[:, None, None], 1)
    impact = np.abs(influence) @ np.abs(influence).swapaxes(1, 2)
    return np.asarray(impact * shares * (1 - np.eye(influence.shape[1])))
