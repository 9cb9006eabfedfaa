"""Forest plots of one measure across sites or folds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hepafed_server.report.drawing import GUIDE, Canvas, fitted, legend, on_phone, points
from hepafed_server.report.findings import Figure
from hepafed_server.report.wording import in_a_sentence, number, title, with_interval
from hepafed_shared.analyses.performance.sites import Pooled, Spread
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study

POOLED, PREDICTED = "Pooled", "At a new site"
_MOST_LINES, _TALLEST = 22, 42
"""Of a figure with several outcomes, and of one with a single outcome."""
Line = tuple[str, Sequence[Estimate | Absent | None]]
"""A label, and each model's estimate. A heading has none."""


@dataclass(frozen=True)
class Scale:
    name: str
    guide: float
    """The value of chance, or of perfect calibration."""
    limits: tuple[float, float]
    """The axis goes no further, however wide an interval is."""


def block(heading: str, labels: Mapping[str, str], models: Sequence[Spread]) -> list[Line]:
    """An outcome's lines. `labels` has the sites or folds in their order."""
    lines: list[Line] = [
        (label, [own.estimates.get(name) for own in models])
        for name, label in labels.items()
        if isinstance(models[0].estimates.get(name), Estimate)
    ]
    if isinstance(models[0].pooled, Pooled):
        pooled = [own.pooled if isinstance(own.pooled, Pooled) else None for own in models]
        lines.append((POOLED, [own.mean if own else None for own in pooled]))
        lines.append((PREDICTED, [own.prediction if own else None for own in pooled]))
    return [(heading, []), *lines]


def figures(
    study: Study, blocks: Sequence[list[Line]], name: str, caption: str, scale: Scale
) -> list[Figure]:
    """An outcome's lines stay together, or else each figure repeats its heading."""
    pages: list[list[Line]] = []
    for heading, *lines in blocks:
        for piece in (
            np.array_split(np.arange(len(lines)), -(-len(lines) // (_TALLEST - 1))) if lines else ()
        ):
            if not pages or len(pages[-1]) + len(piece) >= _MOST_LINES:
                pages.append([])
            pages[-1] += [heading, *(lines[index] for index in piece)]
    note = (
        f"Bars are 95% intervals, and the figures are those of {in_a_sentence(study.model.kind)}."
    )
    if any(label == PREDICTED for page in pages for label, _ in page):
        note += f" “{PREDICTED}” is the 95% prediction interval: where its true value is expected."
    return [
        Figure(
            name,
            caption + ", continued" * bool(index),
            partial(_draw, study, page, scale),
            note,
            (8.0, 1.0 + 0.24 * len(page)),
        )
        for index, page in enumerate(pages)
    ]


def _short(label: str) -> str:
    """For a phone, with a site's cohort kept."""
    name, cohort = re.subn(r" \((?:in|ex)ternal\)$", "", label)
    return f"{fitted(name, 12, 1)} ({label[-9:-6]}.)" if cohort else fitted(label, 18, 1)


def _draw(study: Study, lines: Sequence[Line], scale: Scale, figure: Canvas) -> None:
    axes, reach = figure.subplots(), [scale.guide]
    for index, kind in enumerate(study.kinds):
        shift = 0.3 * (index - (len(study.kinds) - 1) / 2)
        drawn = [
            (y + shift, own.value, *(own.interval or (own.value, own.value)))
            for y, (_, estimates) in enumerate(lines)
            if estimates and isinstance(own := estimates[index], Estimate)
        ]
        heights, values, low, high = np.reshape(drawn, (-1, 4)).T
        axes.hlines(heights, low, high, points(index)["color"], linewidth=1)
        axes.plot(values, heights, label=title(kind), clip_on=False, **points(index))
        reach += [*values, *low.clip(*scale.limits), *high.clip(*scale.limits)]
    phone = on_phone(figure)
    axes.set_yticks(
        range(len(lines)), [_short(label) if phone else fitted(label, 34, 1) for label, _ in lines]
    )
    for y, (tick, (label, estimates)) in enumerate(zip(axes.get_yticklabels(), lines, strict=True)):
        tick.set_fontweight("bold" if not estimates or label == POOLED else "normal")
        if estimates and isinstance(own := estimates[0], Estimate):
            axes.text(
                1.03,
                y,
                number(own.value, 2) if phone else with_interval(own, 2),
                transform=axes.get_yaxis_transform(),
                va="center",
            )
    margin = 0.03 * (max(reach) - min(reach)) + 1e-3
    axes.axvline(scale.guide, **GUIDE)
    axes.set(xlabel=scale.name, xlim=(min(reach) - margin, max(reach) + margin))
    axes.set(ylim=(len(lines) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    legend(figure)
