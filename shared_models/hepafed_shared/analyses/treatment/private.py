"""The comparison under differential privacy: one crude ratio for each outcome.

A site adds up each arm's events and its time at risk, as a share of the longest. With a constant
hazard the ratio of the rates is the hazard ratio. For an outcome without a time, the patients who
did not have it take the time's place, which gives the odds ratio. The errors count both chance and
the noise.
"""

import math
from collections.abc import Iterator

import numpy as np

from hepafed_shared.analyses.treatment.population import comparison_of, horizon_of
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.outcomes import EVENT, FollowUp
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
        return math.hypot(1, _TIME_WEIGHT * study.outcomes[self.outcome].timed)

    def tally(self, rows: Rows) -> Floats:
        patients, end = rows.of("eligible"), horizon_of(rows.study, self.outcome)
        each = patients.labels[self.outcome].to_numpy() == np.array([[1.0], [0.0]])
        if rows.study.outcomes[self.outcome].timed:
            seen = FollowUp.of(patients, self.outcome).until(end)
            time = np.nan_to_num(seen.time / end).clip(0, 1)
            each = np.array([seen.status == EVENT, _TIME_WEIGHT * time])
        return np.ravel(1.0 * each @ (patients.treated[:, None] == np.arange(2)))


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    purpose = "the number of events and the total time at risk, by treatment"
    times = len(comparison_of(study).outcomes)
    yield Release("event rates", purpose, EventRates, (roles.everyone,), times, share=4.5)


def crude_ratio(plan: Plan, outcome: str) -> Program[Estimate | Absent]:
    total = yield from plan.ask("event rates", EventRates(outcome=outcome))
    events, exposure = total.values.reshape(2, 2)
    counts = events if plan.study.outcomes[outcome].timed else total.values
    if total.values.min() < 3 * total.noise or counts.min() < plan.study.privacy.min_cell:
        return Absent.because("too few events for the privacy noise")
    variance = (1 / counts).sum() + ((total.noise / total.values) ** 2).sum()
    return Estimate.tested(float(np.diff(np.log(events / exposure))[0]), variance)
