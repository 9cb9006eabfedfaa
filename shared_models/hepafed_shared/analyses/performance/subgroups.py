"""The subgroups by sex and age, found from the names and labels of a study's variables."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools
from hepafed_shared.protocol.preprocessing import NumberSummary, Preprocessing, from_model_scale
from hepafed_shared.study.columns import Category, Number, Variable, token
from hepafed_shared.study.schema import Study

_SEX = frozenset({"sex", "gender", "male", "female", "性别"})
_AGE = frozenset({"age", "年龄"})
_MOST_LEVELS = 6


@dataclass(frozen=True)
class Subgroup:
    variable: str
    level: int
    """A category's level. Of an age, 0 is below the cut and 1 is from it."""

    def holds(self, study: Study, values: pd.DataFrame, age_cut: float) -> Bools:
        column = values[self.variable].to_numpy()
        if isinstance(study.columns[self.variable], Category):
            return np.asarray(column == self.level)
        return np.asarray(column >= age_cut if self.level else column < age_cut)

    def in_words(self, study: Study, age_cut: float) -> str:
        variable, label = study.columns[self.variable], study.label(self.variable)
        if isinstance(variable, Category):
            return f"{label}: {variable.named(self.level)}"
        return f"{label}: {'from' if self.level else 'under'} {age_cut:g}"


def subgroups(study: Study) -> list[Subgroup]:
    found = [name for name in dict.fromkeys([sex_variable(study), age_variable(study)]) if name]
    return [Subgroup(name, i) for name in found for i in range(_levels(study.columns[name]))]


def sex_variable(study: Study) -> str | None:
    return _called(_SEX, {n: v for n, v in study.columns.items() if isinstance(v, Category)})


def age_variable(study: Study) -> str | None:
    return _called(_AGE, study.columns)


def age_cut(study: Study, preprocessing: Preprocessing) -> float:
    """The training rows' median age, to the nearest five where ages span 20 or more."""
    name = age_variable(study)
    if name is None or not isinstance(variable := study.columns[name], Number):
        return 0.0
    (low, high), summary = variable.range, preprocessing.variables.get(name)
    middle = (low + high) / 2
    if isinstance(summary, NumberSummary):
        middle = float(from_model_scale(variable, np.array(summary.median)))
    return 5.0 * round(middle / 5) if high - low >= 20 else float(f"{middle:.2g}")


def _levels(variable: Variable) -> int:
    return len(variable.levels) if isinstance(variable, Category) else 2


def _called(words: frozenset[str], variables: dict[str, Variable]) -> str | None:
    """The one variable that is called so, or else the one with such a word in its name."""
    names = {
        name: {token(name), token(variable.label or name)}
        for name, variable in variables.items()
        if _levels(variable) <= _MOST_LEVELS
    }
    whole = [name for name, own in names.items() if own & words]
    partly = [n for n, own in names.items() if words & set(re.split(r"[\W_]+", " ".join(own)))]
    found = whole or partly
    return found[0] if len(found) == 1 else None
