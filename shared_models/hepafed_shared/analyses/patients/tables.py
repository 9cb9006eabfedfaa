"""What a baseline table holds, once the cell rule has had its say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hepafed_shared.analyses.patients.strata import Group
from hepafed_shared.disclosure.gate import Count, Label, Measure
from hepafed_shared.stats.contrasts import Contrast
from hepafed_shared.stats.estimate import Absent, Estimate


class Share(NamedTuple):
    patients: Count | Absent
    share: Measure | None


class Mean(NamedTuple):
    mean: Measure
    sd: Measure


class Quartiles(NamedTuple):
    lower: Measure
    median: Measure
    upper: Measure


Cell = Share | Mean | Quartiles | Estimate | Absent
Kind = Literal["heading", "mean", "quartiles", "level", "missing", "risk", "events", "censored"]


@dataclass(frozen=True)
class Row:
    kind: Kind
    cells: list[Cell]
    """One for each column. A heading has none."""
    contrasts: Mapping[int, Contrast] = field(default_factory=dict)
    """By the position of the column that is compared."""
    levels: tuple[Measure, ...] = ()
    """The positions of the category's levels that it counts."""


@dataclass(frozen=True)
class Column:
    title: Label
    """Its cohort, or the name of its arm."""
    patients: Count | Absent
    compared: bool = False
    """With the last column before it that is not."""
    group: Group = "all"


@dataclass(frozen=True)
class Baseline:
    columns: list[Column]
    rows: dict[str, list[Row]]
    """By characteristic or outcome."""
