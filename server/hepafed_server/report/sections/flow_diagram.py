"""Draws the flow of patients."""

from functools import partial

from hepafed_server.report.drawing import Canvas, fitted
from hepafed_server.report.findings import Figure
from hepafed_shared.analyses.patients.analysis import Description
from hepafed_shared.analyses.patients.flow import Flow
from hepafed_shared.protocol.rows import sites_with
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


def exclusions(study: Study, flow: Flow) -> dict[str, int]:
    by = flow.excluded_by.items()
    return {"; or ".join(in_words(study, name) for name in names): count for names, count in by}


def flow_figure(study: Study, roles: Roles, found: Description) -> Figure:
    def n(count: int | Absent) -> str:
        sign = "≈" if study.private else "="
        return "n withheld" if isinstance(count, Absent) else f"n {sign} {count:,}"

    flow, sites = found.flow, f"at {len(roles.everyone)} sites"
    # The main line, each box with those that branch off to the right on the way to the next.
    steps: list[tuple[str, list[str]]] = []
    if study.eligibility:
        reasons = [
            fitted(f"{why}: {count:,}", 56, 40) for why, count in exclusions(study, flow).items()
        ]
        excluded = "\n".join([f"Excluded, {n(flow.excluded)}", *reasons])
        steps.append((f"Screened {sites}\n{n(flow.screened)}", [excluded]))
    eligible = f"{'Eligible' if steps else f'Patients {sites}'}\n{n(flow.eligible)}"
    arms = ["All also enter the treatment comparison"]
    if compared := found.by_treatment:
        names = [*(own.title for own in compared.table.columns[:2]), "Treatment unknown, left out"]
        sizes = zip(names, compared.arms, strict=False)
        arms += [f"   {fitted(name, 40, 1)}: {size:,}" for name, size in sizes if size]
    beside = ["\n".join(arms)] if study.comparison else []
    steps.append((eligible, beside))
    if include := study.training.include:
        chosen = fitted(f"{include.column}: {either(include.values)}", 36)
        beside.append(f"Not used to build or validate the model, {n(flow.not_modelled)}")
        steps.append((f"{chosen}\n{n(flow.modelled)}", []))
    leaves = [
        f"{_USES[cohort]}\n{count} site{'s' * (count > 1)}, {n(size)}"
        for cohort, size in flow.cohorts.items()
        if (count := sites_with(roles, cohort))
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
    figure: Canvas,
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
