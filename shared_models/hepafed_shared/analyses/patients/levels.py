"""Patients by the level of each characteristic and outcome.

Level 0 is missing. A category's own levels follow, and an outcome has no and yes. A number has
one, recorded, and a dose or duration a further one for those who never had the drug or condition.
"""

import math

import numpy as np

from hepafed_shared.analyses.patients.strata import ByVariable, baseline
from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.columns import Category, Number, Variable
from hepafed_shared.study.schema import Study

Counts = dict[str, Floats]
"""By characteristic or outcome. The last axis is the level, and NaN is withheld."""


def variable_of(study: Study, name: str) -> Variable:
    return study.columns.get(name) or characteristics(study)[name]


def among(study: Study, name: str) -> str | None:
    """For a dose or a duration from dated records, the drug or condition that it belongs to."""
    if not study.records or name in study.variables:
        return None
    return name.rpartition("_")[0] if isinstance(study.columns.get(name), Number) else None


def recorded(rows: Rows, cohort: Cohort, name: str) -> Floats:
    """A number's values. NaN where it is missing, and where it does not apply."""
    table = baseline(rows, cohort)
    own = among(rows.study, name)
    return np.where(table[own] == 1 if own else True, table[name], np.nan)


class LevelCounts(ByVariable):
    def sensitivity(self, study: Study) -> float:
        return math.sqrt(len(self.names))

    def width(self, study: Study, name: str) -> int:
        if name in study.outcomes or among(study, name):
            return 3
        variable = variable_of(study, name)
        return 1 + len(variable.levels) if isinstance(variable, Category) else 2

    def cells(self, rows: Rows, name: str, stratum: Ints) -> Floats:
        study, table = rows.study, baseline(rows, self.cohort)
        column = (rows.of(self.cohort).labels if name in study.outcomes else table)[name].to_numpy()
        level = np.where(np.isnan(column), 0, 1 if _is_number(study, name) else 1 + column)
        if own := among(study, name):
            level[table[own] != 1] = 2
        return self.count(stratum, level.astype(int), self.width(study, name))

    def cells_alone(self, rows: Rows, name: str, stratum: Ints) -> Floats | None:
        """The coordinator asks no more of a variable that is withheld here. So it is also withheld
        if all but a few patients have one value, as a sum would give theirs away."""
        if _is_number(rows.study, name):
            values = recorded(rows, self.cohort, name)
            ties = np.unique(values[~np.isnan(values)], return_counts=True)[1]
            if Gate.of(rows.study).small(ties.sum() - ties.max(initial=0)):
                return None
        return super().cells_alone(rows, name, stratum)


def _is_number(study: Study, name: str) -> bool:
    return name not in study.outcomes and not isinstance(variable_of(study, name), Category)
