"""The keys under [model] that write an equation down, and what each term comes to.

MELD's 3.78 × ln(bilirubin in mg/dL, at least 1), for a variable that is kept in µmol/L, is

>>> term = Term(variable="bili", coefficient=3.78, floor=17.1, per=17.1, log="e")
>>> term.words("Bilirubin")
'ln(max(Bilirubin, 17.1) / 17.1)'
>>> term.of_numbers(np.array([5.0, 17.1 * np.e])).round(6)
array([0., 1.])
"""

import math
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, StrictBool, StrictFloat, model_validator

from hepafed_shared.arrays import Floats, Frozen
from hepafed_shared.study.columns import Category, Level, Levels, Name, Number, either, token
from hepafed_shared.study.declarations import suggestion

_BOUNDS = {
    "above": (">", np.greater),
    "at_least": ("≥", np.greater_equal),
    "below": ("<", np.less),
    "at_most": ("≤", np.less_equal),
}
_STEPS = ("floor", "ceiling", "add", "per", "log", "knot", "power", "centre")


def figure(value: float) -> str:
    return np.format_float_positional(value + 0.0, trim="-").replace("-", "−")


class Factor(Frozen):
    """A number after its steps, in the order below. Or 1 where a condition holds, and else 0."""

    variable: Name
    floor: StrictFloat | None = None
    ceiling: StrictFloat | None = None
    add: StrictFloat | None = None
    per: StrictFloat | None = Field(None, gt=0)
    log: Literal["e", 2, 10] | None = None
    knot: StrictFloat | None = None
    """What is left above it, or 0. With a power of 3, such terms make a cubic spline."""
    power: StrictFloat | None = Field(None, ge=-10, le=10)
    centre: StrictFloat | None = None

    above: StrictFloat | None = None
    at_least: StrictFloat | None = None
    below: StrictFloat | None = None
    at_most: StrictFloat | None = None
    levels: Levels | None = None
    missing: StrictBool = False

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        sorts = self._given(*_STEPS), self._given(*_BOUNDS), self.levels, self.missing
        if sum(map(bool, sorts)) > 1:
            raise ValueError(
                f"a term of {self.variable} is a transformed number, a band, some levels or "
                "missing = true, and not several of these. To multiply two, use times"
            )
        return self

    def check(self, variable: Number | Category) -> None:
        """Raises ValueError unless every value that the variable allows gives a finite term."""
        if self.missing:
            return
        if isinstance(variable, Category):
            known = list(map(str, variable.levels))
            if self.levels is None:
                raise ValueError(f"it is a category, so give the levels that count: {known}")
            for level in self.levels:
                if token(level) not in map(token, known):
                    raise ValueError(f"it has no level {level!r}. {suggestion(str(level), known)}")
            return
        if self.levels:
            raise ValueError("it is a number. Write a band with at_least, below, above or at_most")
        edges = [*self._given(*_BOUNDS).values(), -(self.add or 0)]
        edges += [(self.per or 1) - (self.add or 0)]  # Where its logarithm is zero.
        values = np.clip(np.r_[np.linspace(*variable.range, 10_001), edges], *variable.range)
        found = self.of_numbers(values)
        if not np.isfinite(found).all():
            raise ValueError(
                f"the term has no value at {values[~np.isfinite(found)][0]:g}, which its range "
                "allows. Give the publication's floor or add, or narrow the range"
            )
        if not np.ptp(found):
            raise ValueError("the term is the same over its whole range. Check its limits and unit")

    def of(self, variable: Number | Category, values: Floats, typical: float) -> Floats:
        if self.missing:
            return 1.0 * np.isnan(values)
        values = np.where(np.isnan(values), typical, values)
        if isinstance(variable, Number):
            return self.of_numbers(values)
        counted = np.isin(list(map(token, variable.levels)), list(map(token, self.levels or ())))
        return np.asarray(counted[values.astype(int)], float)

    def of_numbers(self, values: Floats) -> Floats:
        if bounds := self._given(*_BOUNDS):
            held = [_BOUNDS[key][1](values, bound) for key, bound in bounds.items()]
            return np.asarray(np.all(held, axis=0), float)
        values = (np.clip(values, self.floor, self.ceiling) + (self.add or 0)) / (self.per or 1)
        with np.errstate(all="ignore"):
            if self.log:
                values = np.log(values) / (1 if self.log == "e" else math.log(self.log))
            if self.knot is not None:
                values = np.maximum(values - self.knot, 0)
            return values ** (1 if self.power is None else self.power) - (self.centre or 0)

    def words(self, label: str) -> str:
        if self.missing or self.levels:
            return f"[{label} is {either(self.levels or ['missing'])}]"
        if bounds := self._given(*_BOUNDS):
            sides = (f"{_BOUNDS[key][0]} {figure(bound)}" for key, bound in bounds.items())
            return f"[{label} {' and '.join(sides)}]"
        text, bare = label, False
        for key, value in self._given(*_STEPS).items():
            whole, own = f"({text})" if bare else text, "" if key == "log" else figure(value)
            size = own.lstrip("−")
            text = {
                "floor": f"max({text}, {own})",
                "ceiling": f"min({text}, {own})",
                "add": f"{text} {'+' if own == size else '−'} {size}",
                "per": f"{whole} / {own}",
                "log": f"{'ln' if value == 'e' else f'log{value}'}({text})",
                "knot": f"max({text} {'−' if own == size else '+'} {size}, 0)",
                "power": f"{whole}^{own}",
                "centre": f"{text} {'−' if own == size else '+'} {size}",
            }[key]
            bare = key in ("add", "per", "centre")
        return f"({text})" if bare else text

    def _given(self, *keys: str) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


class Term(Factor):
    coefficient: StrictFloat
    times: tuple[Factor, ...] = Field((), max_length=4)
    """What it is multiplied by, for an interaction."""

    @property
    def factors(self) -> tuple[Factor, ...]:
        return (self, *self.times)


class Equation(Frozen):
    """Logistic with an `intercept`. With a `baseline_survival`, Cox's or Fine and Gray's."""

    intercept: StrictFloat | None = None
    baseline_survival: StrictFloat | None = Field(None, gt=0, lt=1)
    """At the outcome's horizon, of a patient whose terms add up to `centre`."""
    centre: StrictFloat = 0.0
    threshold: StrictFloat | None = Field(None, gt=0, lt=1)
    """The risk from which a patient is at high risk. The default is the typical patient's."""
    terms: tuple[Term, ...] = Field(min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.intercept is None) == (self.baseline_survival is None):
            raise ValueError(
                "give an intercept for a logistic model, or a baseline_survival for a Cox model"
            )
        return self

    def log_odds(self, total: Floats) -> Floats:
        """From the sum of a patient's terms."""
        if self.baseline_survival is None:
            return total - self.centre + (self.intercept or 0)
        hazard = -math.log(self.baseline_survival) * np.exp((total - self.centre).clip(-50, 50))
        hazard = hazard.clip(max=500)
        return np.asarray(hazard + np.log(-np.expm1(-hazard)))


class PublishedSettings(Frozen):
    source: str | None = None
    """The publication."""
    typical: dict[Name, Level] = Field({})
    """For each variable of the equations, the value that stands in for a missing one."""
    equations: dict[Name, Equation] = Field(min_length=1)
    """By outcome."""
