"""The sets of events that a study totals a variable over, and which of them gives way.

A Cox model's gradient and curvature add up to each column's total over its events. Two such totals,
over events that differ by a few, would describe those few. So each sample is counted against the
ones before it here, and is jittered if it is that near to one.
"""

from collections.abc import Collection, Iterator

from hepafed_shared.analyses.patients.strata import GROUPS, Group
from hepafed_shared.analyses.regression.sample import TREATMENT, Sample, family_of
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.study.regressions import Regression
from hepafed_shared.study.schema import Study


def imputes(study: Study, model: Regression) -> bool:
    return model.missing != "complete" and not study.private


def sample_of(study: Study, model: Regression) -> Sample:
    complete = () if imputes(study, model) else model.covariates
    return Sample(response=model.outcome, complete=complete, until=model.follow_up)


def compared_sample(study: Study, response: str, group: Group, model: RiskModel | None) -> Sample:
    assert study.comparison
    return Sample(
        response=response,
        complete=(*study.comparison.adjust_for, TREATMENT),
        group=group,
        model=None if group == "all" else model,
        until=study.comparison.follow_up if family_of(study, response) == "cox" else None,
    )


def ahead_of(study: Study, sample: Sample, variables: Collection[str]) -> tuple[Sample, ...]:
    """The samples that a Cox model of these variables gives way to."""
    found = []
    for other, summed in _totalled(study, sample.model):
        if _key(other) == _key(sample) and set(summed) >= set(variables):
            break
        if set(summed) & set(variables):
            found.append(other)
    return tuple(found)


def _key(sample: Sample) -> object:
    return sample.model_dump(exclude={"model"})


def _totalled(study: Study, model: RiskModel | None) -> Iterator[tuple[Sample, Collection[str]]]:
    """The model and the baseline tables come first, as they cannot be jittered."""
    for name in study.predicted if study.trains and study.model.kind == "cox" else ():
        for until in None, study.outcomes[name].horizon:
            yield Sample(response=name, cohort="training", until=until), study.inputs
    if (name := study.description.group_by or "") in study.outcomes:
        yield Sample(response=name), study.columns
    if (comparison := study.comparison) and comparison.adjust_for:
        for group in list(GROUPS)[: None if model else 1]:
            for name in (own for own in comparison.outcomes if study.outcomes[own].timed):
                sample = compared_sample(study, name, group, model)
                yield sample, sample.complete
    for own in study.regressions.values():
        if family_of(study, own.outcome) == "cox" and not own.adjust_for_site:
            yield sample_of(study, own), own.covariates
