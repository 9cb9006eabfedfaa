"""How many patients each cohort has."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.query import Statistic, Sum
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, Rows, sites_of
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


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
        return None if Gate.of(rows.study).small(*count) else count


@dataclass(frozen=True)
class CohortSizes:
    """Of training, internal and, where sites are held out, external."""

    sums: Mapping[Cohort, Sum]
    gate: Gate

    def count(self, cohort: Cohort) -> float:
        """Confidential, and under differential privacy noised."""
        return max(0.0, float(self.sums[cohort].values[0])) if cohort in self.sums else 0.0

    def shown(self, cohort: Cohort) -> int | None:
        count = round(self.count(cohort))
        total = self.sums.get(cohort)
        withheld = total and (total.withheld or count < 2 * total.noise)
        return None if withheld or self.gate.small(count) else count


_COUNTED: dict[Cohort, float] = {"training": 0.5, "internal": 0.5, "external": 3.0}


def in_words(study: Study, cohort: Cohort) -> str:
    """Without a model, the training cohort is everyone who is eligible."""
    return f"in the {cohort} cohort" if study.modelled else "in the eligible cohort"


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    for cohort, share in _COUNTED.items():
        yield Release(
            f"{cohort} count",
            f"the number of patients {in_words(study, cohort)}",
            Count,
            (sites_of(roles, cohort),),
            times=int(cohort != "internal" or study.validation.internal_share > 0),
            fixed={"cohort": cohort},
            share=share if study.modelled else 2,
        )


def cohort_sizes(plan: Plan) -> Program[CohortSizes]:
    sums = yield from together(
        {
            cohort: plan.ask(f"{cohort} count", Count(cohort=cohort))
            for cohort in _COUNTED
            if f"{cohort} count" in plan.releases
        }
    )
    return CohortSizes(sums, Gate.of(plan.study))
