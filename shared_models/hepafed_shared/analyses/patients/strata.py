"""How a site divides its patients: by cohort, treatment and the model's risk group."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt
from scipy.special import logit

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.clinical.scores import with_scores
from hepafed_shared.study.columns import Category, either
from hepafed_shared.study.declarations import MOST_VARIABLES
from hepafed_shared.study.schema import Study

Group = Literal["all", "high_risk", "low_risk"]
GROUPS: dict[Group, str] = {"all": "All patients", "high_risk": "High risk", "low_risk": "Low risk"}


def baseline(rows: Rows, cohort: Cohort) -> pd.DataFrame:
    """The cohort's variables and clinical scores."""
    return rows.cached((baseline, cohort), lambda: with_scores(rows.study, rows.of(cohort).values))


def risk_outcome(study: Study) -> str:
    """Empty in a study without a model."""
    return (study.comparison and study.comparison.risk_outcome) or next(iter(study.predicted), "")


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
    if not all(isinstance(own, str) and len(own) > 3 for own in arms.reference + arms.treated):
        column = study.label(arms.column) if arms.column in study.columns else arms.column
        reference, treated = f"{column} = {reference}", f"{column} = {treated}"
    return arms.labels.get("reference", reference), arms.labels.get("treated", treated)


def divided(study: Study) -> bool:
    """Whether the study has arms: two treatments, or the groups of `description.group_by`."""
    return bool(study.comparison or study.description.group_by)


def group_names(study: Study) -> list[str]:
    """Of the known arms."""
    name, cuts = study.description.group_by, [f"{cut:g}" for cut in study.description.cuts]
    if name is None:
        return list(arm_names(study)) if study.comparison else ["", ""]
    if isinstance(variable := characteristics(study).get(name), Category):
        return [variable.named(level) for level in range(len(variable.levels))]
    if variable is None:
        return ["no", "yes"]
    between = [f"{low} to under {high}" for low, high in pairwise(cuts)]
    return [f"under {cuts[0]}", *between, f"{cuts[-1]} or more"]


def arm_of(rows: Rows, cohort: Cohort) -> Ints:
    """Each patient's arm. The one after the known arms is unknown."""
    study, patients = rows.study, rows.of(cohort)
    if (name := study.description.group_by) is None:
        return np.nan_to_num(patients.treated, nan=2).astype(int)
    values = (patients.labels if name in study.outcomes else baseline(rows, cohort))[
        name
    ].to_numpy()
    # A converted unit must not move a value off a cut.
    arm = np.digitize(values.round(9), study.description.cuts) if study.description.cuts else values
    return np.where(np.isnan(values), len(group_names(study)), arm).astype(int)


class Stratified(Statistic):
    """Gives the same cells for each stratum of a cohort."""

    cohort: Cohort
    by_arm: bool = False
    """Reference, treated, then unknown; or the groups of `description.group_by`, then unknown."""
    merged: tuple[NonNegativeInt, ...] = Field((0, 1, 2), min_length=2, max_length=101)
    """For each arm, the one that its patients are counted in."""
    model: RiskModel | None = None
    """Splits each known arm into high risk, then low risk."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.merged) if self.by_arm else 1, 2 if self.model else 1

    @property
    def strata(self) -> int:
        return self.shape[0] * self.shape[1]

    def stratum(self, rows: Rows) -> Ints:
        arm: Ints = np.zeros(len(rows.of(self.cohort)), int)
        if self.by_arm:
            last = len(self.merged) - 1
            arm = np.minimum(self.merged, last)[np.minimum(arm_of(rows, self.cohort), last)]
        if self.model is None:
            return arm
        return 2 * arm + (~high_risk(rows, self.model, self.cohort) & (arm < 2))

    def count(self, stratum: Ints, cell: Ints, cells: int) -> Floats:
        """A row for each stratum."""
        counts = np.bincount(stratum * cells + cell, minlength=self.strata * cells)
        return counts.reshape(self.strata, cells).astype(float)


class ByVariable(Stratified):
    """Gives some cells for each variable, and one more that counts the sites which withheld it."""

    names: tuple[str, ...] = Field(max_length=MOST_VARIABLES * 3)

    @abstractmethod
    def width(self, study: Study, name: str) -> int: ...

    @abstractmethod
    def cells(self, rows: Rows, name: str, stratum: Ints) -> Floats | None:
        """A row for each stratum. None withholds them."""

    def cells_alone(self, rows: Rows, name: str, stratum: Ints) -> Floats | None:
        """The same at a site that the sum does not hide."""
        cells = self.cells(rows, name, stratum)
        return None if cells is None or Gate.of(rows.study).small(*cells.flat) else cells

    def only(self, names: tuple[str, ...]) -> Self:
        return self.model_copy(update={"names": names})

    def size(self, study: Study) -> int:
        return self.strata * sum(self.width(study, name) + 1 for name in self.names)

    def tally(self, rows: Rows) -> Floats:
        return self._joined(rows, self.cells)

    def alone(self, rows: Rows) -> Floats | None:
        few = Gate.of(rows.study).small(len(rows.of(self.cohort)))
        return self._joined(rows, (lambda *_: None) if few else self.cells_alone)

    def read(self, study: Study, values: Floats) -> dict[str, Floats]:
        """Each with the axes arm, risk group and cell. NaN where a site withheld the variable."""
        ends = np.cumsum([self.width(study, name) + 1 for name in self.names], dtype=int)
        parts = zip(self.names, np.split(values.reshape(*self.shape, -1), ends, -1), strict=False)
        # Under differential privacy no site withholds, and that cell is only noise.
        exact = not study.private
        return {
            name: np.where(exact * part[..., -1:], np.nan, part[..., :-1]) for name, part in parts
        }

    def _joined(self, rows: Rows, cells: Callable[[Rows, str, Ints], Floats | None]) -> Floats:
        stratum, parts = self.stratum(rows), []
        for name in self.names:
            part = np.zeros((self.strata, self.width(rows.study, name) + 1))
            if (own := cells(rows, name, stratum)) is None:
                part[:, -1] = 1
            else:
                part[:, :-1] = own
            parts.append(part)
        return np.hstack(parts).ravel()
