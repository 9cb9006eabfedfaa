"""The area under the ROC curve and DeLong's interval, from counts by score bin and outcome."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from hepafed_shared.arrays import Floats
from hepafed_shared.stats.estimate import Estimate

ROUNDING = 1e-7
"""More than fixed-point sums can move a mean."""


@dataclass(frozen=True)
class Auc:
    value: float
    variance: float
    noised: bool = False

    @property
    def estimate(self) -> Estimate:
        """Without an interval where the scores separate the outcomes, as it would have no width."""
        if not ROUNDING < self.value < 1 - ROUNDING and not self.noised:
            return Estimate(round(self.value))
        return Estimate.normal(self.value, self.variance, within=(0, 1))


def placements(counts: Floats) -> Floats:
    """For each bin, the share of the counted patients below it, with half of those in it."""
    return np.asarray((counts.cumsum() - counts / 2) / counts.sum())


def delong(events: Floats, others: Floats, noise: float = 0.0) -> Auc:
    """DeLong, DeLong and Clarke-Pearson (1988), with each bin's patients tied.

    `noise` is the deviation of independent noise in each count. It widens the interval by the
    delta method.
    """
    beaten, beating = placements(others), 1 - placements(events)
    value = float(events @ beaten / events.sum())
    variance = 0.0
    for counts, placed in ((events, beaten), (others, beating)):
        total, squares = counts.sum(), (placed - value) ** 2
        variance += np.maximum(counts, 0) @ squares / (total * max(total - 1, 1))
        variance += noise**2 * squares.sum() / total**2
    return Auc(value, float(variance), bool(noise))


def unbinned(auc: Auc, others: Floats) -> Auc:
    """Gives back the area that a few wide bins cut from a smooth curve.

    It finds the equal-variance binormal curve that has the measured area at these bins.
    """
    shares = np.maximum(others, 0) / np.maximum(others, 0).sum()
    cuts = ndtri(np.clip(np.r_[0, shares.cumsum()], 0, 1))
    cuts[-1] = np.inf

    def binned(separation: float) -> float:
        return float(np.diff(ndtr(cuts - separation)) @ placements(shares))

    def smooth(area: float) -> float:
        if not binned(-4) < area < binned(4):
            return float(np.clip(area, 0, 1))
        return float(ndtr(brentq(lambda d: binned(d) - area, -4, 4) / 2**0.5))

    value, error = smooth(auc.value), auc.variance**0.5
    stretch = (value - 0.5) / (auc.value - 0.5) if abs(auc.value - 0.5) > 1e-3 else 1.0
    return Auc(value, (error * max(stretch, 1.0)) ** 2, auc.noised)
