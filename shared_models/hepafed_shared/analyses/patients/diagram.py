"""Draws the flow of patients."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from hepafed_server.report.drawing import fitted
from hepafed_server.report.findings import Figure
from hepafed_shared.analyses.cohorts import CohortSizes
from hepafed_shared.analyses.patients.census import COHORTS
from hepafed_shared.analyses.patients.flow import Flow
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.rows import sites_of
from hepafed_shared.study.columns import either

if TYPE_CHECKING:
    import matplotlib.figure

_LINE = 0.17
"""Inches for a line of text."""
_GAP = 1.6
"""Lines between boxes."""
_USES = {
    "training": "Training",
    "internal": "Internal validation",
    "external": "External validation",
}


def flow_figure(plan: Plan, flow: Flow, sizes: CohortSizes, arms: Sequence[str]) -> Figure:
    """`arms` has a line for each arm of the treatment comparison, if there is one."""
    study = plan.study

    def n(count: int | None) -> str:
        return "n withheld" if count is None else f"n {'≈' if study.private else '='} {count:,}"

    sites = f"at {len(plan.roles.everyone)} sites"
    # The main line, each box with those that branch off to the right on the way to the next.
    steps: list[tuple[str, list[str]]] = []
    if study.eligibility:
        reasons = [fitted(f"{why}: {count:,}", 56, 40) for why, count in flow.excluded_by.items()]
        excluded = "\n".join([f"Excluded, {n(flow.excluded)}", *reasons])
        steps.append((f"Screened {sites}\n{n(flow.screened)}", [excluded]))
    eligible = f"{'Eligible' if steps else f'Patients {sites}'}\n{n(flow.eligible)}"
    beside = (
        ["\n".join(["All also enter the treatment comparison", *arms])] if study.comparison else []
    )
    steps.append((eligible, beside))
    if include := study.training.include:
        chosen = fitted(f"{include.column}: {either(include.values)}", 36)
        parts = [sizes.shown(cohort) for cohort in COHORTS]
        modelled = None if None in parts else sum(filter(None, parts))
        beside.append(f"Not used to build or validate the model, {n(flow.not_modelled)}")
        steps.append((f"{chosen}\n{n(modelled)}", []))
    leaves = [
        f"{_USES[cohort]}\n{count} site{'s' * (count > 1)}, {n(sizes.shown(cohort))}"
        for cohort in COHORTS
        if (count := len(sites_of(plan.roles, cohort)))
    ]
    height = (
        sum(_lines(main) + sum(_lines(s) + 0.6 for s in sides) + _GAP for main, sides in steps)
        + _GAP
        + 4
    )
    note = "A patient is counted under the first criterion failed." if flow.excluded_by else ""
    if study.private:
        note = "Every count carries privacy noise, and one that could be noise alone is withheld."
    draw = partial(_draw, steps, leaves, height)
    return Figure("flow", "Flow of patients", draw, note, (8.0, height * _LINE))


def _lines(text: str) -> float:
    return text.count("\n") + 2


def _draw(
    steps: list[tuple[str, list[str]]],
    leaves: list[str],
    height: float,
    figure: "matplotlib.figure.Figure",
) -> None:
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(height, -0.2))
    axes.set_axis_off()
    spine, top = 0.2, 0.0

    def box(x: float, top: float, text: str, *, aside: bool = False) -> None:
        frame = {
            "boxstyle": "round,pad=0.5",
            "fc": "white" if aside else "#e8f0f8",
            "ec": "#555555",
        }
        across = "left" if aside else "center"
        axes.text(x, top + _lines(text) / 2, text, ha=across, va="center", bbox=frame)

    def line(x: list[float], y: list[float], head: str = "") -> None:
        axes.plot(x, y, color="#555555", linewidth=1, marker=head, markevery=[-1], markersize=4)

    for index, (main, sides) in enumerate(steps):
        box(spine, top, main)
        start, top = top + 1, top + _lines(main) + _GAP / 2
        for side in sides:
            line([spine, 0.425], [top + _lines(side) / 2] * 2, ">")
            box(0.44, top, side, aside=True)
            top += _lines(side) + 0.6
        top += _GAP / 2
        last = index == len(steps) - 1
        line([spine, spine], [start, top - (0 if last else 0.15)], "" if last else "v")
    for index, leaf in enumerate(leaves):
        x = spine + 0.3 * index
        line([spine, x, x], [top, top, top + _GAP - 0.15], "v")
        box(x, top + _GAP, leaf)
