"""The report's section on the patients."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from hepafed_server.report.drawing import fitted
from hepafed_server.report.findings import Finding, Part, Section
from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.patients import baseline, census, flow
from hepafed_shared.analyses.patients.diagram import flow_figure
from hepafed_shared.analyses.patients.disclosure import decide
from hepafed_shared.analyses.patients.measurements import Measurements
from hepafed_shared.analyses.patients.strata import risk_outcome, threshold
from hepafed_shared.disclosure import cells
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.protocol.release import Release
from hepafed_shared.study.clinical.eligibility import in_words
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    yield from flow.releases(study, roles)
    yield from census.releases(study, roles)


def run(plan: Plan, context: Context) -> Program[Sequence[Finding]]:
    study, sizes = plan.study, context.sizes
    traced, (counts, measured) = yield from both(
        flow.trace(plan, sizes),
        both(census.take(plan, context), census.take(plan, context, Measurements)),
    )
    arms: list[str] = []
    tables: list[Part] = []
    if study.private:
        tables.append(
            "The tables of baseline characteristics are left out: under differential privacy "
            "their hundreds of figures would be mostly noise, or take the model's budget."
        )
    else:
        allowed = decide(study, counts, sizes)
        if allowed.cohorts:
            tables.append(baseline.by_cohort(study, counts, measured, allowed, sizes))
        if study.comparison:
            least = threshold(study, context.trained.model)
            tables.append(
                f"High risk is a predicted risk of {least:.1%} or more, "
                f"the model's threshold, for this outcome: {study.label(risk_outcome(study))}."
            )
            tables.append(baseline.by_treatment(study, counts, measured, allowed))
        if allowed.by_arm:
            names = [*allowed.arm_names(study), "Treatment unknown, left out"]
            by_arm = zip(names, allowed.as_shown(counts).sizes("eligible").sum(axis=1), strict=True)
            arms = [f"   {fitted(name, 40, 1)}: {size:,.0f}" for name, size in by_arm if size]

    rules = "; ".join(in_words(study, name) for name in study.eligibility)
    opening = f"Patients were excluded for: {rules}." if rules else "No patient was excluded."
    results = {key: value for key, value in asdict(traced).items() if key != "noise"}
    if None in results.values():
        noisy = "withheld: too few patients for the privacy noise"
        results["reason"] = noisy if study.private else cells.reason(study.privacy.min_cell)
    parts = [opening, flow_figure(plan, traced, sizes, arms), *tables]
    tripod = ("6b", "20a") if study.private else ("6b", "20a", "20b", "20c")
    return [Finding("Patients", parts, {"flow": results}, tripod=tripod)]


ANALYSIS = Analysis(releases, run, needs_predictions=lambda study: study.comparison is not None)
SECTION = Section[Sequence[Finding]](lambda study, roles, findings: findings, 10)
