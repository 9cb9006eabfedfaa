"""A log hazard ratio with its standard error, or the reason why there is none."""

import math
from dataclasses import dataclass

from scipy.special import ndtr

from hepafed_shared.disclosure import cells
from hepafed_shared.stats.estimate import Z95


@dataclass(frozen=True)
class LogRatio:
    log_ratio: float
    error: float

    @property
    def ratio(self) -> float:
        return math.exp(min(self.log_ratio, 700))

    @property
    def interval(self) -> tuple[float, float]:
        low, high = (math.exp(min(self.log_ratio + z * self.error, 700)) for z in (-Z95, Z95))
        return low, high

    @property
    def p(self) -> float:
        return 2 * float(ndtr(-abs(self.log_ratio) / self.error))

    def scaled(self, by: float) -> "LogRatio":
        return LogRatio(self.log_ratio * by, self.error * by)

    def __str__(self) -> str:
        ratio, low, high = (
            f"{x:.2f}" if 0.1 <= x < 100 else f"{x:.2g}" for x in (self.ratio, *self.interval)
        )
        return f"{ratio} ({low} to {high})"


Result = LogRatio | str
"""Text begins with "not estimable:" or "withheld:"."""

NO_EVENTS = "not estimable: there are no events"
ONE_ARM = "not estimable: all patients had the same treatment"
CONSTANT = "not estimable: it is constant"
COLLINEAR = "not estimable: it follows from the other covariates"
SEPARATION = "not estimable: separation, so the estimate is infinite"
UNSETTLED = "not estimable: the fit did not converge"


def obstacle(
    min_cell: int, patients: tuple[float, float], events: tuple[float, float]
) -> str | None:
    """Why two arms cannot be compared. A standard error would give back a few events."""
    if cells.small(min_cell, *patients, *events):
        return cells.reason(min_cell)
    if not any(patients):
        return "not estimable: there are no such patients"
    if not all(patients):
        return ONE_ARM
    if not all(events):
        return "not estimable: separation, as one arm has no events" if any(events) else NO_EVENTS
    return None
