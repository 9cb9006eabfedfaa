"""Answers as 64-bit fixed-point integers, whose sum does not depend on the order of arrival.

A site's values may use 53 bits with the sign, and 1,024 such sites fit in 63. One patient moves
a value by at most the query's sensitivity and a site has at most 2²² patients, so a step of
2⁻³⁰ sensitivities leaves room for any data. Steps are powers of two, so counts stay exact.

Where the sum is known to fit in 32 bits, only the low half of each word is masked and sent. For 16
bits, a noised answer is first rounded again, to a unit that is still small beside its noise.
"""

import math
from typing import Any, Literal

import numpy as np

from hepafed_shared.arrays import Floats, Words
from hepafed_shared.protocol.patients import MOST_PATIENTS

Bits = Literal[16, 32, 64]
SITE_LIMIT = 2.0**52
_UNITS_IN_NOISE = 8
"""That adds under 0.07% to the deviation, and what is rounded off says nothing of the answer."""
UNBOUNDED = 2.0**6
"""The room for each patient where a query has no bound. A site's total past it is an error."""


class DoesNotFitError(ArithmeticError):
    """A value is not finite, or is too large for the sum."""


def exact_step(sensitivity: float) -> float:
    bound = UNBOUNDED if math.isinf(sensitivity) else max(sensitivity, 1.0)
    return _power_of_two(bound) * MOST_PATIENTS / SITE_LIMIT


def private_step(sensitivity: float) -> float:
    """Coarse enough that noise drawn as doubles reaches every integer near the answer."""
    return _power_of_two(sensitivity) * 2.0**-21


def stride(noise: float, bits: Bits) -> int:
    """The steps in a word's unit, where a site's noise is so many. It is odd, so none is a tie."""
    return max(1, (math.floor(noise / _UNITS_IN_NOISE) - 1) | 1) if bits == 16 else 1


def encode(values: Floats, step: float, noise: Floats | None = None, stride: int = 1) -> Words:
    """`noise` is in steps, and is overwritten. It is rounded apart from the values, so that no
    low bit of their sum depends on them."""
    units = np.multiply(values, 1 / step, dtype=np.float64)
    if not (units.max(initial=0) <= SITE_LIMIT and units.min(initial=0) >= -SITE_LIMIT):
        raise DoesNotFitError
    np.rint(units, out=units)
    if noise is not None:
        units += np.rint(noise, out=noise)
    if stride > 1:
        units *= 1 / stride
        np.rint(units, out=units)
    return units.astype(np.int64).view(np.uint64)


def word(bits: Bits) -> np.dtype[np.unsignedinteger[Any]]:
    """As it is sent."""
    return np.dtype(f"<u{bits // 8}")


def widened(total: Words) -> Words:
    """A sum in words of any width, as 64-bit words."""
    return total.view(f"<i{total.itemsize}").astype(np.int64, copy=False).view(np.uint64)


def decode(words: Words, step: float) -> Floats:
    return words.view(np.int64) * step


def _power_of_two(value: float) -> float:
    return 2.0 ** math.ceil(math.log2(value))
