import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hepafed_shared.disclosure import cells

counts = st.integers(0, 9)


def test_the_worked_example():
    assert cells.merge(np.array([3, 2, 0, 6, 1.0]), 5).tolist() == [0, 2]


@settings(max_examples=200)
@given(st.lists(st.tuples(counts, counts), min_size=1, max_size=30), st.integers(1, 11))
def test_no_merged_run_is_a_small_count_unless_the_total_is(rows, min_cell):
    table = np.array(rows, float)
    runs = np.add.reduceat(table, cells.merge(table, min_cell))
    assert (runs.sum(0) == table.sum(0)).all()
    assert not cells.small(min_cell, *runs.flat) or len(runs) == 1


@settings(max_examples=200)
@given(st.lists(counts, min_size=1, max_size=30), st.integers(1, 11))
def test_a_lone_sites_histogram_keeps_its_patients_and_shows_no_small_cell(bins, min_cell):
    gathered = cells.gathered(np.array(bins, float), min_cell)
    if 0 < sum(bins) < min_cell:
        assert gathered is None
    else:
        assert gathered.sum() == sum(bins)
        assert not cells.small(min_cell, *gathered)


def test_a_coarse_share_does_not_tell_small_counts_apart():
    assert {cells.coarse_share(count, 200, 5) for count in range(5)} == {0.0}
    assert {cells.coarse_share(97, total, 5) for total in range(196, 201)} == {0.5}
