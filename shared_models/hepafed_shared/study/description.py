"""The study file's [description] section, for a study that fits no model."""

from itertools import pairwise
from typing import Self

from pydantic import Field, StrictFloat, model_validator

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.columns import Name

MOST_GROUPS = 12


class Description(Frozen):
    group_by: Name | None = None
    """A variable, a clinical score or an outcome without a time."""
    cuts: tuple[StrictFloat, ...] = Field((), max_length=MOST_GROUPS - 1)
    """Where a number's groups begin."""
    expected_auc: StrictFloat | None = Field(None, ge=0.55, le=0.95)
    """Of a model on these variables, for its sample size."""

    @model_validator(mode="after")
    def _cuts_ascend(self) -> Self:
        if any(low >= high for low, high in pairwise(self.cuts)):
            raise ValueError("cuts: each must be above the one before it")
        return self
