"""Grows one head's trees without differential privacy.

A level of a tree takes one exchange, but a new tree starts in every exchange. So three are growing
at a time, and each exchange finishes one. Two forests grow side by side. One leaves out the tuning
rows, whose loss says how many trees to keep, and the other has all training rows. They are offered
different inputs, and the model is their mean, which chance moves less than either.
"""

import math
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal

import numpy as np

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.boosted.forest import DEPTH, LEAVES, Forest, bin_counts
from hepafed_shared.models.boosted.merging import merged_bins
from hepafed_shared.models.boosted.queries import Ensemble, Growing, NodeHistograms
from hepafed_shared.models.boosted.settings import BoostedSettings
from hepafed_shared.models.boosted.splitting import best_split, leaf_value
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.protocol.program import Ask, Program

RELEASE = "tree histograms"
_LOSS_SPREAD = 0.15
"""More trees are kept unless the tuning loss is worse by this times the root of its rows."""
_PATIENCE = 12
_MISCOUNT = 20
"""The blur could make a leaf seem larger by about this many patients at most."""


@dataclass
class _Grower:
    ensemble: Ensemble
    cohort: Literal["fit", "training"]
    settings: BoostedSettings
    fewest: int
    merged: Ints
    random: np.random.Generator
    growing: list[Growing] = field(default_factory=list)

    def query(self) -> NodeHistograms:
        counts = bin_counts(self.ensemble.encoding.preprocessing)
        if len(self.ensemble.forest) + len(self.growing) < self.settings.trees:
            offered = math.ceil(self.settings.input_share * len(counts))
            inputs = tuple(sorted(self.random.permutation(len(counts))[:offered].tolist()))
            self.growing.append(
                Growing(tree=Forest.unsplit(1, counts.max()), depth=0, inputs=inputs)
            )
        return NodeHistograms(
            ensemble=self.ensemble,
            cohort=self.cohort,
            growing=tuple(self.growing),
            merged=self.merged.astype(np.float32),
        )

    def advance(self, tables: list[Floats]) -> None:
        self.growing = [self._split(*each) for each in zip(self.growing, tables, strict=True)]
        if self.growing and self.growing[0].depth == DEPTH:
            forest = self.ensemble.forest.plus(self.growing.pop(0).tree)
            self.ensemble = self.ensemble.model_copy(update={"forest": forest})

    def _split(self, growing: Growing, table: Floats) -> Growing:
        preprocessing = self.ensemble.encoding.preprocessing
        ends = bin_counts(preprocessing)[list(growing.inputs)].cumsum()
        summaries = [list(preprocessing.variables.values())[at] for at in growing.inputs]
        inputs, right, leaves = (own.copy() for _, own in growing.tree)
        # A bin that was merged into another, or that none can be in, holds noise alone.
        used = [
            np.isin(np.arange(size), self.merged[at, :size])
            for at, size in zip(growing.inputs, np.diff(ends, prepend=0), strict=True)
        ]
        for place, node in enumerate(table * np.concatenate(used)[:, None]):
            histograms = np.split(node, ends[:-1])
            sides = np.tile(node.sum(axis=0) / len(histograms), (2, 1))
            if split := best_split(histograms, summaries, self.fewest):
                at, sides = len(table) - 1 + place, split.sides
                inputs[0, at] = asked = growing.inputs[split.input]
                right[0, at, : len(split.right)] = split.right[
                    self.merged[asked, : len(split.right)]
                ]
            if len(table) * 2 == LEAVES:
                values = self.settings.rate * leaf_value(sides)
                leaves[0, 2 * place : 2 * place + 2] = values.round(5)
        tree = Forest(inputs=inputs, right=right, leaves=leaves)
        return Growing(tree=tree, depth=growing.depth + 1, inputs=growing.inputs)


@dataclass(frozen=True)
class Grown:
    forest: Forest
    losses: list[float] = field(default_factory=list)
    """The tuning rows' mean loss after each number of trees from none."""
    trial: Forest | None = None
    """The forest that left out the tuning rows, where they are enough to judge it."""


def grow(fitting: Fitting, start: Ensemble, settings: BoostedSettings) -> Program[Grown]:
    study = fitting.plan.study
    fewest = max(settings.smallest_leaf, Gate.of(study).min_cell + _MISCOUNT)
    cohorts: list[Literal["fit", "training"]] = (
        ["training", "fit"] if study.validation.tuning_share else ["training"]
    )
    merged = yield from merged_bins(fitting, start.encoding, start.outcome)
    random = np.random.default_rng(study.seed)
    growers = [_Grower(start, own, settings, fewest, merged, random) for own in cohorts]
    losses: dict[int, float] = {}
    curve: dict[int, float] = {}
    kept = settings.trees
    while (grown := len(growers[0].ensemble.forest)) < min(settings.trees, kept + _PATIENCE):
        queries = [grower.query() for grower in growers]
        so_far = {f"Tuning rows, {study.label(start.outcome)}": curve} if curve else None
        sums = yield [Ask(RELEASE, query, fitting.sites, losses=so_far) for query in queries]
        for grower, query, total in zip(growers, queries, sums, strict=True):
            grower.advance(query.read(total.values))
        judged, value = sums[-1].values[:2]
        if judged >= fewest:
            losses[grown] = -value
            curve = {at: round(float(max(loss / judged, 0)), 3) for at, loss in losses.items()}
            if -value <= min(losses.values()) + _LOSS_SPREAD * math.sqrt(judged):
                kept = grown + 1
    forests = [grower.ensemble.forest.first(kept) for grower in growers]
    mean = reduce(Forest.plus, forests).scaled(1 / len(forests))
    return Grown(mean, list(curve.values()), forests[-1] if curve else None)
