import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepafed_shared.stats.quantiles import Histogram, between, first_noised_cuts, first_points

QUARTILES = np.array([0.25, 0.5, 0.75])
SHAPES = {
    "skewed": (lambda random, n: random.lognormal(2, 1.2, n), (0, 1e6)),
    "tiny": (lambda random, n: random.lognormal(-4, 0.9, n), (0, 500)),
    "narrow": (lambda random, n: random.normal(7.4, 0.05, n), (0, 14)),
    "negative": (lambda random, n: random.normal(-2, 4, n), (-40, 40)),
}


def counted(cuts, values):
    return np.bincount(np.searchsorted(cuts, values), minlength=len(cuts) + 1).astype(float)


def two_passes(values, low, high):
    points = first_points(low, high)
    points = Histogram(points, counted(between(points), values)).finer_points()
    assert len(points) < 1200
    return Histogram(points, counted(between(points), values))


@given(st.sampled_from(list(SHAPES)), st.integers(0, 999))
def test_quartiles_are_within_a_percent_of_their_rank_whatever_the_range(shape, seed):
    draw, (low, high) = SHAPES[shape]
    values = draw(np.random.default_rng(seed), 2000).clip(low, high)
    found = two_passes(values, low, high).quantiles(QUARTILES)
    assert (values[:, None] < found).mean(0) == pytest.approx(QUARTILES, abs=0.01)


def test_whole_numbers_and_zeros_come_out_exactly():
    random = np.random.default_rng(0)
    for values in (random.normal(137, 4, 801).round(), random.poisson(0.6, 801) * 20.0):
        found = two_passes(values, 0, 1000).quantiles(QUARTILES)
        assert found.tolist() == np.quantile(values, QUARTILES).tolist()


@pytest.mark.parametrize("shape", ["skewed", "tiny", "negative"])
def test_noised_passes_find_the_quartiles_too(shape):
    (draw, (low, high)), random, passes = SHAPES[shape], np.random.default_rng(1), []
    values, cuts = draw(random, 5000).clip(low, high), first_noised_cuts(low, high)
    for _ in range(2):
        passes.append((cuts, counted(cuts, values) + random.normal(0, 30, len(cuts) + 1)))
        cuts = (found := Histogram.from_noised(low, high, passes, 30)).noised_cuts()
    assert (values[:, None] < found.quantiles(QUARTILES)).mean(0) == pytest.approx(
        QUARTILES, abs=0.05
    )
