"""The boosted model's keys under [model]."""

from pydantic import Field

from hepafed_shared.arrays import Frozen


class BoostedSettings(Frozen):
    trees: int = Field(55, ge=1, le=2000)
    """The most in each forest. Each takes one exchange."""
    rate: float = Field(0.25, gt=0, le=1)
    smallest_leaf: int = Field(30, ge=1)
    """In patients. It is at least 20 more than `privacy.min_cell`."""
    input_share: float = Field(0.7, gt=0, le=1)
    """Of the inputs that each tree may ask about."""
