"""What a fitted model consists of: numbers only, which a bundle stores and a query carries."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from hepafed_shared.arrays import Array, Floats, Frozen, Recurring, pack
from hepafed_shared.protocol.preprocessing import Form, Preprocessing


class Hazard(Frozen):
    """One cause's hazard: a constant rate in each interval of time, times the patient's factor."""

    cuts: Array
    """Where each interval but the last ends."""
    log_rates: Array
    coefficients: Array
    """Of the log of the factor, on the preprocessed columns."""


class Labelling(Frozen):
    """What one head of a model is trained on."""

    outcome: str | None
    """The head's own, or one that only a few patients differ in. None where too few had it."""
    form: Form = "knots"
    hazards: tuple[Hazard, ...] = Field((), max_length=2)
    """Of the event and of any competing one. They give censored patients their labels."""


class Encoding(Recurring):
    """All that is learnt from the training rows before any model is fitted."""

    preprocessing: Preprocessing
    labellings: dict[str, Labelling] = Field(default_factory=dict)
    """By head. One that is left out is trained on its labels as they stand."""
    context: dict[str, Array] = Field(default_factory=dict)
    """What the study's model kind built before its own fit: its graphs, or its start."""
    aside: float = Field(0.0, ge=0, lt=1, exclude_if=lambda share: not share)
    """The share of the training cohort that nothing is fitted to: see `aside`."""

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(pack(self)).digest()

    def with_context(self, arrays: Mapping[str, Floats]) -> Self:
        return type(self)(
            preprocessing=self.preprocessing,
            labellings=self.labellings,
            context={**self.context, **arrays},
            aside=self.aside,
        )


class Head(Frozen):
    """One outcome's Platt scaling, and the calibrated risk from which a patient is at high risk."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = Field(0.5, gt=0, lt=1)


class Fitted(Recurring):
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
