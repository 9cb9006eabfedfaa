"""The graph model's other three explanations (Abolhasani et al., figures 4, 6 and 7)."""

from collections.abc import Iterator
from itertools import compress

import pandas as pd
from markupsafe import Markup
from scipy.special import expit

from hepafed.scoring.assessment import GraphViews, Removal, Shift
from hepafed.scoring.history import as_in_training, histories, without
from hepafed.scoring.predictor import Predictor
from hepafed_server.report.drawing import PHONE_WIDTH, Canvas
from hepafed_server.report.graph_drawing import draw_graph
from hepafed_server.report.rendering import drawn, inline, svg
from hepafed_shared.analyses.outcome_map import OutcomeMap
from hepafed_shared.arrays import Bools
from hepafed_shared.models.graph.network import GraphNetwork


def graph_views(predictor: Predictor, values: pd.DataFrame, prior: Bools) -> GraphViews | None:
    """`values` has one row, and `prior` marks the outcomes that it has had."""
    network = predictor.function
    if not isinstance(network, GraphNetwork):
        return None
    removed = dict(_removed(network, values))
    own, *others = expit(predictor.log_odds(pd.concat([values, *removed.values()])))
    at_risk = list(compress(predictor.outcomes, ~prior))
    removals = [
        Removal(
            name=name,
            label=predictor.study.label(name),
            changes=dict(zip(at_risk, (risks - own)[~prior], strict=True)),
        )
        for name, risks in zip(removed, others, strict=True)
    ]
    removals.sort(key=lambda removal: -max(map(abs, removal.changes.values()), default=0))
    outcome_map, group = OutcomeMap.of(predictor.bundle.results), network.layout.group_of(values)[0]
    by_outcome = dict(zip(predictor.outcomes, own, strict=True))
    shifts = {} if isinstance(outcome_map, str) else outcome_map.shifts(by_outcome)
    return GraphViews(
        group=network.layout.group_label(group),
        own_graph=bool(network.graphs and network.graphs.own[group]),
        removals=tuple(removals),
        outcome_map=tuple(
            Shift(source=source, destination=destination, change=change)
            for (source, destination), change in shifts.items()
            if source in at_risk and destination in at_risk
        ),
        no_outcome_map=outcome_map if isinstance(outcome_map, str) else None,
    )


def drawn_graphs(predictor: Predictor, values: pd.DataFrame, name: str) -> list[Markup]:
    """The patient's graph and their group's, on one scale. Neither, for a model without graphs."""
    network = predictor.function
    if not isinstance(network, GraphNetwork) or not network.graphs:
        return []
    values = as_in_training(predictor.study, values)
    layout, own = network.layout, network.patient_edges(values)[0]
    shared = network.graphs.edges[layout.group_of(values)[0]]
    widest = float(max(own.max(), shared.max()))

    def patient(figure: Canvas) -> None:
        draw_graph(figure.subplots(), layout.labels, own, layout.presence(values)[0], widest)

    def group(figure: Canvas) -> None:
        draw_graph(figure.subplots(), layout.labels, shared, widest=widest)

    drawings = []
    for draw in (patient, group):
        with drawn(draw, (PHONE_WIDTH, 0.2 + 0.24 * len(layout.labels))) as figure:
            drawings.append(inline(svg(figure), f"{name.encode().hex()}-{draw.__name__}"))
    return drawings


def _removed(network: GraphNetwork, values: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The patient without each comorbidity that they have, whether or not it is a node."""
    study = network.study
    conditions = study.records.conditions if study.records else {}
    for name in dict.fromkeys([*network.layout.nodes, *conditions]):
        members = conditions[name].includes if name in conditions else ()
        if values[name].iloc[0] != 1 or values[list(members)].any(axis=None):
            continue  # One that follows from another cannot be removed alone.
        recorded = name in histories(study)
        yield (
            name,
            without(study, values, name) if recorded else network.layout.without(values, name),
        )
