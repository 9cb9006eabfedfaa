"""The study: a study file whose sections fit together."""

from typing import Self

from pydantic import model_validator

from hepafed_shared.study.clinical import checks
from hepafed_shared.study.columns import ColumnOutcome
from hepafed_shared.study.declarations import Declarations
from hepafed_shared.study.records import RecordOutcome, Records
from hepafed_shared.study.relations import check_relations


class Study(Declarations):
    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if not self.columns:
            raise ValueError("variables: declare at least one")
        if self.modelled and not self.inputs:
            raise ValueError("variables: the model needs at least one input")
        if self.modelled and not self.targets:
            raise ValueError(
                "outcomes: at least one must have the role 'target'. To count and describe "
                'patients without a model, set model.kind = "none".'
            )
        for name, outcome in self.outcomes.items():
            if name in self.columns:
                raise ValueError(f"outcomes.{name}: a variable has this name too; rename one")
            if (
                isinstance(outcome, ColumnOutcome)
                and self.modelled
                and outcome.column in self.inputs
            ):
                raise ValueError(
                    f"outcomes.{name}: its column {outcome.column!r} is also an input, so the "
                    "model would be given the answer. Remove it from [variables]."
                )
            if isinstance(outcome, RecordOutcome) and isinstance(outcome.competing, tuple):
                timed = [other for other, own in self.outcomes.items() if own.timed]
                for other in outcome.competing:
                    self.require(f"outcomes.{name}.competing", other, sorted({*timed} - {name}))
        if self.private and self.training.local_epochs and self.privacy.noise == "shared":
            raise ValueError(
                "shared noise is valid for one local step a round. With training.local_epochs, "
                'set privacy.noise = "per-site".'
            )
        dated = any(isinstance(outcome, RecordOutcome) for outcome in self.outcomes.values())
        if dated and self.records is None:
            raise ValueError("outcomes: an outcome found in dated records needs [records]")
        if self.records:
            self.records.check(self.data.patient_id, self.variables)
            numbers = [name for name, own in self.variables.items() if own.type == "number"]
            for name in self.records.measurements:
                self.require("records.measurements", name, numbers)
        check_relations(self.relations, self.columns, self.outcomes, self.records or Records())
        checks.check_scores(self)
        checks.check_comparators(self)
        checks.check_eligibility(self)
        checks.check_comparison(self)
        checks.check_description(self)
        checks.check_regressions(self)
        return self
