"""The patients analysis: the flow from screening to the cohorts, and the baseline tables."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.patients import census, flow, measurements, private, risks, sizes
from hepafed_shared.analyses.patients.baseline import Sums, Table
from hepafed_shared.analyses.patients.curves import Curve, curves
from hepafed_shared.analyses.patients.disclosure import Disclosure, decide, not_in_training
from hepafed_shared.analyses.patients.sizes import COHORTS, PARTS, Strata
from hepafed_shared.analyses.patients.strata import Group, group_names, threshold
from hepafed_shared.analyses.patients.tables import Baseline, Column
from hepafed_shared.disclosure.gate import Count, Gate, Measure
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.clinical.catalogue import characteristics
from hepafed_shared.study.columns import either
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Description:
    flow: flow.Flow
    by_cohort: Baseline | None = None
    by_arm: Baseline | None = None
    """None where its columns would give a few patients away."""
    threshold: Measure | None = None
    """The least predicted risk that is high."""
    arms: dict[str, Count | Absent] = field(default_factory=dict)
    """By name."""
    unknown_pooled: bool = False
    """Whether an arm takes those in."""
    analysed: dict[str, dict[Cohort, Count | Absent]] = field(default_factory=dict)
    """For each predicted outcome, the patients who have it recorded."""
    curves: dict[str, list[Curve]] = field(default_factory=dict)
    """By outcome, in a study without a model."""


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield from flow.releases(study, roles)
    noised = () if study.modelled else (private,)
    for module in noised if study.private else (sizes, census, measurements, risks):
        yield from module.releases(study, roles)


def run(plan: Plan, context: Context) -> Program[Description]:
    study = plan.study
    if study.private:
        return (yield from _noised(plan, context))
    traced, strata = yield from both(flow.trace(plan, context.sizes), sizes.size(plan, context))
    levels, outcomes = yield from both(
        census.count(plan, strata, characteristics(study)), census.take(plan, context, strata)
    )
    measured, followed = yield from both(
        measurements.measure(plan, levels), risks.follow(plan, outcomes)
    )
    sums = Sums(study, levels, measured, outcomes, followed)
    allowed = decide(study, outcomes, context.sizes)
    first, second = _by_cohort(sums, strata, allowed), _by_arm(sums, strata, allowed)
    # A treatment comparison draws its own curves, which these could be subtracted from.
    drawn = not (study.modelled or study.comparison)
    return Description(
        traced,
        first.figures() if first else None,
        second.figures() if second else None,
        threshold(study, strata.model) if strata.model else None,
        {**_arms(study, strata)},
        strata.host is not None,
        {name: _analysed(sums, strata, allowed, name) for name in study.predicted},
        curves(filter(None, [second, first])) if drawn else {},
    )


def _noised(plan: Plan, context: Context) -> Program[Description]:
    tracing, patients = flow.trace(plan, context.sizes), context.sizes.shown("training")
    if plan.study.modelled or not patients:
        return Description((yield from tracing))
    traced, (table, drawn) = yield from both(tracing, private.describe(plan, patients))
    return Description(traced, table, curves=drawn)


def _arms(study: Study, strata: Strata) -> dict[str, int]:
    """Each arm's patients by its name, which lists all that are counted in it."""
    if not (strata.described and strata.merged):
        return {}
    names, counts = [*group_names(study), "unknown"], strata.joined(strata.sizes).sum(axis=1)
    held = [
        [name for name, into in zip(names, strata.merged, strict=True) if into == arm]
        for arm in range(len(names))
    ]
    return {either(own): round(count) for own, count in zip(held, counts, strict=True) if own}


def _by_cohort(sums: Sums, strata: Strata, allowed: Disclosure) -> Table | None:
    shown = {cohort: size for cohort, size in strata.cohorts.items() if size}
    columns = [
        Column(
            c.capitalize() if sums.study.modelled else "All patients",
            size,
            c != "training" and "training" in shown,
        )
        for c, size in shown.items()
    ]
    places = [COHORTS.index(cohort) for cohort in shown]
    secret = not_in_training(sums.study, sums.outcomes) if "training" in shown else []
    return Table(sums, columns, places, allowed.by_cohort, secret) if shown else None


def _by_arm(sums: Sums, strata: Strata, allowed: Disclosure) -> Table | None:
    """Within the risk groups, unless those are too small to be described."""
    if allowed.by_arm is None or strata.merged is None:
        return None
    groups: list[Group] = ["high_risk", "low_risk"] if strata.model else ["all"]
    counts = strata.joined(strata.sizes if strata.model else strata.sizes.sum(axis=1)[:, None])
    arms = dict(zip(sorted(set(strata.merged)), _arms(sums.study, strata), strict=True))
    arms = {
        i: name for i, name in arms.items() if (i < 2 if sums.study.comparison else counts[i].any())
    }
    columns = {
        PARTS + risk * len(counts) + arm: Column(
            name, round(counts[arm, risk]), arm > min(arms), group
        )
        for risk, group in enumerate(groups)
        for arm, name in arms.items()
    }
    return Table(sums, list(columns.values()), list(columns), allowed.by_group or allowed.by_arm)


def _analysed(
    sums: Sums, strata: Strata, allowed: Disclosure, name: str
) -> dict[Cohort, Count | Absent]:
    """A patient who is censored before the horizon is analysed. One without a time is not."""
    gate, labels = Gate.of(sums.study), sums.outcomes.parts(name)[: len(COHORTS)]
    known = labels[:, 1:].sum(axis=1)
    if name in sums.followed.cuts:
        known = sums.followed.summaries(gate, name)[: len(COHORTS), 0]
    unknown = labels.sum(axis=1) - known
    told = allowed.by_cohort[name].missing_apart and not np.isnan(known).any()
    told = told and not gate.small(*unknown, *(labels[:, 0] - unknown))
    return {
        cohort: round(count) if lacking == 0 or told else gate.withheld
        for cohort, count, lacking in zip(COHORTS, known, unknown, strict=True)
        if strata.cohorts[cohort] != 0
    }


ANALYSIS = Analysis(
    releases, run, needs_predictions=lambda study: study.modelled and bool(study.comparison)
)
