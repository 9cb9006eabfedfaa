"""Everything that a study file says. `schema.Study` checks that its sections fit together."""

from collections.abc import Collection
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated

from pydantic import Discriminator, Field, StrictInt, Tag

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.clinical_sections import Comparator, Comparison, Criterion, Scores
from hepafed_shared.study.codes import Codes
from hepafed_shared.study.columns import ColumnOutcome, Name, Variable
from hepafed_shared.study.data import Data
from hepafed_shared.study.description import Description
from hepafed_shared.study.given import PUBLISHED, Given
from hepafed_shared.study.records import RecordOutcome, Records
from hepafed_shared.study.regressions import Regression
from hepafed_shared.study.relations import Relation
from hepafed_shared.study.settings import Model, Privacy, Training, Validation

MOST_VARIABLES = 1000
MOST_OUTCOMES = 50
MOST_REGRESSIONS = 30


def _outcome_source(outcome: object) -> str:
    keys = outcome if isinstance(outcome, dict) else getattr(outcome, "__dict__", {})
    own = RecordOutcome.model_fields.keys() - ColumnOutcome.model_fields.keys()
    return "from records" if own & keys.keys() else "from a column"


AnyOutcome = Annotated[
    Annotated[ColumnOutcome, Tag("from a column")] | Annotated[RecordOutcome, Tag("from records")],
    Discriminator(_outcome_source),
]


def suggestion(name: str, known: Collection[str]) -> str:
    """A hint to end a message about an unknown name."""
    folded = {option.casefold(): option for option in known}
    if nearest := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    shown = list(known)[:12]
    return f"Choose from: {', '.join(shown)}{', …' if len(known) > len(shown) else '.'}"


class UnknownNameError(ValueError):
    """A key's value names something that the study does not declare."""

    def __init__(self, key: str, name: str, known: Collection[str]) -> None:
        super().__init__(f"{key}: {name!r} is not known. {suggestion(name, known)}")
        self.key, self.name, self.known = key, name, known


class Declarations(Frozen):
    name: Name
    seed: StrictInt = Field(1, ge=0, lt=2**32)
    population: str | None = None
    """Who the patients are, in a sentence, for the report and the model card."""
    synthetic: bool = False
    """The patients are made up. Every output of the study then says so."""
    data: Data = Data()
    records: Records | None = None
    validation: Validation = Validation()
    model: Model = Model()
    training: Training = Training()
    variables: dict[Name, Variable] = Field(max_length=MOST_VARIABLES)
    outcomes: dict[Name, AnyOutcome] = Field({}, max_length=MOST_OUTCOMES)
    eligibility: dict[Name, Criterion] = Field(default_factory=dict)
    relations: dict[Name, Relation] = Field({}, exclude_if=lambda relations: not relations)
    scores: Scores = Scores()
    comparators: dict[Name, Comparator] = Field({}, max_length=20, exclude_if=lambda own: not own)
    comparison: Comparison | None = None
    description: Description = Field(Description(), exclude_if=lambda own: own == Description())
    regressions: dict[Name, Regression] = Field(
        default_factory=dict, max_length=MOST_REGRESSIONS, exclude_if=lambda own: not own
    )
    privacy: Privacy = Privacy()
    analyses: tuple[Name, ...] = Field((), exclude_if=lambda names: not names)
    """Those of other packages, to run beside our own."""
    given: Given | None = Field(None, exclude_if=lambda given: not given)

    @cached_property
    def columns(self) -> dict[str, Variable]:
        """Every variable: the declared ones, then those derived from dated records."""
        return self.variables | (self.records.variables() if self.records else {})

    @cached_property
    def inputs(self) -> dict[str, Variable]:
        """The variables that the model may use."""
        return {name: variable for name, variable in self.columns.items() if variable.input}

    @property
    def modelled(self) -> bool:
        """Whether the study has a model. Without one it counts and describes its patients."""
        return self.model.kind != "none"

    @cached_property
    def predicted(self) -> list[str]:
        """The outcomes that the model has a head for, in the order of its logits."""
        return [n for n, own in self.outcomes.items() if self.modelled and own.role != "report"]

    @property
    def targets(self) -> list[str]:
        """The predicted outcomes that the model is judged by: all but the auxiliary ones."""
        return [name for name in self.predicted if self.outcomes[name].role == "target"]

    @property
    def private(self) -> bool:
        """Whether the study runs under differential privacy."""
        return self.privacy.epsilon is not None

    @property
    def finished(self) -> bool:
        """Whether its model exists already, so that every site only validates it."""
        return self.given is not None or self.model.kind == PUBLISHED

    @property
    def trains(self) -> bool:
        return self.modelled and not self.finished

    @property
    def synthetic_model(self) -> bool:
        """Whether made-up patients have shaped the model that the study ends with."""
        shaped = self.trains or self.validation.recalibrate is not None
        return (self.synthetic and shaped) or bool(self.given and self.given.synthetic)

    @property
    def kinds(self) -> list[str]:
        """The study's own model, then the logistic yardstick that is trained beside it."""
        yardsticks = ["logistic"] * (self.model.kind != PUBLISHED)
        return list(dict.fromkeys([self.model.kind, *yardsticks])) if self.modelled else []

    def code_lists(self) -> dict[str, Codes]:
        """Every list that dated records are matched with, by its key in the study file."""
        records, lists = self.records or Records(), dict[str, Codes]()
        lists |= {
            f"records.conditions.{n}": own for n, own in records.conditions.items() if own.listed
        }
        lists |= {f"records.drugs.{n}": own.listed for n, own in records.drugs.items()}
        lists |= {
            f"records.measurements.{n}": own.listed for n, own in records.measurements.items()
        }
        for name, outcome in self.outcomes.items():
            if isinstance(outcome, RecordOutcome):
                lists |= {f"outcomes.{name}": outcome} if outcome.listed else {}
                if isinstance(outcome.competing, Codes):
                    lists[f"outcomes.{name}.competing"] = outcome.competing
        return lists | ({"records.index": records.index} if records.index else {})

    def label(self, name: str) -> str:
        """How a variable or an outcome is called in a report."""
        return (self.columns.get(name) or self.outcomes[name]).label or name

    @staticmethod
    def require(key: str, name: str, known: Collection[str]) -> None:
        if name not in known:
            raise UnknownNameError(key, name, known)
