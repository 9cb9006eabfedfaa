"""The model kind, which is the one seam for models: a risk function, and a trainer that fits it.

A package adds a kind under the entry point group `hepafed.models`. docs/extending.md has one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from hepafed_shared.arrays import Floats, Frozen
from hepafed_shared.models.base_rates import BaseRates
from hepafed_shared.models.equation import Equation
from hepafed_shared.models.fitting import Fitting
from hepafed_shared.models.state import Encoding, Fitted
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import Form
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study import extensions
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

Result = TypeVar("Result")


class NoSettings(Frozen):
    pass


class RiskFunction(ABC):
    """From a fitted state and a patient's values to the log odds of each predicted outcome.

    It holds no state itself. A patient's log odds must depend on that patient's values alone.
    """

    title: ClassVar[str]
    Settings: ClassVar[type[Frozen]] = NoSettings
    """The keys that it takes under [model]."""
    recipes: ClassVar[dict[str, dict[str, dict[str, Any]]]] = {}
    """For each `training.recipe`, its defaults under "training" and "model"."""

    def __init__(self, study: Study, encoding: Encoding) -> None:
        self.study, self.encoding = study, encoding
        self.heads = len(study.predicted)

    @abstractmethod
    def predict(self, fitted: Fitted, values: pd.DataFrame) -> Floats:
        """Log odds before calibration: a row for each patient, and a column for each head."""

    def predict_cohort(self, fitted: Fitted, rows: Rows, cohort: Cohort) -> Floats:
        """The same at a site, where a kind may use the site's device and keep its features."""
        return self.predict(fitted, rows.of(cohort).values)

    def standard_errors(self, fitted: Fitted, values: pd.DataFrame) -> Floats | None:
        """Of `predict`'s log odds, where the kind can say."""
        return None

    def shapley(
        self, fitted: Fitted, values: pd.DataFrame, players: Mapping[str, int]
    ) -> Floats | None:
        """The first row's Shapley values against the other rows, where the kind has them exactly:
        a row for each head, and a column for each player. `players` gives each variable's."""
        return None

    def equations(self, fitted: Fitted) -> list[Equation]:
        """The model written out, where a reader could compute a risk from it by hand."""
        return []

    @abstractmethod
    def check_state(self, fitted: Fitted) -> None:
        """Raises ValueError for arrays of other shapes than this function's."""

    @property
    def consulted(self) -> set[str]:
        """The variables that a prediction reads."""
        return set(self.encoding.preprocessing.variables)

    @classmethod  # noqa: B027 (most kinds take any study)
    def check(cls, study: Study) -> None:
        """Raises HepafedError for a study that this kind cannot be fitted in."""

    @classmethod
    def releases(cls, study: Study, roles: Roles) -> list[Release]:
        """What `prepare` asks."""
        return []

    @classmethod
    def prepare(cls, plan: Plan, sites: Sites, encoding: Encoding) -> Program[dict[str, Floats]]:
        """Builds `Encoding.context` from the training sites' sums, before anything is fitted."""
        yield from ()
        return {}


@dataclass(frozen=True)
class Training(Generic[Result]):
    """What a trainer hands back."""

    encoding: Encoding
    """The one that it was given, with anything that it added to the context."""
    fitted: Fitted
    result: Result
    """On how it went, for the report. None where there is nothing to say."""


@dataclass(frozen=True)
class Trainer(Generic[Result]):
    """A program that fits a risk function."""

    name: str
    """Of the report's section that words its result."""
    fit: Callable[[Fitting, Any, BaseRates], Program[Training[Result]]]
    releases: Callable[[Study, Roles], Iterable[Release]] = lambda study, roles: ()
    """What it asks besides the regressions of `Fitting`."""
    share: Callable[[Study], float] = lambda study: 110
    """The weight of those regressions, and of its own pooled releases, in a privacy budget."""
    form: Form = "knots"
    """Of the numbers in those regressions."""
    labelled: bool = True
    """Whether it learns from `labels.soft_labels`, and not from the follow-up itself."""


@dataclass(frozen=True)
class ModelKind:
    function: type[RiskFunction]
    trainer: Trainer[Any] | None
    """None for an equation that the study file gives whole."""


def model_kind(name: str) -> ModelKind:
    kind: ModelKind = extensions.load(extensions.MODELS, name)
    return kind


def trainer_of(study: Study) -> Trainer[Any]:
    if (trainer := model_kind(study.model.kind).trainer) is None:
        raise ValueError(f"a model of the kind {study.model.kind!r} is not trained")
    return trainer


def title_of(kind: str) -> str:
    return model_kind(kind).function.title


_FUNCTIONS: dict[tuple[int, bytes, str], RiskFunction] = {}


def risk_function(study: Study, encoding: Encoding, kind: str) -> RiskFunction:
    if kind not in study.kinds:
        raise ValueError(f"the study fits no {kind!r} model")
    key = id(study), encoding.digest, kind  # The function holds the study, so its id is not reused.
    function = _FUNCTIONS.get(key) or model_kind(kind).function(study, encoding)
    if len(_FUNCTIONS) >= 1024:
        _FUNCTIONS.clear()
    _FUNCTIONS[key] = function
    return function
