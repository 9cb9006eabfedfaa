"""How a site divides its patients: by cohort, treatment and the model's risk group."""

from abc import abstractmethod
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import logit

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.clinical.scores import with_scores
from hepafed_shared.study.columns import either
from hepafed_shared.study.schema import Study

Group = Literal["all", "high_risk", "low_risk"]
GROUPS: dict[Group, str] = {"all": "All patients", "high_risk": "High risk", "low_risk": "Low risk"}


def baseline(rows: Rows, cohort: Cohort) -> pd.DataFrame:
    """The cohort's variables and clinical scores."""
    return rows.cached((baseline, cohort), lambda: with_scores(rows.study, rows.of(cohort).values))


def risk_outcome(study: Study) -> str:
    return (study.comparison and study.comparison.risk_outcome) or study.predicted[0]


def threshold(study: Study, model: RiskModel) -> float:
    return (
        model.fitted[study.model.kind].heads[study.predicted.index(risk_outcome(study))].threshold
    )


def high_risk(rows: Rows, model: RiskModel, cohort: Cohort) -> Bools:
    study = rows.study
    logits = model.logits(rows, study.model.kind, cohort)
    cut = logit(threshold(study, model))
    return np.asarray(logits[:, study.predicted.index(risk_outcome(study))] >= cut)


def arm_names(study: Study) -> tuple[str, str]:
    """Of the reference and the treatment. A bare code such as 1 gets its column's name."""
    assert study.comparison
    arms = study.comparison.treatment
    reference, treated = either(arms.reference), either(arms.treated)
    if all(isinstance(level, str) and len(level) > 3 for level in arms.reference + arms.treated):
        return reference, treated
    column = study.label(arms.column) if arms.column in study.columns else arms.column
    return f"{column} = {reference}", f"{column} = {treated}"


class Stratified(Statistic):
    """Gives the same cells for each stratum of a cohort."""

    cohort: Cohort
    by_arm: bool = False
    """Reference, treated, then unknown."""
    model: RiskModel | None = None
    """Splits each arm into high risk, then low risk."""

    @property
    def shape(self) -> tuple[int, int]:
        return 3 if self.by_arm else 1, 2 if self.model else 1

    @property
    def strata(self) -> int:
        return self.shape[0] * self.shape[1]

    def stratum(self, rows: Rows) -> Ints:
        treated = rows.of(self.cohort).treated
        arm: Ints = np.nan_to_num(treated, nan=2).astype(int) * self.by_arm
        return 2 * arm + ~high_risk(rows, self.model, self.cohort) if self.model else arm

    def count(self, stratum: Ints, cell: Ints, cells: int) -> Floats:
        """A row for each stratum."""
        counts = np.bincount(stratum * cells + cell, minlength=self.strata * cells)
        return counts.reshape(self.strata, cells).astype(float)


class ByVariable(Stratified):
    """Gives some cells for each variable, and one more that counts the sites which withheld it."""

    @abstractmethod
    def widths(self, study: Study) -> dict[str, int]: ...

    @abstractmethod
    def parts(self, rows: Rows) -> list[Floats]: ...

    def size(self, study: Study) -> int:
        return self.strata * sum(width + 1 for width in self.widths(study).values())

    def tally(self, rows: Rows) -> Floats:
        return joined([(part, False) for part in self.parts(rows)])

    def read(self, study: Study, values: Floats) -> dict[str, Floats]:
        """Each with the axes arm, risk group and cell. NaN where a site withheld the variable."""
        ends = np.cumsum([width + 1 for width in self.widths(study).values()])
        parts = zip(
            self.widths(study), np.split(values.reshape(*self.shape, -1), ends, -1), strict=False
        )
        return {name: np.where(part[..., -1:], np.nan, part[..., :-1]) for name, part in parts}


def joined(parts: list[tuple[Floats, bool]]) -> Floats:
    """From each variable's cells, and whether they are withheld."""
    return np.hstack([np.c_[part * (not no), [no] * len(part)] for part, no in parts]).ravel()
