"""Which patients a regression is fitted to, and what it explains."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hepafed_shared.analyses.patients.strata import Group, baseline, high_risk
from hepafed_shared.analyses.regression.design import Design, Values
from hepafed_shared.arrays import Bools, Floats, Frozen
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.outcomes import EVENT, FollowUp
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.columns import Category, Variable
from hepafed_shared.study.schema import Study

TREATMENT = "\N{NULL}treatment"
"""The comparison's arm as a variable, under a name that no column has."""

Family = Literal["logistic", "cox", "linear"]


def variables_of(study: Study) -> dict[str, Variable]:
    return characteristics(study) | {TREATMENT: Category(label="Treatment", levels=(0, 1))}


def family_of(study: Study, response: str) -> Family:
    if response in study.outcomes:
        return "cox" if study.outcomes[response].timed else "logistic"
    return "logistic" if response == TREATMENT else "linear"


def values_of(rows: Rows) -> Values:
    """Of the eligible patients."""

    def compute() -> Values:
        found = {str(name): own.to_numpy() for name, own in baseline(rows, "eligible").items()}
        return found | {TREATMENT: rows.of("eligible").treated}

    return rows.cached(values_of, compute)


@dataclass(frozen=True, repr=False)  # A repr would put patient values into errors and logs.
class Observed:
    """One site's part of a sample."""

    values: Values
    response: Floats
    """For Cox regression, whether the follow-up ended in the event."""
    time: Floats
    chosen: Bools
    """Among the eligible patients."""


class Sample(Frozen):
    """The eligible patients of one risk group whose response is known."""

    response: str
    """An outcome, a number or the treatment."""
    complete: tuple[str, ...] = ()
    """Patients who lack one of these variables are left out."""
    cohort: Literal["eligible", "training"] = "eligible"
    group: Group = "all"
    model: RiskModel | None = None
    since: float | None = None
    """Patients who left by this time, before the first event, add nothing to a Cox model."""
    until: float | None = None

    def check(self, study: Study, design: Design | None = None) -> None:
        """Raises ValueError unless the study names all of the variables for one regression."""
        named = {self.response, *self.complete}
        named |= {own.variable for own in design.covariates} if design else set()
        approved = [{own.outcome, *own.covariates} for own in study.regressions.values()]
        if comparison := study.comparison:
            approved.append({TREATMENT, *comparison.outcomes, *comparison.adjust_for})
        if not any(named <= own for own in approved):
            raise ValueError("the study has no such regression")

    def in_group(self, rows: Rows) -> Bools:
        if self.model is None or self.group == "all":
            return np.ones(len(rows.of("eligible")), bool)
        return np.equal(high_risk(rows, self.model, "eligible"), self.group == "high_risk")

    def of(self, rows: Rows) -> Observed:
        patients, values = rows.of("eligible"), values_of(rows)
        time: Floats = np.zeros(len(patients))
        if family_of(rows.study, self.response) == "cox":
            seen = FollowUp.of(patients, self.response).until(self.until or np.inf)
            time, response = seen.time, np.where(seen.known, seen.status == EVENT, np.nan)
        elif self.response in rows.study.outcomes:
            response = patients.labels[self.response].to_numpy()
        else:
            response = values[self.response]
        known = ~np.isnan([response, *(values[name] for name in self.complete)]).any(axis=0)
        known &= rows.mask(self.cohort)[rows.mask("eligible")]
        chosen = known & self.in_group(rows) & (self.since is None or time > self.since)
        own = {name: column[chosen] for name, column in values.items()}
        return Observed(own, response[chosen], time[chosen], chosen)

    def events(self, rows: Rows) -> Bools:
        """Among the eligible patients."""
        own = self.of(rows)
        event = np.zeros(len(own.chosen), bool)
        event[own.chosen] = own.response == 1
        return event


def jittered(random: np.random.Generator, size: int, spread: float) -> Floats:
    """A secret weight for each patient, which is 1 on average.

    Other tables sum the same variables over nearly the same patients, and the difference of two
    exact sums would describe the few who are in only one. With these weights it is lost in the
    rest. An empty cell stays empty, and a column that follows from others still does.
    """
    return random.gamma(spread**-2, spread**2, size) if spread else np.ones(size)


def hiding(patients: float) -> float:
    """The spread at which the weights move a sum by about two patients' values."""
    return min(0.5, 2 / max(patients, 1) ** 0.5)
