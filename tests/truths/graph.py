"""The graph model's groups, influence factors, edges and map between outcomes."""

from functools import cache

import numpy as np
from scipy.special import expit

from hepafed_shared.models.graph.layout import Layout
from tests.support import truth
from tests.truths.model import labels_of, logistic

ROUNDING = 5
"""The graphs come from counts that are rounded to the nearest 10."""


class Group:
    """Least squares on a group's trained-on rows. `room` is how far rounding can move a factor."""

    def __init__(self, pooled, label):
        layout, values = Layout.of(pooled.study), pooled.patients("training").values
        labels = [layout.group_label(group) for group in range(layout.overall + 1)]
        whole = label.removesuffix("…")
        self.index = next(at for at, own in enumerate(labels) if own.startswith(whole))
        members = (layout.group_of(values) == self.index) | (self.index == layout.overall)
        present, self.patients = layout.presence(values), members.sum()
        self.pairs = present[members].T @ present[members]
        trained_on = members & pooled.rows.mask("fit")[pooled.rows.mask("training")]
        factors, room = [], []
        for target in layout.targets:
            y = labels_of(pooled, target)
            x, y = present[known := trained_on & np.isfinite(y)], y[known]
            inverse = np.linalg.inv(x.T @ x + layout.settings.influence_ridge * np.eye(x.shape[1]))
            factors.append(inverse @ x.T @ y)
            room.append(ROUNDING * (1 + abs(factors[-1]).sum()) * np.linalg.norm(inverse, axis=1))
        self.factors, self.room = np.transpose(factors), 1.5 * np.transpose(room)
        shown = pooled.completed.results["graph"]["groups"][self.index]
        sizes = np.abs(shown["influence"])
        self.impact = sizes @ sizes.T * (1 - np.eye(len(sizes)))
        self.edges = self.impact * self.pairs / self.patients
        self.edge_room = self.impact * 2 * ROUNDING / (self.patients - ROUNDING)


group_of = cache(Group)


@truth.results("graph.groups.*")
def groups(pooled, entry, index):
    group = group_of(pooled, entry["label"].value if entry["own_graph"].value else "All patients")
    for key, values, room in (
        ("influence", group.factors, group.room),
        ("edges", group.edges, group.edge_room),
    ):
        for shown, *own in zip(entry[key].numbers(), values.flat, room.flat, strict=True):
            shown.near(*own)


@truth.table("graph-groups")
def sizes(pooled, table):
    for row in table.rows:
        row["Group"].says(Layout.of(pooled.study).group_label(group_of(pooled, row[0].label).index))
        row["Training"].near(group_of(pooled, row[0].label).patients, within=ROUNDING)


@truth.table("influence-factors")
def factors(pooled, table):
    group = group_of(pooled, "All patients")
    for row, values, room in zip(table.rows, group.factors, group.room, strict=True):
        for cell, value, within in zip(row.cells[1:], values, room, strict=True):
            cell.near(value, within=within)


@truth.figure("influence-by-group*")
def factors_by_group(pooled, figure):
    targets = Layout.of(pooled.study).targets
    for panel in figure.panels:
        target = targets.index(pooled.named(panel.title))
        groups = [group_of(pooled, label) for label in panel.ticks.values()]
        values, room = (
            np.array([getattr(g, key)[:, target] for g in groups]) for key in ("factors", "room")
        )
        panel.meshes[0].near(values=values, within=room.ravel())


@truth.figure("graphs*")
def graphs(pooled, figure):
    shown = pooled.completed.results["graph"]["groups"]
    heaviest = np.max([own["edges"] for own in shown])
    for panel in figure.panels:
        group = group_of(pooled, panel.title)
        panel.heading.says(shown[group.index]["label"])
        for arc in panel.lines:
            pair = round(arc.y[0]), round(arc.y[-1])
            weight = heaviest * ((arc.artist.get_linewidth() - 0.4) / 5) ** 2
            gap = abs(weight - group.edges[pair])
            arc.holds(gap <= group.edge_room[pair] + 1e-9, f"the edge weighs {group.edges[pair]}")


def risks_of(pooled, names):
    return np.column_stack([expit(pooled.log_odds("training", name)) for name in names])


def stacker(pooled, outcome):
    """The coefficients by source, the intercept, and a fifth of each one's standard error."""
    sources = [name for name in pooled.study.predicted if name != outcome]
    weights, covariance = logistic(risks_of(pooled, sources), labels_of(pooled, outcome), 1)
    room = 0.005 + 0.2 * np.diag(covariance) ** 0.5
    return dict(zip([*sources, None], zip(weights, room, strict=True), strict=True))


@truth.results("graph.outcome_map")
def outcome_map(pooled, entry):
    for name, median in entry["medians"].parts.items():
        median.near(np.median(risks_of(pooled, [name])), 1e-5, relative=0.03)
    for name, shown in entry["stackers"].parts.items():
        for source, own in stacker(pooled, name).items():
            (shown["coefficients"][source] if source else shown["intercept"]).near(*own)


@truth.table("outcome-map")
def outcome_map_table(pooled, table):
    for row in table.rows:
        for source, (value, room) in stacker(pooled, pooled.named(row[0].label)).items():
            row[pooled.study.label(source) if source else "Intercept"].near(value, within=room)
