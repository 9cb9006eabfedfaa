"""A forest's exact Shapley values: interventional TreeSHAP (Lundberg and others, 2020).

Mix the patient with one background patient. The mixture reaches a leaf if it takes from the patient
the a players whose questions on the way only the patient passes, and from the background the b
whose questions only that one passes. Such a game's Shapley values depend on a and b alone.
"""

from itertools import product

import numpy as np
from scipy.special import factorial

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.models.boosted.forest import DEPTH, LEAVES, NODES, Forest

_SIZES = np.arange(DEPTH + 1)
_SHARES = (
    factorial(np.maximum(_SIZES[:, None] - 1, 0))
    * factorial(_SIZES)
    / factorial(_SIZES[:, None] + _SIZES)
)
"""At [a, b], the part of a leaf's value that goes to each of the a."""


def of_forest(forest: Forest, bins: Ints, owners: Ints, players: int) -> Floats:
    """The patient is the first column of `bins`. `owners` gives each input's player."""
    found = np.zeros(players)
    for tree, leaf in product(range(len(forest)), range(LEAVES)):
        passes = _passes(forest, tree, leaf, bins, owners)
        table = np.array(list(passes.values()))
        own, other = table[:, :1], table[:, 1:]
        gains, losses = own & ~other, other & ~own
        a, b = gains.sum(axis=0), losses.sum(axis=0)
        parts = (gains * _SHARES[a, b] - losses * _SHARES[b, a]) * (own | other).all(axis=0)
        found[list(passes)] += forest.leaves[tree, leaf] * parts.mean(axis=1)
    return found


def _passes(forest: Forest, tree: int, leaf: int, bins: Ints, owners: Ints) -> dict[int, Bools]:
    """For each player asked about on the way to the leaf, the patients whose answers lead there."""
    passes: dict[int, Bools] = {}
    node = NODES + leaf
    while node:
        node, right = divmod(node - 1, 2)
        asked = int(forest.inputs[tree, node])
        leads = (forest.right[tree, node, bins[asked]] > 0) == right
        passes[owners[asked]] = passes.get(owners[asked], True) & leads
    return passes
