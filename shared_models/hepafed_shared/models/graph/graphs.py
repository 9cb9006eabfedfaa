"""The groups' graphs: what the coordinator builds from the counts, and the model then carries."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Measures
from hepafed_shared.models.graph.counts import GroupCounts
from hepafed_shared.models.graph.embedding import fingerprints, node2vec
from hepafed_shared.models.graph.influence import edge_weights, influence_factors
from hepafed_shared.models.graph.layout import Layout
from hepafed_shared.protocol.query import Sum
from hepafed_shared.study.schema import Study

_CLEAR_OF_NOISE = 10
"""A group keeps its own graph where its patients outnumber the noise's deviation by this much."""


@dataclass(frozen=True)
class Graphs:
    """The first axis is the group, and its last entry is the overall graph.

    All of it is published, so all of it is computed from rounded or noised counts.
    """

    patients: Measures
    own: Measures
    """1 where the group has a graph of its own, and 0 where it repeats the overall one."""
    influence: Measures
    """(groups, nodes, targets)"""
    edges: Measures
    """(groups, nodes, nodes)"""
    vectors: Measures
    """(groups, nodes, dimensions)"""
    fingerprints: Measures

    @classmethod
    def build(cls, study: Study, total: Sum) -> Self:
        layout, min_cell = Layout.of(study), study.privacy.min_cell
        settings, groups = layout.settings, np.arange(layout.overall + 1)
        counts = GroupCounts.read(layout, total.values).coarse(min_cell)
        noise = total.noise * np.where(groups == layout.overall, len(groups) ** 0.5, 1)
        error = np.hypot(noise, min_cell / 3**0.5 if min_cell > 1 else 0)
        influence = influence_factors(counts, settings.influence_ridge, error)
        edges = edge_weights(counts, influence, noise)

        own = counts.patients >= max(settings.smallest_group, _CLEAR_OF_NOISE * total.noise)
        own[layout.overall] = True
        vectors = np.stack([node2vec(graph, settings, study.seed) for graph in edges[own]])
        vectors /= np.sqrt(np.mean(vectors**2))
        # Among the graphs that are kept, the overall one is the last.
        kept = np.where(own, own.cumsum() - 1, -1)
        return cls(
            patients=np.maximum(counts.patients, 0),
            own=own.astype(float),
            influence=influence[own][kept],
            edges=edges[own][kept],
            vectors=vectors[kept],
            fingerprints=fingerprints(vectors, settings.fingerprint)[kept],
        )

    @classmethod
    def of(cls, layout: Layout, context: Mapping[str, Floats]) -> Self:
        """From arrays that the coordinator sent or a bundle held, which may be anything."""
        groups, nodes = layout.overall + 1, len(layout.nodes)
        shapes = {
            "patients": (groups,),
            "own": (groups,),
            "influence": (groups, nodes, len(layout.targets)),
            "edges": (groups, nodes, nodes),
            "vectors": (groups, nodes, layout.settings.dimensions),
            "fingerprints": (groups, layout.settings.fingerprint),
        }
        context = {name: array for name, array in context.items() if name in shapes}
        if {name: array.shape for name, array in context.items()} != shapes:
            raise ValueError("the graphs do not have the shapes that the study calls for")
        if not all(np.isfinite(array).all() for array in context.values()):
            raise ValueError("the graphs hold a value that is not finite")
        return cls(**context)
