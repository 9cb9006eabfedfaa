"""Node2Vec on each group's graph, and the groups' fingerprints (equations 5 and 6)."""

import numpy as np

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.models.graph.settings import GraphSettings


def random_walks(edges: Floats, walks: int, length: int, random: np.random.Generator) -> Ints:
    """`walks` from each node. A step takes an edge in proportion to its weight, which is
    Node2Vec with p = q = 1. A node without edges stays where it is."""
    weights = edges + np.diag(~edges.any(1))
    ends = weights.cumsum(1)
    ends /= ends[:, -1:]
    steps = [random.permutation(np.tile(np.arange(len(edges)), walks))]
    for _ in range(length - 1):
        steps.append((random.random((len(steps[0]), 1)) >= ends[steps[-1]]).sum(1))
    return np.column_stack(steps)


def node2vec(edges: Floats, settings: GraphSettings, seed: int) -> Floats:
    """A vector for each node, the same in every process.

    Every graph starts from the same vectors, so that similar graphs end up close together and
    one network can read them all.
    """
    from gensim.models import Word2Vec  # Only the coordinator needs it, and it is slow to import.

    walks = random_walks(edges, settings.walks, settings.walk_length, np.random.default_rng(seed))
    model = Word2Vec(
        vector_size=settings.dimensions,
        window=settings.window,
        sg=1,
        min_count=1,
        sample=0,  # Among so few words, each would be thinned out as too frequent.
        sorted_vocab=0,
        workers=1,
        seed=seed,
    )
    visits = np.bincount(walks.ravel())
    model.build_vocab_from_freq({str(node): int(count) for node, count in enumerate(visits)})
    model.train(walks.astype(str).tolist(), total_examples=len(walks), epochs=model.epochs)
    return np.asarray(model.wv[[str(node) for node in range(len(edges))]])


def fingerprints(vectors: Floats, size: int) -> Floats:
    """Each group's mean vector on the principal axes of all groups' nodes.

    Axes fitted to one group's nodes would put its mean at zero.
    """
    nodes = vectors.reshape(-1, vectors.shape[-1]).astype(np.float64)
    centre = nodes.mean(0)
    axes = np.linalg.svd(nodes - centre, full_matrices=False)[2][:size]
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(1)])[:, None]
    return np.pad((vectors.mean(1) - centre) @ axes.T, ((0, 0), (0, size - len(axes))))
