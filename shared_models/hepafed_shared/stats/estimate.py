"""An estimate with its interval, or the reason why there is none."""

import math
from dataclasses import dataclass
from typing import Self

from scipy.special import ndtri, stdtr, stdtrit

Z95 = float(ndtri(0.975))


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None = None
    """At 95%."""
    p: float | None = None
    error: float | None = None
    """The standard error, where the interval is a normal one."""

    @classmethod
    def normal(
        cls, value: float, variance: float, within: tuple[float, float] | None = None
    ) -> Self:
        margin, (low, high) = Z95 * math.sqrt(variance), within or (-math.inf, math.inf)
        interval = max(low, value - margin), min(high, value + margin)
        return cls(value, interval, error=math.sqrt(variance))

    @classmethod
    def tested(cls, value: float, variance: float, degrees: float = math.inf) -> Self:
        """With the two-sided p of its being zero, by Student's t with these degrees of freedom."""
        error = math.sqrt(variance)
        margin, p = error * stdtrit(degrees, 0.975), 2 * stdtr(degrees, -abs(value) / error)
        return cls(value, (value - float(margin), value + float(margin)), float(p), error)

    def scaled(self, by: float) -> "Estimate":
        """In another unit. `by` is positive."""
        ends = self.interval and (self.interval[0] * by, self.interval[1] * by)
        return Estimate(self.value * by, ends, self.p, self.error and self.error * by)

    def exp(self) -> "Estimate":
        """From a log ratio to the ratio."""
        value, *ends = (math.exp(min(x, 700)) for x in (self.value, *(self.interval or ())))
        return Estimate(value, (ends[0], ends[1]) if ends else None, self.p)


@dataclass(frozen=True)
class Absent:
    reason: str
    """A verdict, a colon and the cause: "not estimable: no patient had the outcome"."""

    @classmethod
    def because(cls, cause: str) -> Self:
        return cls(f"not estimable: {cause}")

    @property
    def verdict(self) -> str:
        return self.reason.partition(":")[0]


def proportion(hits: float, misses: float, noise: tuple[float, float] = (0, 0)) -> Estimate | None:
    """Wilson's interval. None where the total cannot be told from zero.

    `noise` is the variance of privacy noise in each count. The interval then holds each p at
    which hits·(1 − p) − misses·p is within 1.96 deviations of zero, as Fieller's does.
    """
    total, (of_hits, of_misses) = hits + misses, noise
    if total <= Z95 * math.sqrt(of_hits + of_misses):
        return None
    a = total**2 + Z95**2 * (total - of_hits - of_misses)
    b = hits * total + Z95**2 * (total / 2 - of_hits)
    root = math.sqrt(max(b**2 - a * (hits**2 - Z95**2 * of_hits), 0))
    value, low, high = (
        min(1.0, max(0.0, float(p))) for p in (hits / total, (b - root) / a, (b + root) / a)
    )
    return Estimate(value, (min(low, value), max(high, value)))
