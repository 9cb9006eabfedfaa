"""A regression written out in the variables' own units, against a reference patient.

The reference patient has each number's median and each category's commonest level. That is also
what a missing value is replaced by, so a missing value adds only its own term, if it has one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Label, Measure, Measures
from hepafed_shared.protocol.preprocessing import Form, NumberSummary, Preprocessing, Summary, block
from hepafed_shared.stats.estimate import Estimate

Role = Literal["slope", "knot", "level", "missing"]


@dataclass(frozen=True)
class Term:
    variable: Label
    role: Role
    at: Measure
    """On the model's scale: the value that a slope counts from, a knot, or a level's position."""
    effect: Estimate
    """On the log odds or the log hazard. It has no interval where it is zero by definition."""
    limits: tuple[Measure, Measure] | None = None
    """A slope's variable is held within these."""
    stepped: bool = False
    """A value between this knot and the next, or between the limits, counts as the nearer one."""


@dataclass(frozen=True)
class Equation:
    outcome: Label
    terms: list[Term]
    intercept: Estimate | None = None
    """The reference patient's log odds. A hazard has a baseline instead."""
    baseline: Measures | None = None
    """Times up to the horizon, and the reference patient's cumulative hazard at each."""
    competing: bool = False
    """It is the hazard of the events that compete with the outcome."""


def estimate(contrast: Floats, coefficients: Floats, covariance: Floats | None) -> Estimate:
    variance = 0.0 if covariance is None else float(contrast @ covariance @ contrast)
    value = float(contrast @ coefficients)
    return Estimate.tested(value, variance) if variance > 1e-12 else Estimate(value)


def terms(
    preprocessing: Preprocessing, form: Form, coefficients: Floats, covariance: Floats | None
) -> list[Term]:
    found = []
    for name, own in preprocessing.slices(form).items():
        part = None if covariance is None else covariance[own, own]
        for role, at, contrast, limits, stepped in _contrasts(preprocessing.variables[name], form):
            # For one unit of a large number, a variance could pass for rounding error.
            unit = float(contrast[0]) if role == "slope" else 1.0
            effect = estimate(contrast / unit, coefficients[own], part).scaled(unit)
            found.append(Term(name, role, at, effect, limits, stepped))
    return found


def _contrasts(
    summary: Summary, form: Form
) -> Iterator[tuple[Role, float, Floats, tuple[float, float] | None, bool]]:
    def against_reference(value: float) -> Floats:
        return np.asarray(np.diff(block(summary, np.array([reference, value]), form), axis=0)[0])

    if not isinstance(summary, NumberSummary):
        reference: float = summary.mode
        for level in range(len(summary.shares)):
            yield "level", level, against_reference(level), None, False
    elif form == "knots" and summary.knots:
        reference = summary.median
        for index, knot in enumerate(summary.knots):
            yield "knot", knot, against_reference(knot), None, index in summary.sparse
    else:
        reference, reach = summary.median, (summary.widest or 0) * summary.sd
        limits = (summary.mean - reach, summary.mean + reach) if reach else None
        if summary.binary:
            limits = summary.knots[0], summary.knots[-1]
            reference = float(
                summary.columns(np.array([reference]), form)[0, 0] * summary.sd + summary.mean
            )
        yield (
            "slope",
            reference,
            np.eye(1 + summary.flagged)[0] / summary.sd,
            limits,
            summary.binary,
        )
    if summary.flagged:
        yield "missing", 0, against_reference(np.nan), None, False
