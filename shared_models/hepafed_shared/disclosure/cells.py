"""The cell rule: no count of patients from 1 to `min_cell - 1` is shown, or left to subtraction."""

import numpy as np

from hepafed_shared.arrays import Floats, Ints


def small(min_cell: int, *counts: float) -> bool:
    """Whether any of the counts may not be shown. Pass the complements of a count along with it."""
    return any(0 < count < min_cell for count in counts)


def reason(min_cell: int) -> str:
    return f"withheld: it would reveal a count of fewer than {min_cell} patients"


def merge(counts: Floats, min_cell: int) -> Ints:
    """Where runs of neighbouring bins start, such that in each run no column is a small count.

    `counts` has a row for each bin, and may have several columns. Every run holds someone, and
    what is left at the end joins the run before it. [3, 2, 0, 6, 1] gives [0, 2] at 5.
    """
    table = counts.reshape(len(counts), -1)
    starts = [0]
    held = np.zeros(table.shape[1])
    for index in np.flatnonzero(table.any(axis=1)):
        held += table[index]
        if not small(min_cell, *held):
            starts.append(int(index) + 1)
            held[:] = 0
    starts = starts[:-1] or [0]
    while len(starts) > 1 and small(min_cell, *table[starts[-1] :].sum(axis=0)):
        starts.pop()
    return np.array(starts)


def gathered(counts: Floats, min_cell: int) -> Floats | None:
    """One site's histogram with each merged run's patients moved to the run's mean bin.

    None where the whole histogram is a small count.
    """
    if small(min_cell, counts.sum()):
        return None
    result = np.zeros(len(counts))
    if counts.any():
        starts = merge(counts, min_cell)
        totals = np.add.reduceat(counts, starts)
        means = np.add.reduceat(counts * np.arange(len(counts)), starts) / totals
        result[np.rint(means).astype(int)] = totals
    return result


def coarse_share(count: float, total: float, min_cell: int) -> float:
    """A share for a model to use, too coarse to give back the count or the total."""
    return rounded_share(count, total, 2 * min_cell)


def rounded_share(count: float, total: float, grain: int) -> float:
    """With the count and the total each rounded to a multiple of `grain` patients."""
    return round(min(1.0, max(0.0, round(count / grain) / max(round(total / grain), 1))), 3)
