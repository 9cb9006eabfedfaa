"""Patients by the level of each characteristic and outcome.

Level 0 is missing. A category's own levels follow; a number has one, recorded; an outcome has
no and yes. A patient is in one cell of each.
"""

import math

import numpy as np

from hepafed_shared.analyses.patients.strata import ByVariable, baseline, joined
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.columns import Category
from hepafed_shared.study.schema import Study

Counts = dict[str, Floats]
"""By characteristic or outcome. The last axis is the level, and NaN is withheld."""


def level_names(study: Study) -> dict[str, tuple[str, ...]]:
    names = {
        name: ("missing", *map(str, v.levels if isinstance(v, Category) else ["recorded"]))
        for name, v in characteristics(study).items()
    }
    return names | dict.fromkeys(study.outcomes, ("unknown", "no", "yes"))


class LevelCounts(ByVariable):
    def widths(self, study: Study) -> dict[str, int]:
        return {name: len(levels) for name, levels in level_names(study).items()}

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(len(self.widths(study)))

    def alone(self, rows: Rows) -> Floats | None:
        return joined([(own, Gate.of(rows.study).small(*own.flat)) for own in self.parts(rows)])

    def parts(self, rows: Rows) -> list[Floats]:
        table, labels = baseline(rows, self.cohort), rows.of(self.cohort).labels
        stratum, parts = self.stratum(rows), []
        for name, levels in level_names(rows.study).items():
            column = (labels if name in labels else table)[name].to_numpy()
            level = np.where(np.isnan(column), 0, 1 if len(levels) == 2 else 1 + column)
            parts.append(self.count(stratum, level.astype(int), len(levels)))
        return parts
