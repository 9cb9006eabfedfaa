"""Figures with a panel for each cohort and outcome."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hepafed_server.report.drawing import GUIDE, Canvas, band, legend, panels, series
from hepafed_server.report.findings import Figure, Part
from hepafed_server.report.sections.performance.labels import extent, name_of, quoted
from hepafed_server.report.wording import with_interval
from hepafed_shared.analyses.performance.assessment import Assessment, Curve, Curves
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panel = Callable[["Axes", Study, Assessment], None]
_MOST_PANELS = 6


def figures(
    study: Study, found: Sequence[Assessment], name: str, caption: str, panel: Panel, note: str
) -> list[Part]:
    """One figure where the panels fit, and else one for each cohort and few outcomes."""
    drawn = [each for each in found if isinstance(each.own.curves, Curves)]
    reasons: dict[str, list[str]] = {}
    for each in found:
        if isinstance(why := each.own.curves, Absent):
            reasons.setdefault(why.reason, []).append(f"{quoted(study, each)}, {each.cohort}")
    lacking = [f"No curve for {'; '.join(own)} ({why})." for why, own in reasons.items()]
    batches = {"": drawn}
    if len(drawn) > _MOST_PANELS:
        batches = {}
        for each in drawn:
            page = study.predicted.index(each.outcome) // _MOST_PANELS
            batches.setdefault(f", {each.cohort}" + f" ({page + 1})" * bool(page), []).append(each)
    made: list[Part] = []
    for suffix, batch in batches.items() if drawn else ():
        columns = 2 if len(batch) == 4 else min(3, len(batch))
        size = (max(4.2, 3.0 * columns), 2.6 * math.ceil(len(batch) / columns) + 0.6)
        draw = partial(_draw, study, batch, columns, panel)
        made.append(Figure(name + suffix, caption + suffix, draw, " ".join([note, *lacking]), size))
    return made or [f"{caption} could not be drawn. {' '.join(lacking)}"]


def _draw(
    study: Study, found: list[Assessment], columns: int, panel: Panel, figure: Canvas
) -> None:
    titles = [f"{study.label(e.outcome)}: {e.cohort}{extent(e)}" for e in found]
    for axes, each in zip(panels(figure, titles, columns), found, strict=True):
        panel(axes, study, each)
        axes.locator_params(nbins=5, steps=[1, 2, 2.5, 5])
    legend(figure)


def _models(axes: "Axes", study: Study, found: Assessment, name: str) -> list[Curve]:
    """Draws each model's curve, and the band of the study's own."""
    drawn = []
    for index, (kind, own) in enumerate(found.models.items()):
        if isinstance(own.curves, Curves):
            drawn.append(curve := getattr(own.curves, name))
            label = name_of(study, kind)
            axes.plot(curve.x, curve.y, label=label, zorder=3 + (not index), **series(index))
    band(axes, drawn[0].x, drawn[0].low, drawn[0].high, 0)
    return drawn


def roc(axes: "Axes", study: Study, found: Assessment) -> None:
    axes.plot([0, 1], [0, 1], **GUIDE)
    _models(axes, study, found, "roc")
    scores = [(name, own) for name, own in found.comparators.items() if name not in found.models]
    for index, (name, own) in enumerate(scores, len(found.models)):
        if own.roc:
            axes.plot(
                own.roc.x, own.roc.y, linewidth=1.1, label=name_of(study, name), **series(index)
            )
    if isinstance(auc := found.own.discrimination.auc, Estimate):
        axes.text(0.99, 0.04, f"AUC {with_interval(auc, 2)}", color="C0", ha="right", size=8.5)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))


def calibration(axes: "Axes", study: Study, found: Assessment) -> None:
    drawn = _models(axes, study, found, "calibration")
    top = min(1.0, 1.05 * max(max(own.x.max(), own.y.max()) for own in drawn))
    axes.plot([0, top], [0, top], label="Perfect calibration", **GUIDE)
    axes.set(xlabel="Predicted risk", ylabel="Observed risk", xlim=(0, top), ylim=(0, top))


def net_benefit(axes: "Axes", study: Study, found: Assessment) -> None:
    drawn = _models(axes, study, found, "net_benefit")
    rate, right = float(drawn[0].y[0]), max(float(own.x[-1]) for own in drawn)
    thresholds = np.linspace(0, min(right, 1.5 * rate, 0.95), 40)
    everyone = (rate - thresholds) / (1 - thresholds)
    axes.plot(thresholds, everyone, color="#777777", linewidth=0.9, label="Treat all", zorder=1)
    axes.axhline(0, label="Treat none", **GUIDE)
    axes.set(xlabel="Risk threshold", ylabel="Net benefit", xlim=(0, right))
    axes.set(ylim=(-0.15 * rate, 1.03 * drawn[0].high.max()))
