"""Answers as 64-bit fixed-point integers, whose sum does not depend on the order of arrival.

A site's values may use 53 bits with the sign, and 1,024 such sites fit in 63. One patient moves
a value by at most the query's sensitivity and a site has at most 2²² patients, so a step of
2⁻³⁰ sensitivities leaves room for any data. Steps are powers of two, so counts stay exact.

Where the sum is known to fit in 32 bits, only the low half of each word is masked and sent.
"""

import math
from typing import Any, Literal

import numpy as np

from hepafed_shared.arrays import Floats, Words
from hepafed_shared.protocol.patients import MOST_PATIENTS

Bits = Literal[32, 64]
SITE_LIMIT = 2.0**52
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


def encode(values: Floats, step: float) -> Words:
    units = np.multiply(values, 1 / step, dtype=np.float64)
    if not (units.max(initial=0) <= SITE_LIMIT and units.min(initial=0) >= -SITE_LIMIT):
        raise DoesNotFitError
    return rounded(units)


def rounded(units: Floats) -> Words:
    """It overwrites `units`."""
    return np.rint(units, out=units).astype(np.int64).view(np.uint64)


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
