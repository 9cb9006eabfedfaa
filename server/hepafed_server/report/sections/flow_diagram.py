"""Draws the flow of patients."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from hepafed_server.report.drawing import GUIDE, Canvas, fitted, on_phone
from hepafed_server.report.findings import Figure
from hepafed_shared.analyses.patients.analysis import Description
from hepafed_shared.analyses.patients.flow import Flow
from hepafed_shared.protocol.rows import Cohort, sites_with
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.clinical.eligibility import in_words
from hepafed_shared.study.columns import either
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_LINE = 0.17
"""Inches for a line of text."""
_GAP = 1.6
"""Lines between boxes."""
_USES = {
    "training": "Training",
    "internal": "Internal validation",
    "external": "External validation",
}

Box = list[str]


class Step(NamedTuple):
    """A box on the main line, and those that branch off on the way to the next."""

    main: Box
    aside: list[Box]


def exclusions(study: Study, flow: Flow) -> dict[str, int]:
    by = flow.excluded_by.items()
    return {"; or ".join(in_words(study, name) for name in names): count for names, count in by}


def flow_figure(study: Study, roles: Roles, found: Description) -> Figure:
    flow, n = found.flow, partial(_n, study)
    steps, sites = [], f"at {len(roles.everyone)} sites"
    if study.eligibility:
        reasons = [f"{why}: {count:,}" for why, count in exclusions(study, flow).items()]
        excluded = [f"Excluded, {n(flow.excluded)}", *reasons]
        steps.append(Step([f"Screened {sites}", n(flow.screened)], [excluded]))
    steps.append(Step(["Eligible" if steps else f"Patients {sites}", n(flow.eligible)], []))
    if study.comparison:
        arms = [
            f"{'Unknown, left out' if name == 'unknown' else name}: {n(size)}"
            for name, size in found.arms.items()
            if size
        ]
        steps[-1].aside.append(
            ["Compared by treatment" + ", where that is known" * (not arms), *arms]
        )
    if include := study.training.include:
        steps[-1].aside.append([f"Not used to build or validate the model, {n(flow.not_modelled)}"])
        steps.append(Step([f"{include.column}: {either(include.values)}", n(flow.modelled)], []))
    leaves = [
        [_USES[cohort], f"{count} site{'s' * (count > 1)}, {n(size)}", *_analysed(found, cohort)]
        for cohort, size in flow.cohorts.items()
        if (count := sites_with(roles, cohort)) and size != 0 and study.modelled
    ]
    notes = [
        "A patient is counted under the first criterion failed." * bool(flow.excluded_by),
        "Patients are analysed if their outcome, or their time of follow-up, is recorded."
        * bool(found.analysed),
        "Every count carries privacy noise." * study.private,
    ]
    size = 8.0, _height(*_wrapped(steps, leaves, phone=False)) * _LINE
    note = " ".join(filter(None, notes))
    return Figure("flow", "Flow of patients", partial(_draw, steps, leaves), note, size)


def _n(study: Study, count: int | Absent) -> str:
    sign = "≈" if study.private else "="
    text = "n withheld" if isinstance(count, Absent) else f"n {sign} {count:,}"
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def _analysed(found: Description, cohort: Cohort) -> Iterator[str]:
    counts = {own[cohort] for own in found.analysed.values()}
    shown = [count for count in counts if isinstance(count, int)]
    if len(counts) == 1:
        yield f"Analysed: {shown[0]:,}" if shown else "Analysed: withheld"
    elif len(shown) == len(counts) > 1:
        yield f"Analysed: {min(shown):,} to {max(shown):,}, by outcome"
    elif counts:
        yield "Analysed: see the table of cohorts"


def _wrapped(steps: list[Step], leaves: list[Box], *, phone: bool) -> tuple[list[Step], list[Box]]:
    """A phone has no room for boxes abreast, so there the cohorts branch off too."""

    def wrap(box: Box, width: int) -> Box:
        return [line for text in box for line in fitted(text, width, 40).splitlines()]

    if phone:
        steps, leaves = [*steps[:-1], Step(steps[-1].main, steps[-1].aside + leaves)], []
    aside = 38 if phone else 56
    steps = [Step(wrap(main, 36), [wrap(box, aside) for box in boxes]) for main, boxes in steps]
    return steps, [wrap(leaf, 28) for leaf in leaves]


def _height(steps: list[Step], leaves: list[Box]) -> float:
    """In lines. A box takes one more than it has."""
    boxes = sum(
        len(main) + 1 + _GAP + sum(len(box) + 1.6 for box in aside) for main, aside in steps
    )
    return boxes + max((len(leaf) + 1.4 + _GAP for leaf in leaves), default=-1)


def _draw(steps: list[Step], leaves: list[Box], figure: Canvas) -> None:
    phone = on_phone(figure)
    steps, leaves = _wrapped(steps, leaves, phone=phone)
    figure.set_figheight((height := _height(steps, leaves)) * _LINE + 0.1)
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(height, -0.2))
    axes.set_axis_off()
    spine, branch, top = (0.08, 0.2, 0.0) if phone else (0.2, 0.44, 0.0)

    def box(x: float, top: float, lines: Box, *, left: bool, colour: str = "#e8f0f8") -> None:
        frame = {"boxstyle": "round,pad=0.5", "fc": colour, "ec": "#555555"}
        middle, across = top + (len(lines) + 1) / 2, "left" if left else "center"
        axes.text(x, middle, "\n".join(lines), ha=across, va="center", bbox=frame)

    def line(x: list[float], y: list[float], head: str = "") -> None:
        style: dict[str, Any] = GUIDE | {"linestyle": "-", "color": "#555555"}
        axes.plot(x, y, marker=head, markevery=[-1], markersize=4, **style)

    for index, (main, aside) in enumerate(steps, 1):
        box(0.03 if phone else spine, top, main, left=phone)
        start = end = top + 1
        top += len(main) + 1 + _GAP / 2
        for lines in aside:
            end = top + (len(lines) + 1) / 2
            line([spine, branch - (0.03 if phone else 0.015)], [end, end], ">")
            box(branch, top, lines, left=True, colour="white")
            top += len(lines) + 1.6
        top += _GAP / 2
        if index < len(steps):
            line([spine, spine], [start, top - 0.15], "v")
        else:
            line([spine, spine], [start, top if leaves else end])
    for index, leaf in enumerate(leaves):
        x = spine + 0.3 * index
        line([spine, x, x], [top, top, top + _GAP - 0.15], "v")
        box(x, top + _GAP, leaf, left=False)
