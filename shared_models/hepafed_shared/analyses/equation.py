"""The model written out, where its kind has an equation. It asks nothing of the sites."""

from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.models.equation import Equation
from hepafed_shared.models.kind import risk_function
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, known


def run(plan: Plan, context: Context) -> Program[list[Equation]]:
    model, kind = context.trained.model, plan.study.model.kind
    return known(risk_function(plan.study, model.encoding, kind).equations(model.fitted[kind]))


ANALYSIS = Analysis(
    lambda study, roles: (),
    run,
    needs_predictions=lambda study: True,
    applies=lambda study: study.trains,
)
