"""Ranges that hold a column's values and give none of them away."""

import math

from hepafed_shared.arrays import Floats

_STEPS = (1, 1.5, 2, 3, 5, 7)
_MARGIN = 1.1


def outward(values: Floats) -> tuple[float, float]:
    """Round ends that lie beyond the values by a margin. Only a lower end of zero can be one."""
    low, high = float(values.min()), float(values.max())
    lower = -_round_up(-low) if low < 0 else round_down(low)
    return lower, _round_up(high) if high >= 0 else -round_down(-high)


def _ladder(value: float) -> list[float]:
    power = math.floor(math.log10(value))
    return [float(f"{step}e{near}") for near in range(power - 1, power + 2) for step in _STEPS]


def _round_up(value: float) -> float:
    return min(step for step in _ladder(value) if step > value * _MARGIN) if value else 1


def round_down(value: float) -> float:
    return max(step for step in _ladder(value) if step < value / _MARGIN) if value else 0
