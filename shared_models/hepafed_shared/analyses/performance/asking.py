"""Which model is evaluated, in which cohort, at which sites."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hepafed_shared.analyses.performance.follow_up import Censoring
from hepafed_shared.analyses.performance.views import Evaluation, View, threshold_of, views_of
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.study.proposal import Sites
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES


@dataclass(frozen=True)
class Asking:
    plan: Plan
    name: str
    """What the names of its releases begin with."""
    model: RiskModel
    cohort: Cohort
    sites: Sites
    censoring: dict[str, Censoring] = field(default_factory=dict)

    @property
    def study(self) -> Study:
        return self.plan.study

    @property
    def gate(self) -> Gate:
        return Gate.of(self.study)

    @property
    def alone(self) -> bool:
        return len(self.sites) < FEWEST_SITES

    @cached_property
    def numbers(self) -> dict[View, int]:
        """A query names a view by its number."""
        return {view: number for number, view in enumerate(views_of(self.study))}

    def threshold(self, view: View) -> float:
        return threshold_of(self.study, self.model, view)

    def ask(self, step: str, query: type[Evaluation], **fields: Any) -> Program[Floats]:
        shared = {"model": self.model, "cohort": self.cohort, "censoring": self.censoring}
        total = yield from self.plan.ask(
            f"{self.name} {step}", query(**shared | fields), self.sites
        )
        return total.values
