"""The comparison's figures."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from hepafed_server.report import drawing
from hepafed_server.report.drawing import GUIDE, Canvas, band, fitted, legend, points, series
from hepafed_server.report.findings import Figure
from hepafed_server.report.wording import p_value
from hepafed_shared.analyses.patients.strata import GROUPS, Group, arm_names
from hepafed_shared.analyses.treatment.balance import Difference
from hepafed_shared.analyses.treatment.effects import Effect
from hepafed_shared.study.schema import Study


def curves(study: Study, outcome: str, effects: Mapping[Group, Effect]) -> Figure | str:
    drawn = {group: effect for group, effect in effects.items() if any(effect.panel.curves)}
    label, min_cell = study.label(outcome), study.privacy.min_cell
    if not drawn:
        return f"{label}: no curves are drawn, as their steps would reveal a few patients."
    title, method = "Kaplan-Meier curves", "One minus the Kaplan-Meier estimate"
    if study.outcomes[outcome].competes:
        title = "Cumulative incidence"
        method = "The Aalen-Johansen estimate, which allows for the competing events"
    note = (
        f"{method}, with pointwise 95% bands. It is exact at the marked times, and lines join "
        f"those. A time is marked only if no event, or at least {min_cell}, came since the last. A "
        f"curve ends while {min_cell} patients are still at risk. Numbers at risk are given where "
        "their differences reveal no smaller count."
    )
    if not all(all(effect.panel.curves) for effect in effects.values()):
        note += " A curve or panel that is not there has too few events to be shown."
    size = (9.0 if len(drawn) > 1 else 5.5, 4.0)
    draw = partial(_draw_curves, study, drawn)
    return Figure(f"kaplan-meier-{outcome}", f"{title}: {label}", draw, note, size)


def _draw_curves(study: Study, effects: Mapping[Group, Effect], figure: Canvas) -> None:
    names, shown = (
        arm_names(study),
        [own for e in effects.values() for own in e.panel.curves if own],
    )
    times = [
        *(own.times[-1] for own in shown),
        *(t for e in effects.values() for t in e.panel.at_risk),
    ]
    top = min(104.0, 115 * max(own.high.max() for own in shown))
    stacks = drawing.stacked_panels(figure, [GROUPS[group] for group in effects], (6, 1))
    for at, ((axes, below), effect) in enumerate(zip(stacks, effects.values(), strict=True)):
        for arm, curve in enumerate(effect.panel.curves):
            if curve:
                band(axes, curve.times, 100 * curve.low, 100 * curve.high, 1 - arm)
                style = points(1 - arm) | series(1 - arm)
                style["markersize"] = 3
                axes.plot(curve.times, 100 * curve.risks, label=names[arm], **style)
            for time, at_risk in effect.panel.at_risk.items():
                text = "–" if at_risk[arm] is None else f"{at_risk[arm]:,}"
                below.text(time, arm, text, ha="center", va="center", size=8)
        axes.set(
            xlabel=(study.data.time_unit or "time").capitalize(), ylabel="Cumulative incidence, %"
        )
        axes.set(xlim=(-0.11 * max(times), 1.09 * max(times)), ylim=(0, top))
        if len(effect.panel.at_risk) > 2:
            axes.set_xticks(list(effect.panel.at_risk))
        if isinstance(effect.log_rank, float):
            p = p_value(effect.log_rank)
            text = f"Log-rank P {p if p[0] == '<' else f'= {p}'}"
            axes.text(0.04, 0.98, text, transform=axes.transAxes, va="top", size=8)
        below.set_ylim(1.6, -0.6)
        below.set_frame_on(False)
        below.tick_params(bottom=False, labelbottom=False, left=False, labelsize=8)
        # Side by side, the first panel's labels serve the whole row.
        first = not any(own.panel.at_risk for own in list(effects.values())[:at])
        named = bool(effect.panel.at_risk and (first or drawing.on_phone(figure)))
        below.set_yticks([0, 1] * named, [fitted(name, 16, 1) for name in names] * named)
        if effect.panel.at_risk:
            below.set_title("Number at risk", loc="left", size=8, weight="normal", pad=2)
    legend(figure)


def balance(found: Mapping[Group, list[Difference]]) -> Figure:
    names = list(dict.fromkeys(own.term.subject for each in found.values() for own in each))
    size, note = (
        (9.0 if len(found) > 1 else 5.5, 1.4 + 0.27 * len(names)),
        "The dotted line is at 0.10.",
    )
    return Figure(
        "balance", "Balance of the covariates", partial(_draw_balance, names, found), note, size
    )


def _draw_balance(
    names: list[str], found: Mapping[Group, list[Difference]], figure: Canvas
) -> None:
    widest = max(
        abs(x or 0) for each in found.values() for own in each for x in (own.before, own.after)
    )
    plots = drawing.panels(figure, [GROUPS[group] for group in found])
    for axes, differences in zip(plots, found.values(), strict=True):
        places = [names.index(own.term.subject) for own in differences]
        before, after = np.abs(np.array([(own.before, own.after) for own in differences], float)).T
        axes.axvline(0.1, **GUIDE)
        axes.plot(before, places, label="Before weighting", **points(1))
        axes.plot(after, places, label="After weighting", **points(0))
        axes.set_yticks(
            range(len(names)),
            [fitted(name, 22 if drawing.on_phone(figure) else 34) for name in names],
        )
        axes.tick_params(labelleft=axes is plots[0] or drawing.on_phone(figure))
        axes.set(ylim=(len(names) - 0.5, -0.5), xlabel="Absolute std. difference")
        axes.set_xlim(-0.05 * max(widest, 0.12), 1.08 * max(widest, 0.12))
        axes.grid(axis="y", color="#eeeeee")
    legend(figure)
