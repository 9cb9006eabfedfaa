"""Draws a comorbidity graph on matplotlib axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hepafed_server.report.drawing import fitted
from hepafed_shared.arrays import Bools, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INK, _FAINT = "#1f5f8b", "#c9ced3"
_HALF_TURN = np.linspace(0, np.pi, 25)


def draw_graph(
    axes: "Axes",
    labels: Sequence[str],
    edges: Floats,
    present: Floats | Bools | None = None,
    widest: float | None = None,
) -> None:
    """The nodes stand one under another, which leaves their names room, and edges are arcs.

    Nodes that are not `present` are greyed. An edge of weight `widest`, by default the heaviest,
    gets the widest line; width goes with the square root of the weight.
    """
    rows = np.arange(len(labels))
    shown = np.ones(len(labels), bool) if present is None else present.astype(bool)
    for first, second in np.argwhere(np.triu(edges, 1) > 0):
        strength = min(1.0, float(edges[first, second] / (widest or edges.max())) ** 0.5)
        radius = (second - first) / 2
        x, y = radius * np.sin(_HALF_TURN), first + radius * (1 - np.cos(_HALF_TURN))
        axes.plot(x, y, color=_INK, lw=0.4 + 5 * strength, alpha=0.25 + 0.6 * strength, zorder=1)
    colours = np.where(shown, _INK, _FAINT)
    axes.scatter(0 * rows, rows, s=45, c=colours, edgecolors="white", clip_on=False, gid="guide")
    for row, label, here in zip(rows, labels, shown, strict=True):
        axes.annotate(
            fitted(label, 30, 1),
            (0, row),
            (-7, 0),
            textcoords="offset points",
            ha="right",
            va="center",
            fontsize=8,
            in_layout=False,
            color="black" if here else "#707070",
        )
    axes.set(xlim=(-0.55 * len(labels), 0.5 * len(labels)), ylim=(len(labels) - 0.5, -0.5))
    axes.set_axis_off()
