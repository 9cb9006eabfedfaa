"""How many patients each cohort has, and how many of the trained-on ones had each outcome."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.privacy import cells
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study
from hepafed_shared.sums.plan import Plan
from hepafed_shared.sums.program import Program, together
from hepafed_shared.sums.query import Statistic, Sum
from hepafed_shared.sums.release import Release
from hepafed_shared.sums.rows import Cohort, Rows


class Count(Statistic):
    cohort: Cohort

    def size(self, study: Study) -> int:
        return 1

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        return np.array([rows.mask(self.cohort).sum()], float)

    def alone(self, rows: Rows) -> Floats | None:
        count = self.tally(rows)
        return None if cells.small(rows.study.privacy.min_cell, *count) else count


class OutcomeCounts(Statistic):
    """The trained-on patients, then for each head those with the outcome, then those without."""

    def size(self, study: Study) -> int:
        return 1 + 2 * len(study.predicted)

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(1 + len(study.predicted))

    def tally(self, rows: Rows) -> Floats:
        labels = rows.of("fit").labels[rows.study.predicted].to_numpy()
        return np.concatenate(
            [[len(labels)], (labels == 1).sum(0), (labels == 0).sum(0)], dtype=float
        )


@dataclass(frozen=True)
class BaseRates:
    """Of the trained-on rows. The counts are confidential; `shares` may be published."""

    patients: float
    known: Floats
    events: Floats
    shares: Floats
    noise: float = 0.0
    """The deviation of the noise in each count."""


@dataclass(frozen=True)
class CohortSizes:
    """Of training, internal and, where sites are held out, external."""

    sums: Mapping[Cohort, Sum]
    min_cell: int

    def count(self, cohort: Cohort) -> float:
        """Confidential, and under differential privacy noised."""
        return max(0.0, float(self.sums[cohort].values[0])) if cohort in self.sums else 0.0

    def shown(self, cohort: Cohort) -> int | None:
        count = round(self.count(cohort))
        withheld = cohort in self.sums and self.sums[cohort].withheld
        return None if withheld or cells.small(self.min_cell, count) else count


def sites_of(roles: Roles, cohort: Cohort) -> Sites:
    if cohort in ("modelled", "eligible"):
        return roles.everyone
    return roles.held_out if cohort == "external" else roles.training


_COUNTED: dict[Cohort, float] = {"training": 0.5, "internal": 0.5, "external": 3.0}


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield Release(
        "outcome counts",
        "how many of the trained-on patients had each outcome",
        OutcomeCounts,
        roles.training_sets,
        times=len(roles.training_sets),
        share=2,
    )
    for cohort, share in _COUNTED.items():
        yield Release(
            f"{cohort} count",
            f"the number of patients in the {cohort} cohort",
            Count,
            (sites_of(roles, cohort),),
            fixed={"cohort": cohort},
            share=share,
        )


def base_rates(plan: Plan, sites: Sites) -> Program[BaseRates]:
    total = yield from plan.ask("outcome counts", OutcomeCounts(), sites)
    study, min_cell = plan.study, plan.study.privacy.min_cell
    events, others = np.split(total.values[1:], 2)
    for name, *counts in zip(study.predicted, events, others, strict=True):
        if not total.noise and min(counts) == 0:
            which = "no patient who had it" if counts[0] == 0 else "no patient without it"
            raise HepafedError(
                f"The outcome {name} cannot be learnt: the training rows hold {which}. Check its "
                "values, or set its role to 'report'."
            )
    floor = max(total.noise, 1.0)
    events, others = np.maximum(events, floor), np.maximum(others, floor)
    known = events + others
    rounded = [cells.rounded_share(e, n, min_cell) for e, n in zip(events, known, strict=True)]
    # Every small count, of events or of the others, is raised to `min_cell`.
    edge = np.clip([cells.rounded_share(min_cell, n, min_cell) for n in known], 0.001, 0.5)
    patients = max(float(total.values[0]), 3 * total.noise, 1.0)
    return BaseRates(patients, known, events, np.clip(rounded, edge, 1 - edge), total.noise)


def cohort_sizes(plan: Plan) -> Program[CohortSizes]:
    sums = yield from together(
        {
            cohort: plan.ask(f"{cohort} count", Count(cohort=cohort))
            for cohort in _COUNTED
            if f"{cohort} count" in plan.releases
        }
    )
    return CohortSizes(sums, plan.study.privacy.min_cell)
