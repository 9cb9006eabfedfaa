"""Splits a study's ε over its releases, and finds the noise for each."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import scipy

from hepafed_shared.privacy.accounting import Charge, epsilon, gaussian_delta


class Claim(NamedTuple):
    name: str
    share: float
    sampling_rate: float
    steps: int

    def charge(self, strength: float) -> Charge:
        """The charge whose `Charge.strength` is this claim's share of `strength`."""
        each = strength * self.share / self.steps
        if self.sampling_rate < 1:
            each = math.log1p(each / self.sampling_rate**2)
        # Rounded up to four digits, so that every machine arrives at the same number.
        unit = 10.0 ** (math.floor(math.log10(each**-0.5)) - 3)
        multiplier = float(f"{math.ceil(each**-0.5 / unit) * unit:.4g}")
        return Charge(multiplier, self.sampling_rate, self.steps)


@lru_cache(maxsize=64)
def calibrate(target: float, delta: float, *roles: tuple[Claim, ...]) -> dict[str, float]:
    """Each claim's noise multiplier, such that no site spends more than the target ε.

    The claims on the training sites, which come first, divide the budget by their shares. Those
    on the held-out sites alone then divide what these sites have left.
    """
    settled: dict[str, Charge] = {}
    for claims in roles:
        spent = [settled[claim.name] for claim in claims if claim.name in settled]
        if free := [claim for claim in claims if claim.name not in settled]:
            settled |= _fill(target, delta, spent, free)
    return {name: charge.noise_multiplier for name, charge in settled.items()}


def _fill(target: float, delta: float, spent: list[Charge], free: list[Claim]) -> dict[str, Charge]:
    shares = sum(claim.share for claim in free)

    def charges(strength: float) -> dict[str, Charge]:
        return {claim.name: claim.charge(strength / shares) for claim in free}

    start = _gaussian_strength(target, delta) - sum(charge.strength for charge in spent)
    return charges(
        _largest(lambda s: epsilon([*spent, *charges(s).values()], delta) / target, start)
    )


def _largest(spend: Callable[[float], float], start: float) -> float:
    """A strength at which `spend` is at most 1, and within 0.5% of it where the grid allows."""
    low, high, strength = 0.0, math.inf, start
    for tries in range(40):
        used = spend(strength)
        if 0.995 <= used <= 1:
            return strength
        low, high = (strength, high) if used < 1 else (low, strength)
        if high < 1.002 * low:
            break
        strength *= (0.998 / used) ** 1.8  # ε grows about as the square root of the strength.
        if low and high < math.inf and (tries > 2 or not low < strength < high):
            strength = math.sqrt(low * high)
    if not low:
        raise ValueError("no noise keeps this study within its ε")
    return low


def _gaussian_strength(target: float, delta: float) -> float:
    """μ² of the one Gaussian mechanism that spends exactly (ε, δ)."""
    return (
        float(scipy.optimize.brentq(lambda mu: gaussian_delta(mu, target) - delta, 1e-4, 100)) ** 2
    )
