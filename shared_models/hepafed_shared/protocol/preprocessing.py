"""From a patient's values to a network's features. Training and prediction both run this."""

from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from hepafed_shared.arrays import Floats, Frozen
from hepafed_shared.study.columns import Category, Number
from hepafed_shared.study.schema import Study

WIDEST = 5.0
"""Standardized numbers are held within this many deviations of the mean."""


def to_model_scale(variable: Number, values: Floats) -> Floats:
    return np.log(values + _log_shift(variable)) if variable.log else values


def from_model_scale(variable: Number, values: Floats) -> Floats:
    return np.exp(values) - _log_shift(variable) if variable.log else values


def _log_shift(variable: Number) -> float:
    low, high = variable.range
    return 0.0 if low > 0 else high / 1000


class NumberSummary(Frozen):
    """A number's distribution in the training rows, on the model's scale (the log where set)."""

    missing: float
    median: float
    mean: float
    sd: float = Field(gt=0)


class CategorySummary(Frozen):
    """A category's distribution in the training rows, its shares rounded to obey the cell rule."""

    missing: float
    mode: int = Field(ge=0)
    shares: tuple[Annotated[float, Field(ge=0, le=1)], ...]


class Preprocessing(Frozen):
    """Imputes the median or mode, standardizes numbers and centres each level's indicator.

    A category of two levels takes one column, and a larger one takes a column for each level.
    """

    variables: dict[str, NumberSummary | CategorySummary] = Field(min_length=1)
    dropped: tuple[str, ...] = ()
    """Inputs that were missing too often to use."""

    @cached_property
    def owners(self) -> list[int]:
        """For each feature column, the position of its variable."""
        return [i for i, summary in enumerate(self.variables.values()) for _ in _fill(summary)]

    @property
    def width(self) -> int:
        return len(self.owners)

    @cached_property
    def imputed(self) -> list[float]:
        """The features of a patient with nothing recorded."""
        return [value for summary in self.variables.values() for value in _fill(summary)]

    def apply(self, study: Study, values: pd.DataFrame) -> Floats:
        table = values[list(self.variables)].to_numpy()
        blocks = []
        for column, (name, summary) in zip(table.T, self.variables.items(), strict=True):
            variable = study.inputs[name]
            if isinstance(summary, NumberSummary) and isinstance(variable, Number):
                blocks.append(_standardized(summary, to_model_scale(variable, column)))
            elif (
                isinstance(summary, CategorySummary)
                and isinstance(variable, Category)
                and len(summary.shares) == len(variable.levels)
            ):
                blocks.append(_indicators(summary, column))
            else:
                raise ValueError(f"the summary of {name} does not fit the study's declaration")
        return np.concatenate(blocks, axis=1)


def _standardized(summary: NumberSummary, column: Floats) -> Floats:
    filled = np.where(np.isnan(column), summary.median, column)
    with np.errstate(over="ignore"):
        return np.clip((filled[:, None] - summary.mean) / summary.sd, -WIDEST, WIDEST)


def _indicators(summary: CategorySummary, column: Floats) -> Floats:
    filled = np.where(np.isnan(column), summary.mode, column)
    centred = (filled[:, None] == np.arange(len(summary.shares))) - np.array(summary.shares)
    return np.asarray(centred[:, 1:] if len(summary.shares) == 2 else centred)


def _fill(summary: NumberSummary | CategorySummary) -> list[float]:
    nothing = np.array([np.nan])
    if isinstance(summary, NumberSummary):
        return list(map(float, _standardized(summary, nothing)[0]))
    return list(map(float, _indicators(summary, nothing)[0]))
