"""The comparison's figures."""

from collections.abc import Mapping
from functools import partial

from hepafed_server.report.drawing import Canvas, fitted, labelled
from hepafed_server.report.findings import Figure
from hepafed_server.report.wording import p_value
from hepafed_shared.analyses.patients.strata import GROUPS, Group, arm_names
from hepafed_shared.analyses.treatment.effects import Effect
from hepafed_shared.analyses.treatment.population import terms_of
from hepafed_shared.arrays import Floats
from hepafed_shared.study.schema import Study


def kaplan_meier(study: Study, outcome: str, effects: Mapping[Group, Effect]) -> Figure | str:
    drawn = {group: effect for group, effect in effects.items() if any(effect.panel.curves)}
    label, min_cell = study.label(outcome), study.privacy.min_cell
    if not drawn:
        return f"{label}: no curves are drawn, as their steps would reveal a few patients."
    note = (
        f"One minus the Kaplan-Meier estimate, with pointwise 95% bands. It is given only at "
        f"round times with at least {min_cell} events between them, and lines join those. "
        "Numbers at risk are given at the times that the cell rule allows."
    )
    if not all(all(effect.panel.curves) for effect in effects.values()):
        note += " A curve or panel that is not there has too few events to be shown."
    size = (9.0 if len(drawn) > 1 else 5.5, 4.0)
    draw = partial(_draw_curves, study, drawn)
    return Figure(f"kaplan-meier-{outcome}", f"Kaplan-Meier curves: {label}", draw, note, size)


def _draw_curves(study: Study, effects: Mapping[Group, Effect], figure: Canvas) -> None:
    names = arm_names(study)
    plots, counts = figure.subplots(
        2, len(effects), sharex=True, sharey="row", squeeze=False, height_ratios=(6, 1)
    )
    for axes, below, (group, effect) in zip(plots, counts, effects.items(), strict=True):
        for arm, curve in enumerate(effect.panel.curves):
            colour = f"C{arm}"
            if curve:
                value, low, high = 100 * curve.incidence
                axes.fill_between(curve.times, low, high, color=colour, alpha=0.15, lw=0)
                name = fitted(names[arm], 40, 1)
                axes.plot(curve.times, value, ".-", color=colour, label=name)
            for time, at_risk in (effect.panel.at_risk or {}).items():
                text = "–" if at_risk[arm] is None else f"{at_risk[arm]:,}"
                below.text(time, arm, text, ha="center", va="center", color=colour, size=8)
                below.plot(time, arm, alpha=0)
        axes.set(title=GROUPS[group], xlabel=(study.data.time_unit or "time").capitalize())
        axes.tick_params(labelbottom=True)
        axes.margins(x=0.11)
        below.margins(x=0.11)
        if isinstance(effect.log_rank, float):
            p = p_value(effect.log_rank)
            text = f"Log-rank P {p if p[0] == '<' else f'= {p}'}"
            axes.text(0.04, 0.98, text, transform=axes.transAxes, va="top", size=8)
        below.set_ylim(1.6, -0.6)
        below.set_axis_off()
        if effect.panel.at_risk:
            below.set_title("Number at risk", loc="left", size=8, weight="normal", pad=2)
    plots[0].set(ylabel="Cumulative incidence, %", ylim=(0, min(104, plots[0].get_ylim()[1] * 1.1)))
    figure.legend(*labelled(*plots), loc="outside upper center", ncols=2)


def balance(study: Study, found: Mapping[Group, Floats]) -> Figure:
    size = (9.0, 1.3 + 0.3 * len(terms_of(study)))
    note = "The dotted line is at 0.10."
    return Figure(
        "balance", "Balance of the covariates", partial(_draw_balance, study, found), note, size
    )


def _draw_balance(study: Study, found: Mapping[Group, Floats], figure: Canvas) -> None:
    names = [fitted(term.name, 34) for term in terms_of(study)]
    places = range(len(names))
    plots = figure.subplots(1, len(found), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (group, (before, after)) in zip(plots, found.items(), strict=True):
        axes.axvline(0.1, linestyle=":", color="grey", linewidth=1)
        axes.plot(abs(before), places, "o", color="C6", fillstyle="none", label="Before weighting")
        axes.plot(abs(after), places, "o", color="C2", markersize=4, label="After")
        axes.set_title(GROUPS[group])
        axes.grid(axis="y", color="#eeeeee")
    plots[0].set_yticks(places, names)
    plots[0].set_ylim(len(names) - 0.5, -0.5)
    figure.supxlabel("Absolute standardized difference", size=9)
    figure.legend(*labelled(*plots), loc="outside upper center", ncols=2)
