"""How a study declares its columns: variables, outcomes and selections of patients."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator

from hepafed_shared.arrays import Frozen

Level = StrictBool | StrictInt | StrictFloat | str
Levels = Annotated[tuple[Level, ...], Field(min_length=1)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
DetectionLimits = Literal["limit", "half", "missing"]

_DECIMAL = re.compile(r"[+-]?\d{1,28}(\.\d{0,28})?")


@lru_cache(maxsize=4096, typed=True)
def token(level: Level) -> str:
    """What two spellings of one level share: "Male " is "male", and "1.0" is 1."""
    text = " ".join(unicodedata.normalize("NFKC", str(level)).casefold().split())
    return f"{Decimal(text).normalize():f}" if _DECIMAL.fullmatch(text) else text


def either(levels: Iterable[Level]) -> str:
    """For a sentence: "HBV or HCV"."""
    return " or ".join(map(str, levels))


def require_distinct(*lists: tuple[Level, ...]) -> None:
    counts = Counter(token(level) for levels in lists for level in levels)
    if repeated := [level for level, count in counts.items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice; each value can have one meaning")


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] < ends[1]:
        raise ValueError("the lower end must come first, and be below the upper end")
    return ends


Range = Annotated[tuple[StrictFloat, StrictFloat], AfterValidator(_ascending)]


class _Variable(Frozen):
    label: str | None = None
    missing: tuple[Level, ...] = ()
    input: bool = True
    """False keeps the variable from the model; tables, rules and scores can still use it."""


class Number(_Variable):
    type: Literal["number"] = "number"
    range: Range
    unit: str | None = None
    log: bool = False
    """The model sees the logarithm. Tables and the treatment comparison do not."""
    detection_limits: DetectionLimits | None = Field(None, exclude_if=lambda rule: not rule)
    """What "<0.5" is read as: 0.5, 0.25 or missing. ">500" is 500 under the first two."""

    @model_validator(mode="after")
    def _log_is_defined(self) -> Self:
        if self.log and self.range[0] < 0:
            raise ValueError("log = true needs a range that starts at zero or above")
        return self


class Category(_Variable):
    type: Literal["category"] = "category"
    levels: tuple[Level, ...] = Field(min_length=2, max_length=100)
    labels: dict[str, Name] = Field(default_factory=dict, exclude_if=lambda labels: not labels)
    """How a report calls some of the levels."""

    def named(self, position: int) -> str:
        level = self.levels[position]
        labels = {token(own): label for own, label in self.labels.items()}
        return labels.get(token(level), str(level))

    @model_validator(mode="after")
    def _levels_differ(self) -> Self:
        require_distinct(self.levels, self.missing)
        if unknown := [own for own in self.labels if token(own) not in map(token, self.levels)]:
            raise ValueError(f"labels: {unknown[0]!r} is not one of the levels")
        if len({token(self.named(i)) for i in range(len(self.levels))}) < len(self.levels):
            raise ValueError("labels: two levels would be called the same")
        return self


Variable = Annotated[Number | Category, Field(discriminator="type")]


class Outcome(Frozen):
    """What every outcome has, wherever it is read from."""

    label: str | None = None
    horizon: StrictFloat | None = Field(None, gt=0)
    role: Literal["target", "auxiliary", "report"] = "target"
    """An auxiliary outcome is predicted to help the targets. "report" is counted, not predicted."""

    @property
    def timed(self) -> bool:
        """Whether each patient has a follow-up time for it, and so can be censored."""
        return True

    @property
    def competes(self) -> bool:
        """Whether another event can end that follow-up. Its risk is then a cumulative incidence."""
        return False


class ColumnOutcome(Outcome):
    """An outcome in a column of the patients' table."""

    column: Name
    positive: Levels
    negative: Levels
    competing: tuple[Level, ...] = Field((), exclude_if=lambda levels: not levels)
    """Events after which this one cannot happen. Without a time, they count as `negative`."""
    missing: tuple[Level, ...] = ()
    time: Name | tuple[Name, ...] | None = None
    """The column of follow-up times. Of several, the first that is filled counts."""

    @property
    def time_columns(self) -> tuple[str, ...]:
        return (self.time,) if isinstance(self.time, str) else self.time or ()

    @property
    def timed(self) -> bool:
        return bool(self.time)

    @property
    def competes(self) -> bool:
        return self.timed and bool(self.competing)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        require_distinct(self.positive, self.negative, self.competing, self.missing)
        if self.horizon is not None and not self.time:
            raise ValueError("a horizon needs a time column")
        return self


class Selection(Frozen):
    """The patients whose `column` holds one of `values`.

    `others` lists the rest of the column's values, so that a misspelt one is an error. It may be
    left out when the column is a declared category or the comparison's treatment.
    """

    column: Name
    values: Levels
    others: tuple[Level, ...] = ()

    @model_validator(mode="after")
    def _values_differ(self) -> Self:
        require_distinct(self.values, self.others)
        return self
