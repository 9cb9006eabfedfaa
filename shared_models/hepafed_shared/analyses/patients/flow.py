"""The flow of patients from screening to the cohorts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.cohorts import CohortSizes
from hepafed_shared.analyses.patients.lines import Lines
from hepafed_shared.analyses.patients.private import NOISY
from hepafed_shared.analyses.patients.sizes import COHORTS
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count, Gate
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic, Sum
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.clinical.eligibility import first_failed
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


class LeftOut(Statistic):
    """Eligible patients whom `training.include` leaves out, then those whom each criterion is the
    first to exclude. Under differential privacy the criteria share one cell."""

    def size(self, study: Study) -> int:
        return 1 + (min(1, len(study.eligibility)) if study.private else len(study.eligibility))

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        size = self.size(rows.study)
        failed = first_failed(rows.study, rows.screened.values)[~rows.mask("modelled")]
        return np.bincount(np.minimum(failed + 1, size - 1), minlength=size).astype(float)

    def alone(self, rows: Rows) -> Floats | None:
        counts = self.tally(rows)
        return None if Gate.of(rows.study).small(*counts) else counts


@dataclass(frozen=True)
class Flow:
    screened: Count | Absent
    excluded: Count | Absent
    excluded_by: dict[tuple[str, ...], Count]
    """By the first criterion failed. Criteria that exclude few patients are counted together."""
    eligible: Count | Absent
    not_modelled: Count | Absent
    modelled: Count | Absent
    cohorts: dict[Cohort, Count | Absent]


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield Release(
        "exclusions",
        "how many patients were not eligible, and how many were left out of the modelling",
        LeftOut,
        (roles.everyone,),
        times=int(bool(study.eligibility or study.training.include)),
        share=0.5,
    )


def trace(plan: Plan, sizes: CohortSizes) -> Program[Flow]:
    study, gate, total = plan.study, sizes.gate, Sum(np.zeros(1), ())
    if "exclusions" in plan.releases:
        total = yield from plan.ask("exclusions", LeftOut())
    counts = total.values
    withheld = NOISY if study.private else gate.withheld

    def shown(count: float, possible: object) -> Count | Absent:
        if not possible:
            return 0
        hidden = total.withheld or gate.small(round(count)) or count < 2 * total.noise
        return withheld if hidden else round(count)

    def added(*parts: Count | Absent) -> Count | Absent:
        known = [part for part in parts if isinstance(part, int)]
        return sum(known) if len(known) == len(parts) else withheld

    cohorts = {c: withheld if (n := sizes.shown(c)) is None else n for c in COHORTS}
    not_modelled = shown(counts[0], study.training.include)
    excluded, modelled = shown(counts[1:].sum(), study.eligibility), added(*cohorts.values())
    eligible, names, reasons = added(not_modelled, modelled), list(study.eligibility), {}
    if excluded != withheld and names and not study.private:
        lines = Lines.each(len(names)).merged(counts[None, 1:], gate)
        for line, count in zip(lines.levels, lines.sums(counts[1:]), strict=True):
            reasons[tuple(names[i] for i in line)] = round(count)
    screened = added(eligible, excluded)
    return Flow(screened, excluded, reasons, eligible, not_modelled, modelled, cohorts)
