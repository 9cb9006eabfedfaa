"""Grows one head's trees under differential privacy.

Choosing a split would take a histogram of every input, and each would need its noise. So splits are
drawn at random and only the leaves are noised, as Maddock and others do (CCS 2022). The trees start
from the whole spline model, and ask mostly about the inputs that matter in it.
"""

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.models.boosted.forest import NODES, Forest, bin_counts
from hepafed_shared.models.boosted.queries import Ensemble, LeafSums
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.models.regression.made_up import made_up_columns
from hepafed_shared.protocol.preprocessing import NumberSummary, Preprocessing
from hepafed_shared.protocol.program import Program

RELEASE = "leaf sums"
SIGNAL = 10_000
"""The least `Fitting.signal`, for each outcome, at which trees get a part of the budget."""
PART = 0.4
_LEAF_SD = 0.05
"""Of the prior on what a leaf adds to the log odds."""


def grow(fitting: Fitting, ensemble: Ensemble, trees: int, share: float) -> Program[Forest]:
    preprocessing = fitting.preprocessing
    random, chances = (
        np.random.default_rng(fitting.plan.study.seed),
        _chances(preprocessing, ensemble.start),
    )
    for _ in range(trees):
        tree = _drawn(preprocessing, chances, random)
        query = LeafSums(ensemble=ensemble, tree=tree)
        total = yield from fitting.plan.ask(RELEASE, query, fitting.sites, share / trees)
        residuals, variances = LeafSums.read(total.values)
        variances = np.maximum(variances - total.noise / 2, 0)
        doubts = variances + total.noise**2
        # The posterior mean, under a prior that widens where the leaves stand clear of their doubt.
        shown = ((residuals**2 - doubts) @ (variances / doubts) ** 2) / max(
            (variances**4 / doubts**2).sum(), 1e-9
        )
        prior = np.clip(shown, _LEAF_SD**2 / 10, 1)
        leaves = residuals * variances * prior / (variances**2 * prior + doubts)
        grown = tree.model_copy(update={"leaves": leaves[None].clip(-1, 1).round(5)})
        ensemble = ensemble.model_copy(update={"forest": ensemble.forest.plus(grown)})
    return ensemble.forest


def _chances(preprocessing: Preprocessing, start: Floats) -> Floats:
    """Half go by how much each input moves the spline model's log odds, and half alike to all."""
    columns = made_up_columns(preprocessing, "knots")
    spreads = np.array(
        [np.std(columns[:, own] @ start[own]) for own in preprocessing.slices("knots").values()]
    )
    return np.asarray(((spreads + 1e-9) / (spreads + 1e-9).sum() + 1 / len(spreads)) / 2)


def _drawn(preprocessing: Preprocessing, chances: Floats, random: np.random.Generator) -> Forest:
    """All nodes of a depth ask the same, so that the leaves cross three inputs fully."""
    counts, summaries = bin_counts(preprocessing), list(preprocessing.variables.values())
    tree, depths = Forest.unsplit(1, counts.max()), np.log2(np.arange(NODES) + 1).astype(int)
    picked = random.choice(len(chances), depths.max() + 1, len(chances) <= depths.max(), chances)
    for depth, own in enumerate(picked):
        bins = np.arange(counts[own])
        right = random.permutation(bins[:-1]) % 2 > 0
        if isinstance(summaries[own], NumberSummary):
            right = bins[:-1] > random.uniform(0.35, 0.65) * (len(bins) - 2)
        tree.inputs[0, depths == depth] = own
        tree.right[0, depths == depth, : len(right)] = right
    return tree
