import numpy as np
import pytest
from scipy import stats

from hepafed_shared.privacy.keys import Keystream
from hepafed_shared.privacy.noise import Noise, _transform

KEY = bytes(range(32))


def test_it_is_the_textbook_transform_of_the_keystream():
    buffer, bits = Keystream.buffer(2000, "<i8")
    Keystream(KEY).write(buffer)
    first, second = bits.reshape(2, -1)
    radius = np.sqrt(-2 * np.log((np.abs(first.astype(np.longdouble)) + 0.5) / 2.0**63))
    angle = second.astype(np.longdouble) / 2.0**63 * np.pi
    expected = 3 * np.r_[radius * np.cos(angle), radius * np.sin(angle)]
    np.testing.assert_allclose(Noise(KEY).draw(2000, 3), expected.astype(float), atol=1e-11, rtol=0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_it_is_normal_into_the_tails_and_its_pairs_are_independent(dtype):
    values = Noise(KEY).draw(2**22, 2.5, dtype) / 2.5
    assert stats.kstest(values, "norm").pvalue > 1e-3
    for edge in (3, 4):
        beyond = int((np.abs(values) > edge).sum())
        assert stats.binomtest(beyond, len(values), 2 * stats.norm.sf(edge)).pvalue > 1e-3
    pairs = stats.norm.cdf(values).reshape(-1, 2, 2**14)
    table = np.histogram2d(pairs[:, 0].ravel(), pairs[:, 1].ravel(), 30, [[0, 1]] * 2)[0]
    assert stats.chisquare(table.ravel()).pvalue > 1e-3


def test_the_low_bits_on_a_fine_grid_are_even():
    units = np.rint(Noise(KEY).draw(2**20, 2.0**30)).astype(np.int64)
    assert stats.chisquare(np.bincount(units % 1024)).pvalue > 1e-3


@pytest.mark.parametrize("count", [0, 1, 2, 2**15 - 1, 2**15 + 1, 70_001])
def test_no_value_is_drawn_twice_and_a_key_repeats(count):
    noise = Noise(KEY)
    first, second = noise.draw(count, 1), noise.draw(count, 1)
    assert len(np.unique([first, second])) == 2 * count
    assert (Noise(KEY).draw(count, 1) == first).all()


@pytest.mark.parametrize("bits", [64, 32])
def test_the_extreme_bits_give_finite_values_out_to_the_stated_radius(bits):
    ends = np.array([-(2 ** (bits - 1)), -1, 0, 2 ** (bits - 1) - 1], f"i{bits // 8}")
    out = np.empty((2, 16), f"f{bits // 8}")
    _transform(np.array(np.meshgrid(ends, ends)).reshape(2, -1), 1, out)
    assert np.hypot(*out).max() == pytest.approx(stats.rayleigh.isf(2.0**-bits))
