"""The graph model's keys under [model]."""

from typing import Annotated

from pydantic import Field

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.columns import Name

MOST_NODES = 32
Width = Annotated[int, Field(ge=4, le=512)]


class GraphSettings(Frozen):
    nodes: tuple[Name, ...] | None = None
    """Conditions, or categories whose second level means present. By default, every condition."""
    groups: tuple[Name, ...] | None = None
    """The inputs that patients are grouped by. By default sex, age and prior_liver, if declared."""
    cuts: dict[Name, tuple[float, ...]] = Field(default={"age": (40.0, 60.0)})
    """For a number among `groups`, the upper end of each band but the last."""
    smallest_group: int = Field(100, ge=1)
    """A group with fewer training patients uses the overall graph."""
    influence_ridge: float = Field(1.0, ge=1e-9)

    dimensions: int = Field(32, ge=2, le=128)
    walks: int = Field(100, ge=1, le=1000)
    walk_length: int = Field(50, ge=2, le=200)
    window: int = Field(3, ge=1, le=20)
    fingerprint: int = Field(8, ge=1, le=128)

    widths: tuple[Width, ...] = Field((256, 128, 64), min_length=1, max_length=6)
    attention_heads: int = Field(2, ge=1, le=16)
    dropout: float = Field(0.3, ge=0, lt=1)
    linear_path: bool = False
    positive_weights: dict[Name, Annotated[float, Field(ge=0.01, le=100)]] = Field(default={})
    """How many times an event of a rare outcome counts in the loss."""

    graph: bool = True
    """False leaves the graphs out, and with them the next two."""
    durations: bool = True
    """Whether a condition's vector is scaled by how long the patient has had it."""
    influence_weight: float = Field(0.5, ge=0, le=10)
    """λ of the influence-weighted loss."""
