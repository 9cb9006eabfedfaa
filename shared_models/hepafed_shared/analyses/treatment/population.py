"""The patients who are compared, their follow-up and their covariates."""

from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.patients.strata import Group, baseline, high_risk
from hepafed_shared.arrays import Array, Bools, Floats, Frozen
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.clinical_sections import Comparison
from hepafed_shared.study.columns import Number
from hepafed_shared.study.schema import Study

NO_EVENTS = Absent.because("there are no events")


def comparison_of(study: Study) -> Comparison:
    if study.comparison is None:
        raise ValueError("the study compares no treatments")
    return study.comparison


def horizon_of(study: Study, outcome: str) -> float:
    """The outcome's own horizon, or the end of the follow-up where that comes first."""
    end = comparison_of(study).follow_up
    return min(study.outcomes[outcome].horizon or end, end)


@dataclass(frozen=True)
class Term:
    """A column of the regressions: a number, or one level of a category against its first."""

    variable: str
    name: str
    title: str
    """The name with what a hazard ratio is for."""
    level: int | None = None
    low: float = 0.0
    width: float = 1.0
    """Sites scale a number by its declared range."""
    per: float = 1.0
    """The step in a number that its hazard ratio is given for."""


def terms_of(study: Study) -> list[Term]:
    terms, known = [], characteristics(study)
    for name in comparison_of(study).adjust_for:
        variable = known[name]
        title = variable.label or name
        if isinstance(variable, Number):
            low, high = variable.range
            per = 10.0 ** np.floor(np.log10((high - low) / 10.5))
            per = max(per, 1.0) if high - low > 2 else per
            step = f"{per:g} {variable.unit or ''}".replace(" 10^", " × 10^").strip()
            terms.append(
                Term(name, title, f"{title}, per {step}", None, low, high - low, float(per))
            )
        else:
            first, *others = variable.levels
            terms += [
                Term(name, f"{title}: {v}", f"{title}: {v} vs {first}", i)
                for i, v in enumerate(others, 1)
            ]
    return terms


def covariates(rows: Rows) -> Floats:
    """For each eligible patient, each term from 0 to 1 and then the treatment. NaN is missing."""

    def compute() -> Floats:
        table, columns = baseline(rows, "eligible"), []
        for term in terms_of(rows.study):
            column = table[term.variable].to_numpy()
            if term.level is not None:
                column = np.where(np.isnan(column), np.nan, column == term.level)
            columns.append(np.clip((column - term.low) / term.width, 0, 1))
        return np.column_stack([*columns, rows.of("eligible").treated])

    return rows.cached(covariates, compute)


def follow_up(rows: Rows, outcome: str) -> tuple[Floats, Bools]:
    """Each eligible patient's time, and whether it ended in the event within the follow-up.

    Where either is unknown the time is -1: the patient leaves before anything happens.
    """
    patients, end = rows.of("eligible"), comparison_of(rows.study).follow_up
    time, event = patients.times[outcome].to_numpy(), patients.events[outcome].to_numpy()
    time = np.where(np.isnan(time + event), -1, time)
    return np.minimum(time, end), (event == 1) & (time >= 0) & (time <= end)


def incomparable(gate: Gate, patients: Floats, events: Floats) -> Absent | None:
    """Why two arms cannot be compared. A standard error would give back a few events."""
    if gate.small(*patients, *events):
        return gate.withheld
    if not any(patients):
        return Absent.because("there are no such patients")
    if not all(patients):
        return Absent.because("all patients had the same treatment")
    if not all(events):
        return Absent.because("separation, as one arm has no events") if any(events) else NO_EVENTS
    return None


class Population(Frozen):
    """The eligible patients of one risk group whose treatment and covariates are all known."""

    group: Group = "all"
    model: RiskModel | None = None

    def mask(self, rows: Rows) -> Bools:
        complete: Bools = ~np.isnan(covariates(rows).sum(axis=1))
        if self.model is None or self.group == "all":
            return complete
        high = high_risk(rows, self.model, "eligible")
        return complete & (high if self.group == "high_risk" else ~high)


class Scaling(Frozen):
    """Centres and scales the covariates, so that the sums keep their precision."""

    centre: Array
    scale: Array

    def apply(self, table: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return (table - self.centre) / self.scale

    def check(self, study: Study) -> None:
        if not self.centre.shape == self.scale.shape == (len(terms_of(study)) + 1,):
            raise ValueError("the scaling does not fit the study's covariates")
