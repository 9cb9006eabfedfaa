"""Gaussian noise from a keystream, by the Box-Muller transform in double precision.

Each pair of values takes 64 bits for its radius and 64 for its angle. The radius ends at 9.4
deviations, which a true Gaussian pair passes with a chance of 2⁻⁶⁴. A blur can do with single
precision, which takes half the bits and ends at 6.7 deviations.
"""

import numpy as np
from numpy.typing import DTypeLike

from hepafed_shared.arrays import Floats
from hepafed_shared.privacy.keys import Keystream

_PAIRS = 2**14
"""Drawn at a time, so that they stay in the processor's cache."""


class Noise:
    def __init__(self, key: bytes) -> None:
        self._stream = Keystream(key)

    def draw(self, count: int, deviation: float, dtype: DTypeLike = np.float64) -> Floats:
        values = np.empty(count + count % 2, dtype)
        for start in range(0, count, 2 * _PAIRS):
            block = values[start : start + 2 * _PAIRS].reshape(2, -1)
            buffer, bits = Keystream.buffer(block.size, f"<i{block.itemsize}")
            self._stream.write(buffer)
            _transform(bits.reshape(2, -1), deviation, block)
        return values[:count]


def _transform(bits: np.ndarray, deviation: float, out: Floats) -> None:
    """With t the tangent of half the angle, the cosine is 2/(1 + t²) − 1 and the sine 2t/(1 + t²).
    One tangent takes a tenth of the time of a sine and a cosine."""
    out[:] = bits
    radius, tangent = out
    unit = 2.0 ** (1 - 8 * bits.itemsize)
    np.abs(radius, out=radius)
    radius += 0.5
    radius *= unit
    np.log(radius, out=radius)
    radius *= -2 * deviation**2
    np.sqrt(radius, out=radius)
    tangent *= np.pi / 2 * unit
    np.tan(tangent, out=tangent)
    reach = np.square(tangent)
    reach += 1
    np.divide(radius, reach, out=reach)
    reach *= 2
    np.subtract(reach, radius, out=radius)
    tangent *= reach
