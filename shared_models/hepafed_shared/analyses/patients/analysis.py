"""The patients analysis: the flow from screening to the cohorts, and the baseline tables."""

from dataclasses import dataclass

from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.patients import baseline, census, flow
from hepafed_shared.analyses.patients.disclosure import decide
from hepafed_shared.analyses.patients.measurements import Measurements
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both


@dataclass(frozen=True)
class Description:
    flow: flow.Flow
    by_cohort: baseline.Baseline | None = None
    by_treatment: baseline.ByTreatment | None = None


def run(plan: Plan, context: Context) -> Program[Description]:
    study = plan.study
    traced, sums = yield from both(
        flow.trace(plan, context.sizes),
        both(census.take(plan, context), census.take(plan, context, Measurements)),
    )
    if study.private:
        return Description(traced)
    allowed = decide(study, sums[0], context.sizes)
    return Description(
        traced,
        baseline.by_cohort(study, *sums, allowed, context) if allowed.cohorts else None,
        baseline.by_treatment(study, *sums, allowed, context) if study.comparison else None,
    )


ANALYSIS = Analysis(
    lambda study, roles: [*flow.releases(study, roles), *census.releases(study, roles)],
    run,
    needs_predictions=lambda study: study.comparison is not None,
)
