"""The flow of patients from screening to the cohorts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.cohorts import CohortSizes
from hepafed_shared.analyses.patients.census import COHORTS
from hepafed_shared.analyses.patients.disclosure import Lines
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure import cells
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.clinical.eligibility import first_failed, in_words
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


@dataclass(frozen=True)
class Flow:
    """What may be published. None is withheld."""

    screened: int | None
    excluded: int | None
    excluded_by: dict[str, int]
    eligible: int | None
    not_modelled: int | None
    noise: float = 0.0
    """The standard deviation of the noise in `excluded` and in `not_modelled`."""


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
    study, min_cell = plan.study, plan.study.privacy.min_cell
    counts: Floats = np.zeros(1)
    noise = 0.0
    if "exclusions" in plan.releases:
        total = yield from plan.ask("exclusions", LeftOut())
        counts, noise = total.values, total.noise

    def shown(count: float, possible: object) -> int | None:
        if not possible:
            return 0
        return None if cells.small(min_cell, round(count)) or count < 2 * noise else round(count)

    def added(*parts: int | None) -> int | None:
        return None if None in parts else sum(filter(None, parts))

    not_modelled = shown(counts[0], study.training.include)
    excluded = shown(counts[1:].sum(), study.eligibility)
    eligible = added(not_modelled, *map(sizes.shown, COHORTS))
    reasons = {}
    if excluded is not None and study.eligibility and not study.private:
        words = [in_words(study, name) for name in study.eligibility]
        lines = Lines(tuple((i,) for i in range(len(words)))).merged(counts[None, 1:], min_cell)
        for line, count in zip(lines.levels, lines.sums(counts[1:]), strict=True):
            reasons["; or ".join(words[i] for i in line)] = round(count)
    return Flow(added(eligible, excluded), excluded, reasons, eligible, not_modelled, noise)
