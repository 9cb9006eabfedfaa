"""Synthetic cohorts with a known truth. Each writes DIR/study.toml and DIR/sites/."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

Writer = Callable[[Path, int, float], None]
"""Takes the folder, the seed and the scale."""


def _lazy(name: str) -> Writer:
    return lambda out, seed, scale: resolve_name(f"{__name__}.{name}")(out, seed, scale)


COHORTS: dict[str, Writer] = {
    "avb": _lazy("avb.cohort:write"),
    "decompensation": _lazy("decompensation.writing:write"),
}
