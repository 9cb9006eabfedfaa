"""Risks from cause-specific hazards that are constant within intervals of time."""

from collections.abc import Sequence

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.models.columns import weighted
from hepafed_shared.models.state import Hazard


def exposures(cuts: Floats, start: Floats | float, end: Floats | float) -> Floats:
    """The time from `start` to `end` that falls in each interval: a row for each patient."""
    first, last = np.r_[0, np.sort(cuts)], np.r_[np.sort(cuts), np.inf]
    start, end = (np.reshape(time, (-1, 1)) for time in (start, end))
    return np.asarray(np.maximum(np.minimum(last, end) - np.maximum(first, start), 0))


def factors(hazards: Sequence[Hazard], columns: Floats) -> list[Floats]:
    """For each cause, each patient's hazard over the baseline's."""
    for own in hazards:
        if own.coefficients.shape != columns.shape[1:] or own.log_rates.shape != (
            own.cuts.size + 1,
        ):
            raise ValueError("the hazards do not fit the columns")
    return [np.exp(weighted(columns, own.coefficients).clip(-30, 30)) for own in hazards]


def cumulative(hazard: Hazard, time: Floats) -> Floats:
    """The baseline's cumulative hazard."""
    return weighted(exposures(hazard.cuts, 0, time), np.exp(hazard.log_rates.clip(-60, 60)))


def incidence(
    hazards: Sequence[Hazard], factors: Sequence[Floats], start: Floats | float, horizon: float
) -> Floats:
    """The chance of the first cause by the horizon, for patients free of every cause at `start`."""
    cuts = np.unique(np.concatenate([own.cuts for own in hazards]))
    widths, ends = exposures(cuts, start, horizon), np.r_[cuts, np.inf]
    causes = [
        factor[:, None]
        * widths
        * np.exp(own.log_rates.clip(-60, 60))[np.searchsorted(np.sort(own.cuts), ends)]
        for own, factor in zip(hazards, factors, strict=True)
    ]
    total = np.sum(causes, axis=0)
    before = np.pad(total.cumsum(axis=1), ((0, 0), (1, 0)))[:, :-1]
    chances = np.exp(-before) * -np.expm1(-total) * causes[0] / np.maximum(total, 1e-300)
    return np.asarray(np.ascontiguousarray(chances).sum(axis=1))
