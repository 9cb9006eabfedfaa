"""Against an integer program that searches all that follows from the printed cells and totals."""

import numpy as np
import pandas as pd
import pytest

from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.disclosure.suppression import suppressed
from tests.support.disclosure import Reader

GATE = Gate(5)


def test_the_worked_example():
    counts = np.array([[3.0, 40, 90], [8, 20, 60]])
    hidden = suppressed(GATE, counts, np.zeros((2, 3), bool))
    assert hidden.tolist() == [[True, True, False]] * 2


def test_cells_that_are_not_printed_protect_the_others_at_no_cost():
    counts = np.array([[3.0, 40], [4, 20], [30, 50]])
    hidden = suppressed(GATE, counts, np.array([[False, True]] * 3))
    assert hidden[:, 0].tolist() == [True, True, False]


@pytest.mark.parametrize("seed", range(60))
def test_no_small_count_follows_from_what_is_left(seed):
    random = np.random.default_rng(seed)
    counts = np.ones((1, 1))
    while GATE.small(*counts.sum(axis=0), *counts.sum(axis=1)) or not counts.any():
        counts = random.choice([0.0, 1, 2, 3, 4, 5, 9, 30, 70], random.integers(2, 6, 2))
    hidden = suppressed(GATE, counts, random.random(counts.shape) < 0.1)
    row, column = (np.repeat(own, counts.astype(int).ravel()) for own in np.indices(counts.shape))
    reader = Reader(pd.DataFrame({"cohort": row, "arm": 0, "level": column}))
    rows, columns = reader.atoms.cohort, reader.atoms.level
    for i, j in np.ndindex(counts.shape):
        reader.reads(rows == i)
        reader.reads(columns == j)
        if not hidden[i, j]:
            reader.reads((rows == i) & (columns == j))
    assert reader.finds() is None
