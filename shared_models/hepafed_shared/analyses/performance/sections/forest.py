"""The forest plot of AUCs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hepafed_server.report.drawing import fitted, labelled
from hepafed_server.report.wording import title, with_interval
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.study.schema import Study

if TYPE_CHECKING:
    import matplotlib.figure

_MOST_LINES = 36
Line = tuple[str, Sequence[Estimate | None]]
"""A label, and each model's AUC. A heading has none."""


def pages_of(blocks: Sequence[list[Line]]) -> list[list[Line]]:
    """An outcome's lines stay together, or else each page repeats its heading."""
    pages: list[list[Line]] = []
    for heading, *lines in blocks:
        for start in range(0, len(lines), _MOST_LINES - 1):
            piece = [heading, *lines[start : start + _MOST_LINES - 1]]
            if not pages or len(pages[-1]) + len(piece) > _MOST_LINES:
                pages.append([])
            pages[-1] += piece
    return pages


def draw(study: Study, lines: Sequence[Line], figure: "matplotlib.figure.Figure") -> None:
    axes, left = figure.subplots(), 0.45
    for index, kind in enumerate(study.kinds):
        shift, colour = 0.3 * (index - (len(study.kinds) - 1) / 2), f"C{index}"
        points = [
            (y + shift, a) for y, (_, aucs) in enumerate(lines) if aucs and (a := aucs[index])
        ]
        heights = [y for y, _ in points]
        ends = [auc.interval or (auc.value, auc.value) for _, auc in points]
        axes.hlines(
            heights, [low for low, _ in ends], [high for _, high in ends], colour, linewidth=1
        )
        values = [auc.value for _, auc in points]
        axes.plot(
            values,
            heights,
            "os"[index],
            color=colour,
            markersize=3.5,
            label=title(kind),
            clip_on=False,
        )
        left = min([left, *(low - 0.02 for low, _ in ends)])
    place = axes.get_yaxis_transform()
    for y, (label, aucs) in enumerate(lines):
        weight = "bold" if not aucs or label == "Pooled" else "normal"
        text = label if aucs else fitted(label, 34, 1)
        axes.text(-0.6 if not aucs else -0.58, y, text, transform=place, va="center", weight=weight)
        if aucs and aucs[0]:
            axes.text(
                1.03, y, with_interval(aucs[0], 2), transform=place, va="center", weight=weight
            )
    axes.axvline(0.5, color="#999999", linewidth=0.8, linestyle=":")
    axes.set(xlabel="AUC", xlim=(max(left, 0), 1), ylim=(len(lines) - 0.4, -0.6), yticks=[])
    axes.spines["left"].set_visible(False)
    figure.legend(*labelled(axes), loc="outside upper center", ncols=2)
    # The labels stand at fixed places, so the automatic layout has nothing to solve.
    figure.set_layout_engine("none")
    height = figure.get_figheight()
    axes.set_position((0.31, 0.5 / height, 0.5, 1 - 0.85 / height))
