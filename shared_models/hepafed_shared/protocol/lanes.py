"""Values that are held within limits and blurred by as much, and so need only 16 bits.

No patient can move such a value by more than twice its noise, whatever the limits are. Four of them
share a 64-bit word. Each site keeps to its share of a lane, so the sum never carries into the next.
"""

from dataclasses import dataclass

import numpy as np

from hepafed_shared.arrays import Floats, Words
from hepafed_shared.privacy.noise import Noise

_LANE = np.dtype("<u2")
_EACH = 4
_TAIL = 6.0
"""Deviations of a site's own noise that a lane has room for."""


@dataclass(frozen=True)
class Lanes:
    limits: Floats
    sites: int
    noise: float
    """The deviation that each site adds, as a share of a value's limit."""

    @property
    def size(self) -> int:
        return len(self.limits)

    @property
    def words(self) -> int:
        return -(-self.size // _EACH)

    @property
    def _zero(self) -> int:
        """What a site sends for zero. It sends from 0 to twice this."""
        return np.iinfo(_LANE).max // self.sites // 2

    @property
    def _units(self) -> float:
        """In a limit."""
        return self._zero / (1 + _TAIL * self.noise)

    def encode(self, values: Floats, noise: Noise) -> Words:
        units = values.astype(np.float32)
        units /= self.limits
        units.clip(-1, 1, out=units)
        units += noise.draw(self.size, self.noise, np.float32)
        units *= self._units
        units += self._zero + 0.5
        lanes = np.zeros(_EACH * self.words, _LANE)
        lanes[: self.size] = units.clip(0, 2 * self._zero, out=units)
        return lanes.view("<u8")

    def decode(self, total: Words) -> Floats:
        lanes = total.astype("<u8", copy=False).view(_LANE)[: self.size]
        return (lanes - float(self._zero * self.sites)) * self.limits / self._units
