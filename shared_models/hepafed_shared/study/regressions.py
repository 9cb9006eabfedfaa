"""The study file's [regressions]."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, model_validator

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.columns import Level, Name

MOST_KNOTS = 7
Knots = (
    Annotated[StrictInt, Field(ge=3, le=MOST_KNOTS)]
    | Annotated[tuple[StrictFloat, ...], Field(min_length=3, max_length=MOST_KNOTS)]
)


class Regression(Frozen):
    outcome: Name
    """An outcome gives logistic regression, or Cox's where it has a time. A number gives linear."""
    covariates: tuple[Name, ...] = Field(min_length=1)
    label: str | None = None
    reference: dict[Name, Level] = Field(default_factory=dict)
    """The level that a category's others are compared with. The default is its first."""
    splines: dict[Name, Knots] = Field(default_factory=dict)
    """For a number's restricted cubic spline: how many knots, or where they are."""
    interactions: tuple[tuple[Name, Name], ...] = ()
    adjust_for_site: StrictBool = False
    """Each site has its own intercept, or in Cox regression its own baseline hazard."""
    missing: Literal["impute", "complete"] | None = None
    """The default is to impute, and under differential privacy to use complete rows."""
    imputations: StrictInt = Field(20, ge=5, le=100)
    follow_up: StrictFloat | None = Field(None, gt=0)
    """Cox regression censors later times here. The default is all of the follow-up."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for name in self.covariates:
            if self.covariates.count(name) > 1:
                raise ValueError(f"covariates: {name!r} is listed twice")
        if self.outcome in self.covariates:
            raise ValueError(f"covariates: {self.outcome!r} is the outcome")
        paired = [name for pair in self.interactions for name in pair]
        for key, names in (
            ("reference", self.reference),
            ("splines", self.splines),
            ("interactions", paired),
        ):
            for name in names:
                if name not in self.covariates:
                    raise ValueError(f"{key}: {name!r} must be among the covariates too")
        pairs = {frozenset(pair) for pair in self.interactions}
        if len(pairs) < len(self.interactions) or any(len(pair) < 2 for pair in pairs):
            raise ValueError("interactions: each is a different pair of two covariates")
        for name, knots in self.splines.items():
            if isinstance(knots, tuple) and any(a >= b for a, b in pairwise(knots)):
                raise ValueError(f"splines.{name}: the knots must ascend")
        return self
