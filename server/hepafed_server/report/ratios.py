"""Hazard and odds ratios, which analyses keep on the log scale, as text and as results."""

from hepafed_server.report.wording import Footnotes
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study


def with_ends(log_ratio: Estimate) -> tuple[float, ...]:
    """The ratio, then its interval."""
    return log_ratio.exp().value, *(log_ratio.exp().interval or ())


def ratio(log_ratio: Estimate) -> str:
    texts = (f"{x:.2f}" if 0.1 <= x < 100 else f"{x:.2g}" for x in with_ends(log_ratio))
    return "{} ({} to {})".format(*texts)


def ratio_cell(notes: Footnotes, found: Estimate | Absent, per: float = 1.0) -> str:
    return notes.cell(found) if isinstance(found, Absent) else ratio(found.scaled(per))


def duration(study: Study, time: float) -> str:
    return f"{time:,.10g} {study.data.time_unit or 'time units'}"


def significant(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")
