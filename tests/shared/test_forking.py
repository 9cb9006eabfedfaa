import os

import pytest

from hepafed_shared import forking

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(forking, "may_fork", lambda: True)
    monkeypatch.setattr(forking, "cpu_count", lambda: 3)


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_results_keep_their_order_and_come_from_a_process_a_core(count):
    found = forking.results_of([lambda own=own: (own, os.getpid()) for own in range(count)])
    assert [own for own, _ in found] == list(range(count))
    assert len({pid for _, pid in found}) == min(count, 3)


def test_an_error_in_a_copy_is_raised_here():
    with pytest.raises(ZeroDivisionError):
        forking.results_of([int, lambda: 1 / 0, int])


def test_the_jobs_of_a_copy_that_dies_are_done_here():
    here = os.getpid()
    assert forking.results_of([lambda: os.getpid() == here or os._exit(1)] * 4) == [True] * 4
