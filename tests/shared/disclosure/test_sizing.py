from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.disclosure.sizing import Overlaps, merged_levels

GATE = Gate(5)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=8))
def test_no_merged_level_is_small_in_any_set_of_patients(rows):
    counts = np.array([(20, 20), *rows], float)
    coded = merged_levels(GATE, counts)
    assert not any(GATE.small(*counts[coded == level].sum(0)) for level in set(coded))
    assert all(coded[level] == level for level, row in enumerate(counts) if row.min() >= 5)


def indicators(seed):
    random = np.random.default_rng(seed)
    table = random.random((40, 6)) < random.choice([0.05, 0.3, 0.5, 0.95], 6)
    table[:, 4] = table[:, 0] ^ (random.random(40) < 0.05)
    table[:, 5] = ~table[:, 1] ^ (random.random(40) < 0.05)
    return table, Overlaps.read(Overlaps.tally(table[:15]) + Overlaps.tally(table[15:]))


@given(st.integers(0, 999))
def test_no_two_usable_columns_differ_by_a_few_patients(seed):
    table, overlaps = indicators(seed)
    kept = np.column_stack([np.ones(40, bool), table[:, overlaps.usable(GATE, np.ones(6, bool))]])
    for first, second in combinations(kept.T, 2):
        assert not GATE.small((first != second).sum(), (first == second).sum())


@given(st.integers(0, 999))
def test_a_cross_product_is_lone_where_its_two_by_two_table_has_a_small_cell(seed):
    table, overlaps = indicators(seed)
    for i, j in combinations(range(6), 2):
        cells = np.bincount(2 * table[:, i] + table[:, j], minlength=4)
        assert overlaps.lone(GATE)[i, j] == GATE.small(*cells)
