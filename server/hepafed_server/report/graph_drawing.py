"""Draws a comorbidity graph on matplotlib axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hepafed_server.report.drawing import fitted
from hepafed_shared.arrays import Bools, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INK, _FAINT = "#1f5f8b", "#c9ced3"


def draw_graph(
    axes: "Axes",
    labels: Sequence[str],
    edges: Floats,
    present: Floats | Bools | None = None,
    widest: float | None = None,
) -> None:
    """The nodes stand on a circle in a fixed order, so that two graphs can be compared.

    Nodes that are not `present` are greyed. An edge of weight `widest`, by default the heaviest,
    gets the widest line; width goes with the square root of the weight.
    """
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(labels)) + 0.5) / len(labels)
    x, y = np.cos(angles), np.sin(angles)
    shown = np.ones(len(labels), bool) if present is None else present.astype(bool)
    for pair in np.argwhere(np.triu(edges, 1) > 0):
        strength = min(1.0, float(edges[*pair] / (widest or edges.max())) ** 0.5)
        style = {"linewidth": 0.4 + 5 * strength, "alpha": 0.25 + 0.6 * strength}
        axes.plot(x[pair], y[pair], color=_INK, zorder=1, **style)  # type: ignore[arg-type]
    axes.scatter(x, y, s=60, c=np.where(shown, _INK, _FAINT), edgecolors="white", zorder=2)
    for label, across, up, here in zip(labels, x, y, shown, strict=True):
        axes.text(
            1.14 * across,
            1.1 * up,
            fitted(label, 17, 3),
            ha="left" if across > 0 else "right",
            va="bottom" if up > 0.9 else "top" if up < -0.9 else "center",
            fontsize=6.5,
            color="black" if here else "grey",
            parse_math=False,
        )
    axes.set(xlim=(-2.3, 2.3), ylim=(-1.6, 1.6), aspect="equal")
    axes.set_axis_off()
