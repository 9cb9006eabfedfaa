"""The cell rule, for callers that hold `min_cell` and no `Gate`."""

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.disclosure.gate import Gate


def small(min_cell: int, *counts: float) -> bool:
    return Gate(min_cell).small(*counts)


def reason(min_cell: int) -> str:
    return Gate(min_cell).withheld.reason


def merge(counts: Floats, min_cell: int) -> Ints:
    return Gate(min_cell).merge(counts)


def gathered(counts: Floats, min_cell: int) -> Floats | None:
    return Gate(min_cell).gathered(counts)


def coarse_share(count: float, total: float, min_cell: int) -> float:
    return Gate(min_cell).coarse_share(count, total)


def rounded_share(count: float, total: float, grain: int) -> float:
    return Gate(1).coarse_share(count, total, grain)
