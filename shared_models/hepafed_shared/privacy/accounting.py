"""From a history of Gaussian mechanisms to ε: exactly, or with Opacus where any is sampled."""

import logging
import math
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import scipy
from scipy.special import log_ndtr, ndtr


class Charge(NamedTuple):
    """`steps` Gaussian mechanisms, each on a Poisson sample of the patients."""

    noise_multiplier: float
    sampling_rate: float = 1.0
    steps: int = 1

    @property
    def strength(self) -> float:
        """μ² of Gaussian differential privacy: exact without sampling, else a limit."""
        if self.sampling_rate == 1:
            return self.steps / self.noise_multiplier**2
        return self.steps * self.sampling_rate**2 * math.expm1(min(self.noise_multiplier**-2, 50))


def epsilon(charges: Iterable[Charge], delta: float) -> float:
    """An upper bound on the ε of all the charges together, within 2% of the true one.

    It is looser for thousands of steps at an ε below 1, where a finer grid would exhaust memory.
    """
    steps: Counter[tuple[float, float]] = Counter()
    for charge in charges:
        steps[charge.noise_multiplier, charge.sampling_rate] += charge.steps
    grouped = [Charge(*mechanism, count) for mechanism, count in sorted(steps.items())]
    history = [charge for charge in grouped if charge.sampling_rate < 1]
    # Gaussians without sampling compose exactly into one.
    strength = sum(charge.strength for charge in grouped if charge.sampling_rate == 1)
    if not history:
        return _gaussian_epsilon(strength**0.5, delta)
    if strength:
        history.append(Charge(strength**-0.5))
    # Under great noise δ covers the whole difference, and the accountants go below zero.
    return max(0.0, _epsilon(tuple(history), delta))


def gaussian_delta(mu: float, epsilon: float) -> float:
    """The δ at ε of one Gaussian mechanism of strength μ²: Balle and Wang, 2018."""
    tail = math.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu))
    return float(ndtr(mu / 2 - epsilon / mu)) - tail


def _gaussian_epsilon(mu: float, delta: float) -> float:
    ceiling = mu * (mu / 2 + math.sqrt(-2 * math.log(delta)))
    if ceiling > _LIMIT:
        return ceiling
    if not mu or gaussian_delta(mu, 0) <= delta:
        return 0.0
    return float(scipy.optimize.brentq(lambda own: gaussian_delta(mu, own) - delta, 0, ceiling)) * (
        1 + 1e-9
    )


@lru_cache(maxsize=1024)
def _epsilon(history: tuple[Charge, ...], delta: float) -> float:
    # Importing Opacus would otherwise configure the whole program's logging.
    logging.root.addHandler(placeholder := logging.NullHandler())
    from opacus.accountants import PRVAccountant, RDPAccountant

    logging.root.removeHandler(placeholder)

    rough, exact = RDPAccountant(), PRVAccountant()
    rough.history = exact.history = list(history)
    with warnings.catch_warnings():
        # Opacus warns of log(0) at a sampling rate of 1, and of the RDP orders it sizes a grid by.
        warnings.simplefilter("ignore")
        ceiling = float(rough.get_epsilon(delta, alphas=_ORDERS))
        # Opacus's grid has about 7 (ε + 6) √steps / error points. This keeps it under 500,000.
        steps = sum(charge.steps for charge in history)
        error = max(0.004 * ceiling, 7 * (ceiling + 6) * math.sqrt(steps) / 500_000)
        if ceiling > _LIMIT:
            return ceiling
        return min(
            ceiling, float(exact.get_epsilon(delta, eps_error=error, delta_error=delta / 1000))
        )


_ORDERS = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512]
_LIMIT = 200.0
"""Past this the exact accountants overflow, and a looser bound stands."""
