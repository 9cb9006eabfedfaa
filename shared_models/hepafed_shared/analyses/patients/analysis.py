"""The patients analysis: the flow from screening to the cohorts, and the baseline tables."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.patients import census, flow, measurements, risks, sizes
from hepafed_shared.analyses.patients.baseline import Sums, Table
from hepafed_shared.analyses.patients.disclosure import Disclosure, decide
from hepafed_shared.analyses.patients.sizes import COHORTS, PARTS, Strata
from hepafed_shared.analyses.patients.strata import Group, threshold
from hepafed_shared.analyses.patients.tables import Baseline, Column
from hepafed_shared.disclosure.gate import Count, Gate, Measure
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.clinical.catalogue import characteristics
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
    """By name. Those of no known arm have the empty one."""
    unknown_pooled: bool = False
    """Whether an arm takes those in."""
    analysed: dict[str, dict[Cohort, Count | Absent]] = field(default_factory=dict)
    """For each predicted outcome, the patients who have it recorded."""


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield from flow.releases(study, roles)
    for module in () if study.private else (sizes, census, measurements, risks):
        yield from module.releases(study, roles)


def run(plan: Plan, context: Context) -> Program[Description]:
    study = plan.study
    if study.private:
        return Description((yield from flow.trace(plan, context.sizes)))
    traced, strata = yield from both(flow.trace(plan, context.sizes), sizes.size(plan, context))
    levels, outcomes = yield from both(
        census.count(plan, strata, characteristics(study)), census.take(plan, context, strata)
    )
    measured, followed = yield from both(
        measurements.measure(plan, levels), risks.follow(plan, outcomes)
    )
    sums, allowed = (
        Sums(study, levels, measured, outcomes, followed),
        decide(study, outcomes, context.sizes),
    )
    arms = {}
    if strata.described:
        counts = strata.joined(strata.sizes).sum(axis=1)
        arms = {
            name: round(n) for name, n in zip([*allowed.arm_names(study), ""], counts, strict=True)
        }
    return Description(
        traced,
        _by_cohort(sums, strata, allowed),
        _by_arm(sums, strata, allowed),
        threshold(study, strata.model) if strata.model else None,
        {**arms},
        strata.host is not None,
        {name: _analysed(sums, strata, allowed, name) for name in study.predicted},
    )


def _by_cohort(sums: Sums, strata: Strata, allowed: Disclosure) -> Baseline | None:
    shown = {cohort: size for cohort, size in strata.cohorts.items() if size}
    columns = [
        Column(c, size, c != "training" and "training" in shown) for c, size in shown.items()
    ]
    places = [COHORTS.index(cohort) for cohort in shown]
    return Table(sums, columns, places, allowed.by_cohort).figures() if shown else None


def _by_arm(sums: Sums, strata: Strata, allowed: Disclosure) -> Baseline | None:
    """Within the risk groups, unless those are too small to be described."""
    if allowed.by_arm is None:
        return None
    groups: list[Group] = ["high_risk", "low_risk"] if strata.model else ["all"]
    counts = strata.joined(strata.sizes if strata.model else strata.sizes.sum(axis=1)[:, None])
    columns = {
        PARTS + risk * len(counts) + arm: Column(name, round(counts[arm, risk]), arm > 0, group)
        for risk, group in enumerate(groups)
        for arm, name in enumerate(allowed.arm_names(sums.study))
    }
    lines = allowed.by_group or allowed.by_arm
    return Table(sums, list(columns.values()), list(columns), lines).figures()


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


ANALYSIS = Analysis(releases, run, needs_predictions=lambda study: study.comparison is not None)
