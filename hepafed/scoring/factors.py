"""What a clinician thinks of as one thing about a patient, however many columns it takes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hepafed.scoring.history import histories
from hepafed.scoring.predictor import Predictor
from hepafed.scoring.units import Units
from hepafed_shared.models.card import imputed_as
from hepafed_shared.protocol.preprocessing import NumberSummary, from_model_scale
from hepafed_shared.study.columns import Number

_DETAILS = ("first recorded {} ago", "taken {}", "{} a day")
"""In the order of `Records.variables_of`."""


@dataclass(frozen=True)
class Factor:
    """A variable, or a condition or drug class with all its details."""

    name: str
    label: str
    columns: tuple[str, ...]


def factors_of(predictor: Predictor) -> list[Factor]:
    study = predictor.study
    single = {name: [name] for name in study.variables if name in predictor.consulted}
    return [
        Factor(name, study.label(name), tuple(columns))
        for name, columns in (single | histories(study)).items()
    ]


def described(predictor: Predictor, units: Units, factor: Factor, patient: pd.Series) -> str:
    """Such as "27.5 g/L", or "first recorded 4.2 years ago, taken 90 days, 40 mg a day"."""
    first, *details = (value_text(predictor, units, own, patient[own]) for own in factor.columns)
    if not details or patient[factor.name] != 1:
        return first
    return ", ".join(phrase.format(text) for phrase, text in zip(_DETAILS, details, strict=False))


def value_text(predictor: Predictor, units: Units, name: str, value: float) -> str:
    """A value in the chosen unit, or what stands in for a missing one."""
    study, summary = predictor.study, predictor.preprocessing.variables.get(name)
    variable = study.columns.get(name) or units.study.columns[name]
    if np.isnan(value):
        if name in units.chosen and isinstance(summary, NumberSummary):
            assert isinstance(variable, Number)
            return units.text(name, float(from_model_scale(variable, np.array(summary.median))), 3)
        return imputed_as(variable, summary) if summary else "not known"
    if name in units.study.variables or not isinstance(variable, Number):
        return units.text(name, value)
    # A duration counted from dates has more digits than anyone would say.
    text = units.text(name, round(value, 1 if value >= 1 else 2))
    return f"{text} or more" if value >= variable.range[1] and not name.endswith("_dose") else text
