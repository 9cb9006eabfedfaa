"""Chooses the cells of a table of counts to withhold, so that no small one follows from the rest.

A small cell alone is given back by the total of its row or its column. Take this table, whose
totals are all known:

| | A | B | C |
|---|---|---|---|
| Training | 3 | 40 | 90 |
| External | 8 | 20 | 60 |

Withholding the 3, the 40, the 8 and the 20 leaves a reader only their totals: 43, 28, 11 and 60.

In general, rows and columns are the nodes of a graph, and withheld cells are its edges. What a
reader can work out is the total of the edges across a cut. So more cells are withheld until each
cut that crosses any patient crosses `min_cell`.
"""

import numpy as np
import scipy

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.disclosure.gate import Gate


def suppressed(gate: Gate, counts: Floats, unseen: Bools, secret: Bools | bool = False) -> Bools:
    """The cells to withhold from a table whose totals are known, and are not small.

    `unseen` marks cells that are not printed in any case, which protect the others at no cost.
    `secret` marks cells to protect as if they were small.
    """
    weights = np.where(secret, 1e-6 * np.sign(counts), counts)
    hidden = unseen | ((weights > 0) & (weights < gate.min_cell))
    while True:
        node = _inseparable(weights * hidden, gate.min_cell)
        weak = _between(node, weights * hidden)
        if not weak.any():
            return hidden
        # A path costs its number of cells, and then their patients: small ones tell least.
        costs = np.where(hidden | (counts == 0), np.inf, 1 + counts / (1 + counts.sum()))
        if not (path := _cheapest_path(node, costs, weak)):
            return np.ones_like(hidden)
        hidden[tuple(np.transpose(path))] = True


def _between(node: Ints, cells: Floats) -> Floats:
    """The cells' total between each two nodes. `node` has the rows', then the columns'."""
    totals = np.zeros((node.max() + 1,) * 2)
    np.add.at(totals, np.ix_(node[: len(cells)], node[len(cells) :]), cells)
    np.fill_diagonal(totals, 0)
    return totals + totals.T


def _inseparable(hidden: Floats, least: int) -> Ints:
    """One number for all the rows and columns that no cut of fewer patients can part."""
    node = np.arange(sum(hidden.shape))
    while (strong := _between(node, hidden) >= least).any():
        node = scipy.sparse.csgraph.connected_components(strong)[1][node]
    return node


def _cheapest_path(node: Ints, costs: Floats, weak: Floats) -> list[tuple[int, int]]:
    """Cells that would join two nodes which now hang together by a few patients only."""
    rows, columns = node[: len(costs)], node[len(costs) :]
    edges = np.full(weak.shape, np.inf)
    np.minimum.at(edges, np.ix_(rows, columns), costs)
    lengths, before = scipy.sparse.csgraph.shortest_path(
        np.minimum(edges, edges.T), return_predecessors=True
    )
    part = scipy.sparse.csgraph.connected_components(weak > 0)[1]
    lengths[(part[:, None] != part) | (lengths == 0)] = np.inf
    start, end = np.unravel_index(lengths.argmin(), lengths.shape)
    path = []
    while np.isfinite(lengths.min()) and end != start:
        ends = [end, end := before[start, end]]
        across = np.isin(rows, ends)[:, None] & np.isin(columns, ends) & (rows[:, None] != columns)
        row, column = np.unravel_index(np.where(across, costs, np.inf).argmin(), costs.shape)
        path.append((int(row), int(column)))
    return path
