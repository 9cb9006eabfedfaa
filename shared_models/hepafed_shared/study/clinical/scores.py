"""A study's clinical scores, from the variables and units that it declares."""

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Floats
from hepafed_shared.study.clinical import formulas
from hepafed_shared.study.clinical.catalogue import UNITS, scores_of
from hepafed_shared.study.clinical.checks import conversion
from hepafed_shared.study.clinical_sections import Graded, Sign
from hepafed_shared.study.columns import Category, Variable, token
from hepafed_shared.study.declarations import Declarations


def clinical_scores(study: Declarations, values: pd.DataFrame) -> pd.DataFrame:
    """A column for each of `scores_of(study)`, from `Patients.values`. Nothing is imputed: a score
    is NaN where something that decides it is missing."""
    scores, found = scores_of(study), {}
    bilirubin, creatinine, albumin, inr, sodium = (_laboratory(study, values, key) for key in UNITS)
    dialysis = _grade(study, values, study.scores.dialysis)
    if "meld" in scores:
        found["meld"] = formulas.meld(bilirubin, inr, creatinine, dialysis)
    if "meld_na" in scores:
        found["meld_na"] = formulas.meld_na(found["meld"], sodium)
    if "meld_3" in scores:
        female = _grade(study, values, study.scores.female)
        found["meld_3"] = formulas.meld_3(
            bilirubin, inr, creatinine, sodium, albumin, female, dialysis
        )
    if "child_pugh" in scores:
        signs = (
            _grade(study, values, s) for s in (study.scores.ascites, study.scores.encephalopathy)
        )
        found["child_pugh"] = formulas.child_pugh(bilirubin, albumin, inr, *signs)
    if "albi" in scores:
        found["albi"] = np.clip(formulas.albi(bilirubin, albumin), *scores["albi"].range)
    if "baveno_vii" in scores:
        bleeding = _grade(study, values, study.scores.active_bleeding)
        found["baveno_vii"] = formulas.baveno_vii(found["child_pugh"], bleeding)
    return pd.DataFrame(found, index=values.index)


def with_scores(study: Declarations, values: pd.DataFrame) -> pd.DataFrame:
    """A column for each of `characteristics(study)`."""
    if not scores_of(study):
        return values
    scores = clinical_scores(study, values)
    if "child_pugh" in scores:
        scores["child_pugh_class"] = formulas.child_pugh_class(scores["child_pugh"].to_numpy())
    return pd.concat([values, scores], axis=1)


def comparator_positions(study: Declarations, values: pd.DataFrame) -> dict[str, Floats]:
    """Each of `comparators_of(study)`, from 0 at the best end of its range to 1 at the worst."""
    found, computed = {}, clinical_scores(study, values)
    for name, score in scores_of(study).items():
        found[name] = (computed[name].to_numpy() - score.range[0]) / np.ptp(score.range)
    for name, held in study.comparators.items():
        position = _position(study.columns[held.variable], values[held.variable].to_numpy())
        found[name] = position if held.higher == "worse" else 1 - position
    return found


def _position(variable: Variable, values: Floats) -> Floats:
    """Partly on a log scale, so that a skewed score's patients do not crowd into a few places."""
    if isinstance(variable, Category):
        return values / max(len(variable.levels) - 1, 1)
    span = np.ptp(variable.range)
    low, high = np.arcsinh(np.array(variable.range) / (1e-6 * span))
    logged = (np.arcsinh(values / (1e-6 * span)) - low) / (high - low)
    return np.asarray((logged + (values - variable.range[0]) / span) / 2)


def _laboratory(study: Declarations, values: pd.DataFrame, key: str) -> Floats:
    if (name := getattr(study.scores, key)) is None:
        return np.full(len(values), np.nan)
    # Rounded, so that 28 g/L is exactly the 2.8 g/dL at which Child-Pugh has a step.
    return np.asarray(np.round(values[name].to_numpy(float) * conversion(study, key), 9))


def _grade(study: Declarations, values: pd.DataFrame, sign: Graded | Sign | None) -> Floats:
    if sign is None:
        return np.full(len(values), np.nan)
    variable = study.columns[sign.variable]
    assert isinstance(variable, Category)
    grades = {token(level): grade for grade, levels in enumerate(sign.grades) for level in levels}
    by_position = np.array([*(grades[token(level)] for level in variable.levels), np.nan])
    positions = np.nan_to_num(values[sign.variable].to_numpy(float), nan=-1).astype(int)
    return np.asarray(by_position[positions])
