"""The treatment comparison: its result, and what of the program's sums may enter it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hepafed_shared.analyses import horizons
from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.patients import census
from hepafed_shared.analyses.patients.census import Census
from hepafed_shared.analyses.patients.disclosure import Disclosure, decide
from hepafed_shared.analyses.patients.strata import Group, arm_names
from hepafed_shared.analyses.treatment import private, program
from hepafed_shared.analyses.treatment.balance import Difference
from hepafed_shared.analyses.treatment.curves import panels
from hepafed_shared.analyses.treatment.effects import Effect
from hepafed_shared.analyses.treatment.horizon_counts import HorizonCount
from hepafed_shared.analyses.treatment.life_table import RISKS
from hepafed_shared.analyses.treatment.population import comparison_of, groups_of
from hepafed_shared.analyses.treatment.program import Compared
from hepafed_shared.analyses.treatment.risks import Risks
from hepafed_shared.disclosure.gate import Count, Gate, Label, Measure
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

Effects = dict[str, dict[Group, Effect]]


@dataclass(frozen=True)
class TreatmentEffects:
    effects: Effects
    """On the compared outcomes that have a time, by outcome and group."""
    risks: dict[str, dict[Group, Risks]]
    """Of every other outcome."""
    counted_as: list[Label] = field(default_factory=list)
    """The arms' names in `risks`, where one may take in the patients of no known arm."""
    followed: dict[str, Measure] = field(default_factory=dict)
    """For each of `effects`, a round time by which the follow-up or the events had ended."""
    balance: dict[Group, list[Difference]] = field(default_factory=dict)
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
    model = context.given.model.only(study.model.kind) if context.given else None
    counts, compared = yield from both(census.take(plan, context), program.compare(plan, model))
    allowed = decide(study, counts, context.sizes)
    effects = _effects(study, compared, counts, allowed)

    modelled, patients = counts.sizes("modelled")[:2, 0], counts.sizes("eligible")[:2].sum()
    incomplete, grain = None, 2 * gate.min_cell
    if (complete := compared.groups["all"].complete) is not None:
        # A bound only: Table 1's missing values nearly add up to the count.
        most = ((patients - complete) // grain + 1) * grain
        incomplete = min(1.0, math.ceil(100 * most / max(patients, 1)) / 100)
    return TreatmentEffects(
        effects,
        {
            name: {g: _risks(study, compared, counts, allowed, name, g) for g in compared.groups}
            for name in study.outcomes
            if name not in effects
        },
        allowed.arm_names(study),
        {name: compared.tables[name].followed for name in effects},
        {group: own.balance for group, own in compared.groups.items() if own.balance},
        incomplete,
        context.sizes.shown("training"),
        [name for name, size in zip(arm_names(study), modelled, strict=True) if not size],
    )


def _effects(study: Study, compared: Compared, counts: Census, allowed: Disclosure) -> Effects:
    sized = [allowed.by_arm is not None, allowed.by_group is not None][: len(compared.groups)]
    effects: Effects = {}
    for outcome in (name for name in comparison_of(study).outcomes if name in compared.tables):
        column = horizons.sharing_a_column(study, outcome)
        known = [HorizonCount.of(study, counts, allowed, name, outcome) for name in column]
        earlier = [name for name in effects if name in column]
        for name in earlier:
            overall, *grouped = (bool(own.panel.events) for own in effects[name].values())
            told = overall, any(grouped)
            known.append(HorizonCount(compared.tables[name].in_the_end, told, told))
        # One column has one set of curves, as two could be subtracted from each other.
        shown = panels(
            compared.tables[outcome], not earlier, known, sized, allowed.host, Gate.of(study)
        )
        effects[outcome] = {
            g: Effect.of(study, compared, outcome, g, own) for g, own in shown.items()
        }
    return effects


def _risks(
    study: Study,
    compared: Compared,
    counts: Census,
    allowed: Disclosure,
    outcome: str,
    group: Group,
) -> Risks:
    gate, layout = Gate.of(study), allowed.by_arm if group == "all" else allowed.by_group
    if not layout or not layout[outcome].informative:
        found = Risks.absent(gate.withheld)
    elif horizon := study.outcomes[outcome].horizon:
        found = Risks.at_horizon(gate, compared.tables[outcome], group, horizon)
    else:
        labels = counts.of["eligible"][outcome][:2, RISKS[group]].sum(axis=1)
        found = Risks.counted(labels, layout[outcome].missing_apart)
    if outcome in comparison_of(study).outcomes:
        return found.with_ratios(study, compared, outcome, group)
    return found


def _private(plan: Plan) -> Program[TreatmentEffects]:
    study, effect = plan.study, Effect.absent(private.LEFT_OUT)
    outcomes, groups = comparison_of(study).outcomes, groups_of(study)
    found = yield from together({name: private.crude_ratio(plan, name) for name in outcomes})
    result = TreatmentEffects({}, {})
    for name, crude in found.items():
        ratios = dict.fromkeys(groups, effect.ratios)
        ratios["all"] = replace(effect.ratios, crude=crude)
        if study.outcomes[name].timed:
            result.effects[name] = {g: replace(effect, ratios=own) for g, own in ratios.items()}
        else:
            risks = replace(Risks.absent(private.LEFT_OUT), weighted_difference=private.LEFT_OUT)
            result.risks[name] = {g: replace(risks, ratios=own) for g, own in ratios.items()}
    return result


ANALYSIS = Analysis(
    releases,
    run,
    needs_predictions=lambda study: len(groups_of(study)) > 1,
    applies=lambda study: study.comparison is not None,
)
