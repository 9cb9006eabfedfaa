"""The report's section on the treatment comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hepafed_server.report.findings import Finding, Part, Section, Table
from hepafed_shared.analyses import horizons
from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.patients import census
from hepafed_shared.analyses.patients.disclosure import decide
from hepafed_shared.analyses.patients.strata import GROUPS, arm_names
from hepafed_shared.analyses.treatment import figures, private, program, tables, wording
from hepafed_shared.analyses.treatment.curves import panels
from hepafed_shared.analyses.treatment.effects import UNTIMED, Effect, Effects
from hepafed_shared.analyses.treatment.landmarks import Landmark
from hepafed_shared.analyses.treatment.population import comparison_of, horizon_of
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    if study.comparison:
        yield from (private if study.private else program).releases(study, roles)


def run(plan: Plan, context: Context) -> Program[Sequence[Finding]]:
    study = plan.study
    if study.comparison is None:
        return []
    effects, parts = yield from (_private if study.private else _exact)(plan, context)
    untimed = dict.fromkeys(GROUPS, Effect.absent(UNTIMED))
    results = {
        outcome: {group: own.results() for group, own in effects.get(outcome, untimed).items()}
        for outcome in study.comparison.outcomes
    }
    headline = wording.headline(study, effects) if effects else ""
    parts = [wording.CAUTION, *parts]
    return [Finding("Treatment comparison", parts, {"comparison": results}, headline, ("6c",))]


def _exact(plan: Plan, context: Context) -> Program[tuple[Effects, list[Part]]]:
    study, min_cell = plan.study, plan.study.privacy.min_cell
    counts, compared = yield from both(
        census.take(plan, context),
        program.compare(plan, context.trained.model.only(study.model.kind)),
    )
    allowed = decide(study, counts, context.sizes)
    sized = allowed.by_arm is not None, allowed.by_group is not None
    effects: Effects = {}
    for outcome, table in compared.tables.items():
        column = horizons.sharing_a_column(study, outcome)
        landmarks = [Landmark.of(study, counts, allowed, name) for name in column]
        earlier = [name for name in effects if name in column]
        for name in earlier:
            told = (
                bool(effects[name]["all"].panel.events),
                bool(effects[name]["low_risk"].panel.events),
            )
            landmarks.append(Landmark(compared.tables[name].in_the_end, told, told))
        # One column has one set of curves, as two could be subtracted from each other.
        marks = compared.timelines[outcome].marks[: 0 if earlier else None]
        shown = panels(table, marks, landmarks, sized, allowed.host, min_cell)
        effects[outcome] = {g: Effect.of(compared, outcome, g, shown[g], min_cell) for g in GROUPS}

    modelled, patients = counts.sizes("modelled")[:2, 0], counts.sizes("eligible")[:2].sum()
    untrained = [name for name, size in zip(arm_names(study), modelled, strict=True) if not size]
    parts: list[Part] = [wording.overlap(context.sizes, untrained)]
    if effects:
        lacking = None
        if spread := compared.groups["all"].spread:
            lacking = wording.upper_share(patients - sum(spread.patients), patients, min_cell)
        parts += [wording.method(study, lacking), tables.hazard_ratios(study, effects)]
    parts += [figures.kaplan_meier(study, outcome, own) for outcome, own in effects.items()]
    if comparison_of(study).adjust_for:
        parts += [tables.cox_models(study, compared, name, own) for name, own in effects.items()]
    if differences := tables.differences(study, compared):
        parts += [figures.balance(study, differences), tables.balance(study, differences)]
    if others := [name for name in study.outcomes if name not in effects]:
        parts.append(tables.other_outcomes(study, others, counts, allowed))
    return effects, parts


def _private(plan: Plan, context: Context) -> Program[tuple[Effects, list[Part]]]:
    study, absent = plan.study, Effect.absent(private.LEFT_OUT)
    outcomes = program.timed_outcomes(study)
    ratios = yield from together({name: private.rate_ratio(plan, name) for name in outcomes})
    effects: Effects = {
        outcome: dict.fromkeys(GROUPS, absent) | {"all": replace(absent, crude=ratio)}
        for outcome, ratio in ratios.items()
    }
    parts: list[Part] = [
        "Under differential privacy only a crude comparison of all patients is kept, the training "
        "cohort among them. The risk groups, Kaplan-Meier curves, log-rank tests, Cox models, "
        "weighting and adverse events are left out, as the budget cannot support them."
    ]
    if ratios:
        reference, treated = arm_names(study)
        rows = [[study.label(o), f"{horizon_of(study, o):g}", f"{r}"] for o, r in ratios.items()]
        note = (
            "The ratio of events per time at risk, which is the hazard ratio if hazards are "
            "constant. Nothing is adjusted for. The 95% intervals include the privacy noise."
        )
        columns = ["Outcome", f"Follow-up, {study.data.time_unit or 'time'}", "Crude hazard ratio"]
        parts.append(Table("hazard-ratios", f"{treated} against {reference}", columns, rows, note))
    return effects, parts


ANALYSIS = Analysis(releases, run, needs_predictions=lambda study: True)
SECTION = Section[Sequence[Finding]](lambda study, roles, findings: findings, 30)
