"""The report's section on the groups' graphs, the influence factors and the outcome map."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from hepafed_server.report.drawing import Canvas, fitted, on_phone, panels
from hepafed_server.report.findings import Figure, Finding, Part, Section, Table
from hepafed_server.report.graph_drawing import draw_graph
from hepafed_shared.analyses import outcome_map
from hepafed_shared.analyses.graph import GraphResult
from hepafed_shared.models.graph.graphs import Graphs
from hepafed_shared.models.graph.layout import Layout
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_UNSEEN = 1e-9
"""A factor this small comes from counts that were all rounded to zero."""


def write(study: Study, roles: Roles, found: GraphResult) -> list[Finding]:
    layout = Layout.of(study)
    parts: list[Part] = []
    results: dict[str, Any] = {"nodes": list(layout.nodes), "targets": list(layout.targets)}
    if graphs := found.graphs:
        parts += _graph_parts(study, layout, graphs)
        results["groups"] = [
            {
                "label": layout.group_label(group),
                "own_graph": bool(graphs.own[group]),
                "influence": graphs.influence[group].tolist(),
                "edges": graphs.edges[group].tolist(),
            }
            for group in range(layout.overall + 1)
        ]
    if (stacked := found.outcome_map) is None:
        reason = outcome_map.left_out(study)
        parts.append(f"The map between outcomes is left out: {reason}.")
        results |= {"outcome_map": None, "outcome_map_reason": reason}
    else:
        parts.append(_map_table(study, stacked))
        results["outcome_map"] = stacked.model_dump()
    return [Finding("Comorbidity graphs", parts, {"graph": results})]


def _graph_parts(study: Study, layout: Layout, graphs: Graphs) -> list[Part]:
    grain = 2 * study.privacy.min_cell
    source = "counts that carry privacy noise" if study.private else "the sites' summed counts"
    source += f", rounded to the nearest {grain}" if study.privacy.min_cell > 1 else ""
    groups = range(layout.overall if layout.splits else 0)
    drawn = [layout.overall, *(group for group in groups if graphs.own[group])]
    sizes = [
        [
            layout.group_label(group),
            f"about {graphs.patients[group]:,.0f}" if graphs.own[group] else "too few",
            "its own" if graphs.own[group] else "the overall graph",
        ]
        for group in (layout.overall, *groups)
    ]
    return [
        "A condition's influence factor is its least-squares coefficient for an outcome within a "
        "group of training patients. An edge is heavy where two influential conditions often occur "
        f"together. Both describe associations, not causes, and both come from {source}.",
        Table("graph-groups", "Groups", ["Group", "Training patients", "Graph"], sizes),
        *_graph_figures(layout, graphs, drawn),
        Table(
            "influence-factors",
            "Influence factors in all training patients",
            ["Condition", *map(study.label, layout.targets)],
            [
                [label, *(f"{one:z.3f}" if abs(one) > _UNSEEN else "too few" for one in factors)]
                for label, factors in zip(layout.labels, graphs.influence[-1], strict=True)
            ],
            "A condition that is too rare to estimate is drawn towards zero.",
        ),
        Figure(
            "influence-by-group",
            "Influence factors by group",
            partial(_draw_influence, study, layout, graphs, drawn),
            "Red goes with a higher risk, and blue, which has a minus sign, with a lower. The "
            "panels share one scale, on which a rare outcome's factors are faint. A hatched cell "
            "has too few patients or events to show a factor. results.json holds the values.",
            (9.0, 2.2 + (0.35 + 0.15 * len(drawn)) * math.ceil(len(layout.targets) / 2)),
        ),
    ]


def _graph_figures(layout: Layout, graphs: Graphs, groups: list[int]) -> Iterator[Figure]:
    note = (
        "Line widths share one scale, and go with the square root of the edge's weight. A pair "
        "that too few patients have has no line."
    )
    height = 0.5 + 0.16 * len(layout.nodes)
    most = 2 * max(1, int(6.5 / height))
    for start in range(0, len(groups), most):
        page = groups[start : start + most]
        title = "The groups' comorbidity graphs" + ", continued" * bool(start)
        size = (4.4 * min(2, len(page)), height * math.ceil(len(page) / 2))
        yield Figure("graphs", title, partial(_draw_graphs, layout, graphs, page), note, size)


def _draw_graphs(layout: Layout, graphs: Graphs, groups: list[int], figure: Canvas) -> None:
    titles = [layout.group_label(group) for group in groups]
    for axes, group in zip(panels(figure, titles, 2), groups, strict=True):
        draw_graph(axes, layout.labels, graphs.edges[group], widest=float(graphs.edges.max()))
        if not graphs.edges[group].any():
            text = "too few patients\nto show an edge"
            axes.text(0.78, 0.5, text, ha="center", va="center", transform=axes.transAxes)


def _draw_influence(
    study: Study, layout: Layout, graphs: Graphs, groups: list[int], figure: Canvas
) -> None:
    reach, phone = max(float(np.abs(graphs.influence).max()), 0.01), on_phone(figure)
    conditions = [fitted(label, 30, 1) for label in layout.labels]
    names = [fitted(layout.group_label(group), 28 if phone else 52, 1 + phone) for group in groups]
    plots = panels(figure, list(map(study.label, layout.targets)), 2)
    if phone:
        figure.set_figheight(2.6 + len(plots) * (0.4 + 0.3 * len(groups)))
    for place, (axes, factors) in enumerate(zip(plots, graphs.influence.T, strict=True)):
        shown = np.ma.masked_inside(factors.T[groups], -_UNSEEN, _UNSEEN)
        mesh = axes.pcolormesh(shown, cmap="RdBu_r", vmin=-reach, vmax=reach, ec="#bbb", lw=0.3)
        axes.patch.set(hatch="/////", edgecolor="#bbb")
        down, across = np.nonzero(shown.filled(0) < 0)
        axes.plot(across + 0.5, down + 0.5, "k_", markersize=4, markeredgewidth=0.7, gid="guide")
        axes.set_xticks(np.arange(len(conditions)) + 0.5, conditions, rotation=90, fontsize=8)
        axes.set_yticks(np.arange(len(groups)) + 0.5, names, fontsize=8)
        last_row = place >= len(plots) - (1 if phone else 2)
        axes.tick_params(labelleft=phone or place % 2 == 0, labelbottom=last_row, length=0)
        axes.set_ylim(len(groups), 0)
    side = "top" if phone else "right"
    figure.colorbar(
        mesh, ax=plots, location=side, shrink=1 if phone else 0.5, label="Influence factor"
    )


def _map_table(study: Study, stacked: outcome_map.OutcomeMap) -> Table:
    rows = [
        [study.label(name), f"{stacker.intercept:.2f}"]
        + [f"{stacker.coefficients[s]:.2f}" if s != name else "" for s in study.predicted]
        for name, stacker in stacked.stackers.items()
    ]
    return Table(
        "outcome-map",
        "The map between outcomes",
        ["Outcome", "Intercept", *map(study.label, study.predicted)],
        rows,
        "Each row is a logistic regression of an outcome on the other outcomes' predicted risks in "
        "the training patients. An outcome with too few events has no row.",
    )


SECTION = Section(write, 40)
