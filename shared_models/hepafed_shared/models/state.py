"""What a fitted model consists of: numbers only, which a bundle stores and a query carries."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from hepafed_shared.arrays import Array, Floats, Frozen, pack
from hepafed_shared.protocol.preprocessing import Preprocessing


class Encoding(Frozen):
    """All that is learnt from the training rows before any model is fitted."""

    preprocessing: Preprocessing
    context: dict[str, Array] = Field(default_factory=dict)
    """What the study's model kind built in `RiskFunction.prepare`."""

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(pack(self)).digest()


class Head(Frozen):
    """One outcome's Platt scaling, and the calibrated risk from which a patient is at high risk."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = Field(0.5, gt=0, lt=1)


class Fitted(Frozen):
    """What fitting leaves behind. The arrays' shapes and meaning are up to the model kind."""

    weights: Array
    heads: tuple[Head, ...]
    """One for each of `Study.predicted`."""
    arrays: dict[str, Array] = Field({}, exclude_if=lambda arrays: not arrays)
    """Whatever is no weight, such as knots, a tree's splits or a baseline hazard."""

    @cached_property
    def digest(self) -> bytes:
        """Of the state, so one cohort's log odds serve every calibration of it."""
        return hashlib.sha256(pack(self.with_heads(()))).digest()

    def with_heads(self, heads: Iterable[Head]) -> Self:
        return type(self)(weights=self.weights, arrays=self.arrays, heads=tuple(heads))

    def calibrated(self, logits: Floats) -> Floats:
        slopes = np.array([head.slope for head in self.heads])
        with np.errstate(all="ignore"):
            return np.asarray(logits * slopes + [head.intercept for head in self.heads])
