"""What is compared: the outcomes, their follow-up and the groups of patients."""

from hepafed_shared.analyses.patients.strata import GROUPS, Group
from hepafed_shared.analyses.regression.fitting import NO_EVENTS
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.clinical_sections import Comparison
from hepafed_shared.study.schema import Study

ONE_ARM = Absent.because("all patients had the same treatment")


def comparison_of(study: Study) -> Comparison:
    if study.comparison is None:
        raise ValueError("the study compares no treatments")
    return study.comparison


def groups_of(study: Study) -> list[Group]:
    """Only a study with a model has risk groups."""
    return list(GROUPS) if study.modelled else ["all"]


def horizon_of(study: Study, outcome: str) -> float:
    """The outcome's own horizon, or the end of the follow-up where that comes first."""
    end = comparison_of(study).follow_up
    return min(study.outcomes[outcome].horizon or end, end)


def followed_until(study: Study) -> dict[str, float]:
    """The outcomes that need a life table: the compared ones, and any other with a horizon."""
    comparison = comparison_of(study)
    compared = {
        name: comparison.follow_up for name in comparison.outcomes if study.outcomes[name].timed
    }
    horizons = {name: own.horizon for name, own in study.outcomes.items() if own.horizon}
    return compared | {name: end for name, end in horizons.items() if name not in compared}


def incomparable(gate: Gate, patients: Floats, events: Floats) -> Absent | None:
    """Why two arms cannot be compared. A standard error would give back a few events."""
    if gate.small(*patients, *events):
        return gate.withheld
    if not any(patients):
        return Absent.because("there are no such patients")
    if not all(patients):
        return ONE_ARM
    if not all(events):
        return Absent.because("separation, as one arm has no events") if any(events) else NO_EVENTS
    return None
