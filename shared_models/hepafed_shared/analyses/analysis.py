"""The analysis: it asks its queries, and returns a typed result for the report to word.

A package adds one under the entry point group `hepafed.analyses`. docs/extending.md has one.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from hepafed_shared.analyses.cohorts import CohortSizes
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

Result = TypeVar("Result")


@dataclass(frozen=True)
class Trained:
    """What is known once training has ended, or of a model that was given."""

    model: RiskModel
    base_rates: Mapping[str, float]
    """Each predicted outcome's share of events in the training rows, coarsely. For a model
    that was given, a guess at its usual risk."""
    folds: Mapping[Sites, RiskModel]
    """For the sites that each fold leaves out, the model that was fitted without them."""


@dataclass(frozen=True)
class Context:
    """What an analysis starts from."""

    sizes: CohortSizes
    given: Trained | None = None

    @property
    def trained(self) -> Trained:
        if self.given is None:
            raise ValueError("an analysis that uses the model must say that it needs predictions")
        return self.given


@dataclass(frozen=True)
class Analysis(Generic[Result]):
    releases: Callable[[Study, Roles], Iterable[Release]]
    run: Callable[[Plan, Context], Program[Result]]
    """All of its result is published, once it has passed `disclosure.gate`."""
    needs_predictions: Callable[[Study], bool] = lambda study: False
    applies: Callable[[Study], bool] = lambda study: True
