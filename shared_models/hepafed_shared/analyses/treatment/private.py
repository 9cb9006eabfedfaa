"""The comparison under differential privacy: one crude ratio of event rates for each outcome.

A site adds up each arm's events and its time at risk, as a share of the longest. With a constant
hazard the ratio of the rates is the hazard ratio. Its error counts both chance and the noise.
"""

import math
from collections.abc import Iterator

import numpy as np

from hepafed_shared.analyses.treatment.population import (
    follow_up,
    horizon_of,
)
from hepafed_shared.analyses.treatment.program import timed_outcomes
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

LEFT_OUT = Absent.because("left out, as the privacy budget cannot support it")
_TIME_WEIGHT = 0.4
"""Time at risk is the larger sum, so it needs less of the sensitivity than the events do."""


class EventRates(Statistic):
    """The reference's and the treated patients' events, then their time at risk."""

    outcome: str

    def size(self, study: Study) -> int:
        return 4

    def sensitivity(self, study: Study) -> float:
        return math.hypot(1, _TIME_WEIGHT)

    def tally(self, rows: Rows) -> Floats:
        (time, event), end = follow_up(rows, self.outcome), horizon_of(rows.study, self.outcome)
        arms = rows.of("eligible").treated == np.arange(2)[:, None]
        each = np.array([event & (time <= end), _TIME_WEIGHT * np.clip(time / end, 0, 1)])
        return np.ravel(each @ arms.T)


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield Release(
        "event rates",
        "the number of events and the total time at risk, by treatment",
        EventRates,
        (roles.everyone,),
        times=len(timed_outcomes(study)),
        share=4.5,
    )


def rate_ratio(plan: Plan, outcome: str) -> Program[Estimate | Absent]:
    total = yield from plan.ask("event rates", EventRates(outcome=outcome))
    events, time = total.values.reshape(2, 2)
    if total.values.min() < 3 * total.noise or events.min() < plan.study.privacy.min_cell:
        return Absent.because("too few events for the privacy noise")
    variance = (1 / events).sum() + ((total.noise / total.values) ** 2).sum()
    return Estimate.tested(float(np.diff(np.log(events / time))[0]), variance)
