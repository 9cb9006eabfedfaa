"""From a patient's values to a model's features. Training and prediction both run this."""

import hashlib
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from hepafed_shared.arrays import Bools, Floats, Frozen, Ints
from hepafed_shared.study.columns import Category, Number
from hepafed_shared.study.schema import Study

WIDEST = 5.0

Form = Literal["linear", "scores", "knots"]
"""What a number becomes: itself, standardized; its normal score, which no skew or outlier
stretches; or a column for each knot, whose weights are then a curve's values at the knots."""


def to_model_scale(variable: Number, values: Floats) -> Floats:
    return np.log(values + log_shift(variable)) if variable.log else values


def from_model_scale(variable: Number, values: Floats) -> Floats:
    return np.exp(values) - log_shift(variable) if variable.log else values


def log_shift(variable: Number) -> float:
    low, high = variable.range
    return 0.0 if low > 0 else high / 1000


class NumberSummary(Frozen):
    """A number's distribution in the training rows, on the model's scale (the log where set)."""

    missing: float
    median: float
    mean: float
    sd: float = Field(gt=0)
    flagged: bool = False
    """Being missing has a column of its own, since it can say something about the patient."""
    widest: float | None = WIDEST
    """As a linear term, it is held within this many deviations of the mean."""
    commonest: float | None = None
    knots: tuple[float, ...] = Field((), max_length=20)
    """Some quantiles, ascending. Without any, the number is linear in every form."""
    scores: tuple[float, ...] = ()
    """Each knot's normal score."""
    sparse: tuple[int, ...] = ()
    """The knots from which to the next only a few patients lie. They count as at the nearer."""
    binary: bool = False
    """All but a few patients are at one of two knots, so as a linear term it has only those."""

    @model_validator(mode="after")
    def _knots_ascend(self) -> Self:
        """A search in unsorted knots would depend on the other patients' values. Between two
        that all but touch, a patient's place would overflow, and the error would tell of them."""
        if len(self.scores) != len(self.knots) or not np.all(np.diff(self.knots) > 1e-300):
            raise ValueError("the knots must ascend, and each have a score")
        if self.binary and len(self.knots) not in (1, 2):
            raise ValueError("a binary number has two knots at most")
        return self

    def columns(self, values: Floats, form: Form) -> Floats:
        filled = np.where(np.isnan(values), self.median, values)
        if self.knots and form == "knots":
            return np.maximum(1 - abs(self.place(filled)[:, None] - np.arange(len(self.knots))), 0)
        if self.knots and form == "scores":
            return np.interp(self.place(filled), np.arange(len(self.knots)), self.scores)[:, None]
        if self.binary:
            filled = np.array(self.knots)[self.place(filled).round().astype(int)]
        with np.errstate(over="ignore"):
            reach = self.widest or 1e6
            return np.clip((filled[:, None] - self.mean) / self.sd, -reach, reach)

    def place(self, values: Floats) -> Floats:
        """From 0 at the first knot, and 1 more at each. It stays level beyond the outer two."""
        place = np.interp(values, self.knots, np.arange(len(self.knots)))
        return np.where(np.isin(np.floor(place), self.sparse), place.round(), place)


class CategorySummary(Frozen):
    """A category's distribution in the training rows, its shares rounded to obey the cell rule."""

    missing: float
    mode: int = Field(ge=0)
    shares: tuple[Annotated[float, Field(ge=0, le=1)], ...]
    flagged: bool = False
    counted_as: tuple[Annotated[int, Field(ge=0)], ...] = ()
    """For each level, the level that it was merged into, or itself. Empty where none was."""

    @model_validator(mode="after")
    def _levels_exist(self) -> Self:
        size = len(self.shares)
        if max((self.mode, *self.counted_as)) >= size or len(self.counted_as) not in (0, size):
            raise ValueError("it names a level that it has no share for")
        return self

    def levels(self, values: Floats) -> Ints:
        """As the model sees them: merged, and with the mode for a missing one."""
        filled = np.where(np.isnan(values), self.mode, values).astype(int)
        return np.array(self.counted_as)[filled] if self.counted_as else filled

    def columns(self, values: Floats, form: Form) -> Floats:
        """A centred indicator for each level, or for the second of two."""
        centred = (self.levels(values)[:, None] == np.arange(len(self.shares))) - np.array(
            self.shares
        )
        return np.asarray(centred[:, 1:] if len(self.shares) == 2 else centred)


Summary = NumberSummary | CategorySummary


def block(summary: Summary, values: Floats, form: Form) -> Floats:
    """One variable's columns, from its values on the model's scale. A flag comes last."""
    columns = summary.columns(values, form)
    return np.column_stack([columns, np.isnan(values)]) if summary.flagged else columns


class Preprocessing(Frozen):
    """Imputes the median or the mode, and turns each input into columns."""

    variables: dict[str, Summary] = Field(min_length=1)
    dropped: tuple[str, ...] = ()
    """Inputs that too few patients have, or that too few differ in."""

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.model_dump_json().encode()).digest()

    def slices(self, form: Form) -> dict[str, slice]:
        """Where each variable's columns lie."""
        widths = [block(own, np.array([np.nan]), form).size for own in self.variables.values()]
        ends = np.cumsum(widths).tolist()
        return {
            n: slice(end - k, end) for n, k, end in zip(self.variables, widths, ends, strict=True)
        }

    @cached_property
    def owners(self) -> list[int]:
        """For each of a network's columns, the position of its variable."""
        slices = self.slices("scores").values()
        return [index for index, own in enumerate(slices) for _ in range(own.start, own.stop)]

    @property
    def width(self) -> int:
        return len(self.owners)

    @cached_property
    def numbers(self) -> Bools:
        """Which of a network's columns hold a number, and not a level or a number's flag."""
        kinds = np.array([isinstance(own, NumberSummary) for own in self.variables.values()])
        return np.asarray(kinds[self.owners] & (np.diff(self.owners, prepend=-1) > 0))

    def imputed(self, form: Form = "scores") -> Floats:
        """The columns of a patient who is recorded as having each median and each mode."""
        parts = (
            block(
                own,
                np.array([own.median if isinstance(own, NumberSummary) else own.mode], float),
                form,
            )
            for own in self.variables.values()
        )
        return np.concatenate([part[0] for part in parts])

    @cached_property
    def usual(self) -> Floats:
        return self.imputed()

    def apply(self, study: Study, values: pd.DataFrame, form: Form = "scores") -> Floats:
        table = values[list(self.variables)].to_numpy(float)
        blocks = []
        for column, (name, summary) in zip(table.T, self.variables.items(), strict=True):
            variable = study.inputs[name]
            if isinstance(summary, NumberSummary) and isinstance(variable, Number):
                column = to_model_scale(variable, column)
            elif not (
                isinstance(summary, CategorySummary)
                and isinstance(variable, Category)
                and len(summary.shares) == len(variable.levels)
            ):
                raise ValueError(f"the summary of {name} does not fit the study's declaration")
            blocks.append(block(summary, column, form))
        return np.concatenate(blocks, axis=1)
