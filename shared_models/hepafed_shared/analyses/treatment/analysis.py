"""The treatment comparison: its result, and what of the program's sums may enter it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from hepafed_shared.analyses import horizons
from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.patients import census
from hepafed_shared.analyses.patients.disclosure import decide
from hepafed_shared.analyses.patients.strata import GROUPS, Group, arm_names
from hepafed_shared.analyses.treatment import private, program
from hepafed_shared.analyses.treatment.curves import panels
from hepafed_shared.analyses.treatment.effects import Effect, Effects, Proportions
from hepafed_shared.analyses.treatment.horizon_counts import HorizonCount
from hepafed_shared.analyses.treatment.population import terms_of
from hepafed_shared.analyses.treatment.program import Compared
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count, Gate, Label, Measure, Measures
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class TreatmentEffects:
    effects: Effects
    """Of the outcomes that have a time."""
    proportions: dict[str, dict[Group, Proportions | None]] = field(default_factory=dict)
    counted_as: list[Label] = field(default_factory=list)
    """The arms' names in `proportions`, where one may take in the patients of no known arm."""
    balance: dict[Group, Measures] = field(default_factory=dict)
    incomplete: Measure | None = None
    """A bound on the share of patients who lack a covariate."""
    trained_on: Count | None = None
    untrained_arms: list[Label] = field(default_factory=list)


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    return (private.releases if study.private else program.releases)(study, roles)


def run(plan: Plan, context: Context) -> Program[TreatmentEffects]:
    study, gate = plan.study, Gate.of(plan.study)
    if study.private:
        return (yield from _private(plan))
    counts, compared = yield from both(
        census.take(plan, context),
        program.compare(plan, context.trained.model.only(study.model.kind)),
    )
    allowed = decide(study, counts, context.sizes)
    sized = allowed.by_arm is not None, allowed.by_group is not None
    effects: Effects = {}
    for outcome, table in compared.tables.items():
        column = horizons.sharing_a_column(study, outcome)
        known = [HorizonCount.of(study, counts, allowed, name) for name in column]
        earlier = [name for name in effects if name in column]
        for name in earlier:
            overall, grouped = (bool(effects[name][g].panel.events) for g in ("all", "low_risk"))
            told = overall, grouped
            known.append(HorizonCount(compared.tables[name].in_the_end, told, told))
        # One column has one set of curves, as two could be subtracted from each other.
        marks = compared.timelines[outcome].marks[: 0 if earlier else None]
        shown = panels(table, marks, known, sized, allowed.host, gate)
        effects[outcome] = {g: Effect.of(study, compared, outcome, g, shown[g]) for g in GROUPS}

    modelled, patients = counts.sizes("modelled")[:2, 0], counts.sizes("eligible")[:2].sum()
    incomplete, grain = None, 2 * gate.min_cell
    if spread := compared.groups["all"].spread:
        # A bound only: Table 1's missing values nearly add up to the count.
        most = ((patients - sum(spread.patients)) // grain + 1) * grain
        incomplete = min(1.0, math.ceil(100 * most / max(patients, 1)) / 100)
    return TreatmentEffects(
        effects,
        {
            name: {group: Proportions.of(counts, allowed, name, group) for group in GROUPS}
            for name in study.outcomes
            if name not in effects
        },
        allowed.arm_names(study),
        _differences(study, compared),
        incomplete,
        context.sizes.shown("training"),
        [name for name, size in zip(arm_names(study), modelled, strict=True) if not size],
    )


def _differences(study: Study, compared: Compared) -> dict[Group, Floats]:
    """Each term's standardized difference before and after weighting. NaN is not shown."""
    terms, gate, found = terms_of(study), Gate.of(study), {}
    for group, adjusted in compared.groups.items():
        if (spread := adjusted.spread) is None or min(spread.patients) < max(gate.min_cell, 2):
            continue
        after = spread.differences(adjusted.weighted) * (1 if adjusted.weighted else np.nan)
        found[group] = np.array([spread.differences(), after]).round(2) + 0.0
        for column, term in enumerate(terms):
            with_level = np.rint(spread.sums[:, 1, column])
            if term.level and gate.small(*with_level, *(spread.patients - with_level)):
                found[group][:, column] = np.nan
    return found


def _private(plan: Plan) -> Program[TreatmentEffects]:
    outcomes, absent = program.timed_outcomes(plan.study), Effect.absent(private.LEFT_OUT)
    ratios = yield from together({name: private.rate_ratio(plan, name) for name in outcomes})
    groups = dict.fromkeys(GROUPS, absent)
    return TreatmentEffects(
        {o: groups | {"all": replace(absent, crude=r)} for o, r in ratios.items()}
    )


ANALYSIS = Analysis(releases, run, lambda study: True, lambda study: study.comparison is not None)
