"""Figures with a panel for each cohort and outcome."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from hepafed_server.report.drawing import Canvas, fitted, labelled
from hepafed_server.report.findings import Figure
from hepafed_server.report.sections.performance.labels import extent
from hepafed_server.report.wording import title, with_interval
from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.analyses.performance.curves import Curves
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panel = Callable[["Axes", Assessment], None]
_MOST_PANELS = 6
_GUIDE: dict[str, Any] = {"color": "#999999", "linewidth": 0.8}


def figures(
    study: Study, found: Sequence[Assessment], name: str, caption: str, panel: Panel, note: str
) -> list[Figure]:
    """One figure where the panels fit, and else one for each cohort and few outcomes."""
    if not any(_drawable(each) for each in found):
        return []
    batches = {"": list(found)}
    if len(found) > _MOST_PANELS:
        batches = {}
        for each in found:
            page = study.predicted.index(each.outcome) // _MOST_PANELS
            batches.setdefault(f", {each.cohort}" + f" ({page + 1})" * bool(page), []).append(each)
    made = []
    for suffix, batch in batches.items():
        columns = 2 if len(batch) == 4 else min(3, len(batch))
        size = (max(4.2, 3.0 * columns), 3.05 * math.ceil(len(batch) / columns) + 0.35)
        draw = partial(_draw, study, batch, columns, panel)
        made.append(Figure(name + suffix, caption + suffix, draw, note, size))
    return made


def _drawable(found: Assessment) -> bool:
    return any(isinstance(own.curves, Curves) for own in found.models.values())


def _draw(
    study: Study,
    found: list[Assessment],
    columns: int,
    panel: Panel,
    figure: Canvas,
) -> None:
    grid, drawn = figure.add_gridspec(math.ceil(len(found) / columns), columns), []
    for index, each in enumerate(found):
        axes = figure.add_subplot(grid[index])
        axes.set_title(
            f"{fitted(study.label(each.outcome), 28)}\n{each.cohort.capitalize()}{extent(each)}",
            size=9,
        )
        if _drawable(each):
            panel(axes, each)
            drawn.append(axes)
        elif isinstance(why := each.own.curves, Absent):
            axes.set_axis_off()
            text = fitted(why.reason.capitalize(), 30, 5)
            axes.text(0.5, 0.5, text, ha="center", va="center", color="#56606b")
    if drawn:
        figure.legend(*labelled(*drawn), loc="outside upper center", ncols=2 * columns)


def _each(found: Assessment) -> list[tuple[str, str, Curves]]:
    """Each model that has curves, with its colour."""
    return [
        (kind, f"C{index}", own.curves)
        for index, (kind, own) in enumerate(found.models.items())
        if isinstance(own.curves, Curves)
    ]


def roc(axes: "Axes", found: Assessment) -> None:
    axes.plot([0, 1], [0, 1], ":", **_GUIDE)
    for kind, colour, curves in _each(found):
        axes.plot(
            *curves.roc, color=colour, label=title(kind), zorder=3 + (colour == "C0"), clip_on=False
        )
    scores = [
        (name, own.roc) for name, own in found.comparators.items() if name not in found.models
    ]
    for index, (name, curve) in enumerate(scores):
        if curve is not None:
            style = ("--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))[index % 4]
            axes.plot(
                *curve, color=f"C{index + 2}", linestyle=style, linewidth=1.1, label=title(name)
            )
    if isinstance(auc := found.own.discrimination.auc, Estimate):
        text = f"AUC {with_interval(auc, 2)}"
        axes.text(0.99, 0.04, text, color="C0", ha="right", size=8.5, weight="bold")
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1))
    axes.set(xticks=[0, 0.25, 0.5, 0.75, 1], yticks=[0, 0.25, 0.5, 0.75, 1])


def calibration(axes: "Axes", found: Assessment) -> None:
    top = 0.01
    for kind, colour, curves in _each(found):
        predicted = [risk for risk, _ in curves.calibration]
        observed = [own.value for _, own in curves.calibration]
        low, high = zip(*(own.interval or (0, 0) for _, own in curves.calibration), strict=True)
        axes.vlines(predicted, low, high, color=colour, linewidth=0.8, alpha=0.6)
        marker = "o-" if colour == "C0" else "s--"
        style = {"color": colour, "markersize": 3.5, "linewidth": 1, "clip_on": False}
        axes.plot(predicted, observed, marker, label=title(kind), **style)
        top = max(top, *predicted, *high)
    top = min(1.0, 1.05 * top)
    axes.plot([0, top], [0, top], ":", label="Perfect calibration", **_GUIDE)
    axes.set(xlabel="Predicted risk", ylabel="Observed risk", xlim=(0, top), ylim=(0, top))
    axes.locator_params(nbins=5)


def net_benefit(axes: "Axes", found: Assessment) -> None:
    drawn = _each(found)
    rate = float(drawn[0][2].net_benefit[1, 0])
    right = min(1.0, 1.1 * max(2 * rate, *(curves.net_benefit[0, -1] for _, _, curves in drawn)))
    for kind, colour, curves in drawn:
        style = "-" if colour == "C0" else "--"
        axes.plot(*curves.net_benefit, style, color=colour, label=title(kind))
    thresholds = [min(right, 0.99) * step / 100 for step in range(101)]
    everyone = [rate - (1 - rate) * t / (1 - t) for t in thresholds]
    axes.plot(thresholds, everyone, color="#777777", linewidth=0.9, label="Treat all", zorder=1)
    axes.axhline(0, color="#777777", linewidth=0.9, linestyle=":", label="Treat none")
    axes.set(xlabel="Risk threshold", ylabel="Net benefit")
    axes.set(xlim=(0, right), ylim=(-0.15 * rate, 1.08 * rate))
    axes.locator_params(nbins=5)
