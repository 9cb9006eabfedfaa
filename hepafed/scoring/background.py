"""The patients that SHAP values compare with. The bundle holds no rows, so none come from it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hepafed.scoring.factors import factors_of
from hepafed.scoring.history import as_in_training, histories
from hepafed.scoring.predictor import Predictor
from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.published.kind import typical_patient
from hepafed_shared.protocol.preprocessing import (
    CategorySummary,
    NumberSummary,
    from_model_scale,
    to_model_scale,
)
from hepafed_shared.study.columns import Number
from hepafed_shared.study.given import PUBLISHED

MOST_PATIENTS = 200
STEPS = 8000
"""Pairs of walks × factors, which sets the time that an explanation takes."""


@dataclass(frozen=True)
class Background:
    values: pd.DataFrame
    source: str
    """Completes "The reference is …"."""


def pooled_background(predictor: Predictor) -> Background:
    """Made-up patients with the training means and shares, each factor drawn independently."""
    study, size = predictor.study, _size(predictor)
    if predictor.kind == PUBLISHED:
        return Background(
            typical_patient(study), "the typical patient of the equation's study file"
        )
    random = np.random.default_rng(0)
    columns = {name: np.full(size, np.nan) for name in study.columns}
    for name, summary in predictor.preprocessing.variables.items():
        quantiles, variable = (random.permutation(size) + 0.5) / size, study.columns[name]
        if isinstance(summary, CategorySummary):
            columns[name] = _levels(summary, quantiles)
        elif isinstance(variable, Number):
            columns[name] = _numbers(variable, summary, quantiles)
    for name, (_, *details) in histories(study).items():
        columns |= {detail: _detail(predictor, detail, columns[name] == 1) for detail in details}
    source = f"{size} made-up patients who match the training sites' pooled summaries"
    return Background(pd.DataFrame(columns), source)


def own_background(predictor: Predictor, values: pd.DataFrame) -> Background:
    """A sample of a site's own patients, from those who can be scored."""
    values = as_in_training(predictor.study, values)[list(predictor.study.columns)]
    usable = values.reset_index(drop=True).drop(index=list(dict(predictor.too_sparse(values))))
    if usable.empty:
        raise HepafedError("Every patient of the background has too many inputs missing.")
    ordered = usable.sort_values(list(usable.columns))  # So the file's order changes nothing.
    sample = ordered.sample(min(len(ordered), _size(predictor)), random_state=0)
    return Background(sample.reset_index(drop=True), f"{len(sample)} of this site's own patients")


def _size(predictor: Predictor) -> int:
    return int(np.clip(STEPS // len(factors_of(predictor)), 20, MOST_PATIENTS))


def _levels(summary: CategorySummary, quantiles: Floats) -> Floats:
    ends = np.cumsum(summary.shares)
    return np.asarray(np.searchsorted(ends, quantiles * ends[-1]), float)


def _numbers(variable: Number, summary: NumberSummary, quantiles: Floats) -> Floats:
    """Normal on the model's scale. Both tails are cut alike, to keep the range and the mean."""
    low, high = to_model_scale(variable, np.array(variable.range))
    reach = max(0.0, min(summary.mean - low, high - summary.mean))
    scaled = summary.mean + np.clip(summary.sd * ndtri(quantiles), -reach, reach)
    return from_model_scale(variable, scaled)


def _detail(predictor: Predictor, name: str, present: Bools) -> Floats:
    """Zero without the condition or drug. With it, the one value that gives the pooled mean."""
    variable, summary = predictor.study.columns[name], predictor.preprocessing.variables.get(name)
    if not (isinstance(variable, Number) and isinstance(summary, NumberSummary) and present.any()):
        return np.where(present, np.nan, 0.0)
    zero, most = to_model_scale(variable, np.array(variable.range))
    typical = np.clip(zero + (summary.mean - zero) / present.mean(), zero, most)
    return np.where(present, from_model_scale(variable, typical), 0.0)
