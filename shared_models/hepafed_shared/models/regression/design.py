"""What each column of a regression stands for, and so which prior it gets."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag, helmert

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.protocol.preprocessing import Form, NumberSummary, Preprocessing, Summary

LEVEL_SCALE = 1.5
"""A level's effect is expected to be this many times that of a number's standard deviation."""
BEND_SCALE = 0.6
"""Under privacy a curve has one bend, at the median, which is expected to be this much smaller."""

_DESIGNS: dict[tuple[bytes, Form], "Design"] = {}


@dataclass(frozen=True)
class Design:
    usual: Floats
    """Each column's commonest value."""
    free: Bools
    """False for a variable's reference: its commonest level or knot, whose coefficient is zero."""
    indicators: Bools
    effects: Floats
    """A row for each effect that has a prior, from the coefficients: a contrast of levels, a slope,
    or the change of a curve's slope at a knot. A curve's slopes are in normal scores."""
    scales: Floats
    """How large each effect is expected to be, beside a slope."""
    owners: Ints
    """Each effect's variable."""
    bends: Bools
    """Which effects are changes of slope."""
    directions: Floats
    """A column for each of the few directions that a private fit moves the coefficients in."""

    @classmethod
    def of(cls, preprocessing: Preprocessing, form: Form) -> "Design":
        if (key := (preprocessing.digest, form)) not in _DESIGNS:
            if len(_DESIGNS) > 256:
                _DESIGNS.clear()
            _DESIGNS[key] = cls._joined([_part(s, form) for s in preprocessing.variables.values()])
        return _DESIGNS[key]

    @classmethod
    def _joined(cls, variables: list[list["Design"]]) -> Self:
        parts = [part for own in variables for part in own]
        return cls(
            np.concatenate([part.usual for part in parts]),
            np.concatenate([part.free for part in parts]),
            np.concatenate([part.indicators for part in parts]),
            block_diag(*(part.effects for part in parts)),
            np.concatenate([part.scales for part in parts]),
            np.concatenate([i + part.owners for i, own in enumerate(variables) for part in own]),
            np.concatenate([part.bends for part in parts]),
            block_diag(*(part.directions for part in parts)),
        )


def _part(summary: Summary, form: Form) -> list[Design]:
    if not isinstance(summary, NumberSummary):
        usual = summary.columns(np.array([float(summary.mode)]), form)[0]
        levels = np.arange(len(summary.shares))
        own = levels[summary.levels(levels * 1.0) == levels]
        free = np.isin(levels, own) & (levels != summary.mode)
        if len(usual) == 1:
            found = _straight(usual, np.array([len(own) == 2]), LEVEL_SCALE, True)
        else:
            # As if every level had a column and a prior, so the reference is nothing special.
            contrasts = helmert(len(own)) @ np.eye(len(levels))[own]
            found = replace(_straight(usual, free, LEVEL_SCALE, True), effects=contrasts)
    else:
        usual = summary.columns(np.array([summary.commonest or 0.0]), form)[0]
        if len(usual) == 1:
            found = _straight(usual, np.array([len(summary.knots) != 1]), 1.0, summary.binary)
        else:
            found = _curve(summary)
    flag = _straight(np.zeros(1), np.ones(1, bool), LEVEL_SCALE, True)
    return [found, flag] if summary.flagged else [found]


def _straight(usual: Floats, free: Bools, scale: float, indicators: bool) -> Design:
    unit, none = np.eye(len(usual)), np.zeros(free.sum(), int)
    marks = np.full(len(usual), indicators)
    return Design(usual, free, marks, unit[free], none + scale, none, none > 0, unit * scale)


def _curve(summary: NumberSummary) -> Design:
    scores, size = np.array(summary.scores), len(summary.knots)
    slopes = np.diff(np.eye(size), axis=0) / np.maximum(np.diff(scores), 0.05)[:, None]
    overall = np.average(slopes, axis=0, weights=np.maximum(np.diff(scores), 0.05))
    reference = summary.columns(np.array([summary.median]), "knots")[0].argmax()
    directions = np.column_stack([scores, BEND_SCALE * abs(scores)][: 1 + (size > 2)])
    return Design(
        np.zeros(size),
        np.arange(size) != reference,
        np.full(size, summary.binary),
        np.vstack([overall, np.diff(slopes, axis=0)]),
        np.ones(size - 1),
        np.zeros(size - 1, int),
        np.arange(size - 1) > 0,
        directions,
    )
