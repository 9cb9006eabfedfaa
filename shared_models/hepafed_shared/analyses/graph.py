"""What is published of the graph model: its groups' graphs, and the map between outcomes."""

from dataclasses import dataclass

from hepafed_shared.analyses import outcome_map
from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.outcome_map import OutcomeMap
from hepafed_shared.models.graph.graphs import Graphs
from hepafed_shared.models.graph.layout import Layout
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program


@dataclass(frozen=True)
class GraphResult:
    graphs: Graphs | None
    outcome_map: OutcomeMap | None


def run(plan: Plan, context: Context) -> Program[GraphResult]:
    layout, trained, stacked = Layout.of(plan.study), context.trained, None
    graphs = Graphs.of(layout, trained.model.encoding.context) if layout.settings.graph else None
    if not outcome_map.left_out(plan.study):
        stacked = yield from outcome_map.fit_outcome_map(plan, trained.model, trained.base_rates)
    return GraphResult(graphs, stacked)


ANALYSIS = Analysis(
    outcome_map.releases,
    run,
    needs_predictions=lambda study: True,
    applies=lambda study: study.trains and study.model.kind == "graph",
)
