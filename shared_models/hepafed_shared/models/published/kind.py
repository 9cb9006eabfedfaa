"""The risk function of a published equation. All of its state follows from the study file."""

import hashlib

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_shared.arrays import Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.kind import ModelKind, RiskFunction
from hepafed_shared.models.published.terms import PublishedSettings
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Encoding, Fitted, Head
from hepafed_shared.protocol.preprocessing import (
    CategorySummary,
    NumberSummary,
    Preprocessing,
    Summary,
    to_model_scale,
)
from hepafed_shared.study.columns import Category, Variable, token
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.given import PUBLISHED
from hepafed_shared.study.schema import Study

_LEAST_RISK = 1e-4
"""A typical patient's risk this near to 0 or 1 means a slip in a coefficient or a unit."""


def settings_of(study: Study) -> PublishedSettings:
    return PublishedSettings.model_validate(study.model.model_extra)


class Published(RiskFunction):
    """The weights are the coefficients. The context has a digest of the equations, so that the
    model's checksum covers their transformations too."""

    title = "Published equation"
    Settings = PublishedSettings

    def __init__(self, study: Study, encoding: Encoding) -> None:
        super().__init__(study, encoding)
        self._settings, self._typical = settings_of(study), _typical(study)

    @classmethod
    def check(cls, study: Study) -> None:
        equations = settings_of(study).equations
        for name in study.predicted:
            if name not in equations:
                raise HepafedError(
                    f"model.equations: there is none for the outcome {name!r}. Write one, or set "
                    "that outcome's role to 'report'."
                )
        for name, equation in equations.items():
            key = f"model.equations.{name}"
            if name not in study.predicted:
                hint = suggestion(name, study.predicted)
                raise HepafedError(f"{key}: this is no predicted outcome. {hint}")
            for factor in (factor for term in equation.terms for factor in term.factors):
                if (own := factor.variable) not in study.inputs:
                    hint = suggestion(own, study.inputs)
                    raise HepafedError(f"{key}: {own!r} is not an input. {hint}")
                try:
                    factor.check(study.inputs[own])
                except ValueError as error:
                    raise HepafedError(f"{key}, {own}: {str(error).rstrip('.')}.") from None
        published_model(study)

    def predict(self, fitted: Fitted, values: pd.DataFrame) -> Floats:
        columns = []
        for equation in (self._settings.equations[name] for name in self.study.predicted):
            total = np.zeros(len(values))
            for term in equation.terms:
                product = np.full(len(values), term.coefficient)
                for factor in term.factors:
                    own = values[name := factor.variable].to_numpy(float)
                    product *= factor.of(self.study.inputs[name], own, self._typical[name])
                total += product
            columns.append(equation.log_odds(total))
        return np.column_stack(columns)

    def check_state(self, fitted: Fitted) -> None:
        if not np.array_equal(fitted.weights, _coefficients(self._settings)):
            raise ValueError("the weights are not the equations' coefficients")


def published_model(study: Study) -> RiskModel:
    settings, typical = settings_of(study), _typical(study)
    written = settings.model_dump_json(exclude_defaults=True, exclude={"source"}).encode()
    encoding = Encoding(
        preprocessing=Preprocessing(
            variables={name: _summary(study.inputs[name], own) for name, own in typical.items()},
            dropped=tuple(name for name in study.inputs if name not in typical),
        ),
        context={"equations": np.array(list(hashlib.sha256(written).digest()), float)},
    )
    fitted, heads = Fitted(weights=_coefficients(settings), heads=()), []
    (risks,) = expit(Published(study, encoding).predict(fitted, typical_patient(study)))
    for name, risk in zip(study.predicted, risks, strict=True):
        if not _LEAST_RISK < risk < 1 - _LEAST_RISK:
            raise HepafedError(
                f"model.equations.{name}: the patient of model.typical gets a risk of {risk:.4f}. "
                "Check the coefficients, the intercept or the centre, and each variable's unit."
            )
        usual = min(float(f"{risk:.2g}"), 0.99)
        heads.append(Head(threshold=settings.equations[name].threshold or usual))
    return RiskModel(encoding=encoding, fitted={PUBLISHED: fitted.with_heads(heads)})


def typical_patient(study: Study) -> pd.DataFrame:
    return pd.DataFrame([_typical(study)]).reindex(columns=list(study.columns))


def _coefficients(settings: PublishedSettings) -> Floats:
    return np.array([term.coefficient for own in settings.equations.values() for term in own.terms])


def _typical(study: Study) -> dict[str, float]:
    """Of each variable that a term reads: a number, or the position of a level."""
    settings, found = settings_of(study), dict[str, float]()
    terms = (term for equation in settings.equations.values() for term in equation.terms)
    read = {factor.variable for term in terms for factor in term.factors}
    if lacking := [name for name in study.inputs if name in read - settings.typical.keys()]:
        raise HepafedError(
            f"model.typical: give a value for {', '.join(lacking)}, such as the publication's "
            "median or commonest level. It stands in for a missing value."
        )
    for name in (name for name in study.inputs if name in read):
        variable, value = study.inputs[name], settings.typical[name]
        if isinstance(variable, Category):
            if token(value) not in (levels := list(map(token, variable.levels))):
                hint = suggestion(str(value), list(map(str, variable.levels)))
                raise HepafedError(f"model.typical.{name}: there is no level {value!r}. {hint}")
            found[name] = float(levels.index(token(value)))
            continue
        (low, high), found[name] = variable.range, float(pd.to_numeric(f"{value}", "coerce"))
        if not low <= found[name] <= high:
            raise HepafedError(f"model.typical.{name}: give a number from {low:g} to {high:g}.")
    return found


def _summary(variable: Variable, typical: float) -> Summary:
    """A number's spread is a guess from its range. It only places bins, and enters no risk."""
    if isinstance(variable, Category):
        shares = tuple(float(level == typical) for level in range(len(variable.levels)))
        return CategorySummary(missing=0, mode=int(typical), shares=shares)
    low, middle, high = to_model_scale(variable, np.insert(variable.range, 1, typical)).round(9)
    sd = min(middle - low, high - middle) / 2.5 or (high - low) / 8
    return NumberSummary(missing=0, median=middle, mean=middle, sd=sd)


KIND = ModelKind(Published, None)
