"""What a study without a model adds: missing values, risks over time, and the sample size."""

import math
from functools import partial
from typing import Any

from hepafed_server.report.drawing import Canvas, band, fitted, legend, series, stacked_panels
from hepafed_server.report.findings import Figure, Finding, Table
from hepafed_server.report.wording import Footnotes
from hepafed_shared.analyses.patients.curves import Curve
from hepafed_shared.analyses.patients.tables import Baseline, Share
from hepafed_shared.stats import sample_size
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.clinical.catalogue import label_of
from hepafed_shared.study.columns import Category
from hepafed_shared.study.schema import Study

_SUPPOSED_RISKS = (0.05, 0.1, 0.2, 0.5)
_CURVE = 4
"""Parameters for a number that enters as a curve."""


def missing_values(study: Study, table: Baseline) -> Table:
    """Of the first column, which has all patients."""
    notes, rows = Footnotes(), []
    for name, own in table.rows.items():
        none = (
            Absent("withheld: too few to tell from the privacy noise")
            if study.private
            else Share(0, 0)
        )
        wholly = own[0].cells[0] if len(own) == 1 and own[0].cells else None
        cell = next(
            (row.cells[0] for row in own if row.kind == "missing"),
            wholly if isinstance(wholly, Absent) else none,
        )
        if name in study.outcomes and study.outcomes[name].timed:
            continue
        title = label_of(study, name)
        if isinstance(cell, Share):
            rows.append(
                [
                    title,
                    notes.cell(cell.patients),
                    "" if cell.share is None else f"{cell.share:.1%}",
                ]
            )
        elif isinstance(cell, Absent):
            rows.append([title, notes.cell(cell), ""])
    note = notes.under("The counts carry privacy noise." * study.private).strip()
    return Table(
        "missing", "Missing values, by variable", ["Variable", "Missing", "Share"], rows, note
    )


def risk_figure(study: Study, outcome: str, curves: list[Curve]) -> Figure:
    method = "Aalen-Johansen" if study.outcomes[outcome].competes else "Kaplan-Meier"
    note = f"Each point is the {method} estimate at its time, with its 95% interval. "
    if study.private:
        note += "The estimates carry privacy noise, and the intervals include it."
    else:
        note += (
            "The lines only join the points. A point or a number at risk is left out where it "
            f"would reveal fewer than {study.privacy.min_cell} patients."
        )
    title = f"Risk over time: {study.label(outcome)}"
    if (name := study.description.group_by) and curves[0].title != "All patients":
        title += f", by {label_of(study, name)}"
    size = 7.0, 3.6 + 0.2 * len(curves) * (not study.private)
    return Figure(f"risk-{outcome}", title, partial(_draw, study, curves), note, size)


def _draw(study: Study, curves: list[Curve], figure: Canvas) -> None:
    counted = any(curve.at_risk for curve in curves)
    ((axes, *below),) = stacked_panels(figure, [""], (12, 1 + len(curves))[: 1 + counted])
    for index, curve in enumerate(curves):
        band(axes, curve.times, curve.risks[1], curve.risks[2], index)
        axes.plot(curve.times, curve.risks[0], label=curve.title, marker="o", ms=3, **series(index))
    unit = study.data.time_unit or ("days" if study.records else "")
    axes.set(ylabel="Risk", xlabel=f"Time, {unit}" if unit else "Time", ylim=(0, None))
    axes.yaxis.set_major_formatter("{x:.0%}")
    for table in below:
        times = list(curves[0].at_risk)
        step = math.ceil(len(times) / (1.3 * figure.get_figwidth()))
        for index, curve in enumerate(curves):
            for time in times[::step]:
                if isinstance(count := curve.at_risk[time], int):
                    table.text(time, index, f"{count:,}", ha="center", va="center", size=8)
        axes.set(xticks=times[::step], xlim=(-0.06 * times[-1], 1.06 * times[-1]))
        table.set_yticks(range(len(curves)), [fitted(curve.title, 16, 1) for curve in curves])
        table.set_title("Number at risk", loc="left", size=8)
        table.set_ylim(len(curves) - 0.5, -0.5)
        table.tick_params(length=0, labelbottom=False, labelsize=8)
        table.spines[:].set_visible(False)
    legend(figure)


def sample_size_finding(study: Study, table: Baseline | None) -> Finding:
    """From published figures alone."""
    auc, notes = study.description.expected_auc, Footnotes()
    levels = [len(own.levels) - 1 for own in study.inputs.values() if isinstance(own, Category)]
    numbers = len(study.inputs) - len(levels)
    models = {"linear": sum(levels) + numbers, "curved": sum(levels) + _CURVE * numbers}
    known = {name: own for name in study.outcomes if table and (own := _risk(table, name))}
    cases = known or {f"If the risk is {risk:.0%}": (risk, 1.0) for risk in _SUPPOSED_RISKS}
    rows, results = [], dict[str, Any]()
    for name, (risk, seen) in cases.items():
        r2 = sample_size.CAUTIOUS_R2 * sample_size.largest_r2(risk)
        r2 = sample_size.r2_of_auc(auc, risk) if auc else r2
        needed = {
            model: math.ceil(sample_size.patients_needed(parameters, risk, r2) / seen)
            for model, parameters in models.items()
        }
        results[name if known else f"{risk:g}"] = {"risk": round(risk, 3), "patients": needed}
        rows.append(
            [study.label(name) if known else name, f"{risk:.1%}", *map(notes.cell, needed.values())]
        )
    columns = [
        "Outcome",
        "Risk",
        f"Patients, for straight lines ({models['linear']} parameters)",
        f"Patients, for curves ({models['curved']} parameters)",
    ]
    strength = (
        f"an AUC of {auc:g}"
        if auc
        else f"a Nagelkerke R² of {sample_size.CAUTIOUS_R2}, which is cautious"
    )
    note = (
        "By the criteria of Riley and others (BMJ 2020;368:m441): coefficients shrink by at most "
        "10% on new patients, R² is at most 0.05 too high, and the overall risk is known to within "
        f"5 points. The model is taken to have {strength}. Where patients are censored, the number "
        "is raised until as many events are seen. Patients for validation come on top."
    )
    first, found = rows[0], {"parameters": models, "outcomes": results}
    whom = f"of “{first[0]}”" if known else f"of an outcome with a risk of {first[1]}"
    headline = (
        f"A model {whom} on these {len(study.inputs)} variables would need {first[2]} patients."
    )
    parts = [Table("sample-size", "The patients that a model would need", columns, rows, note)]
    return Finding("Sample size for a model", parts, {"sample_size": found}, headline)


def _risk(table: Baseline, outcome: str) -> tuple[float, float] | None:
    """Among all patients, to the printed digit, and the share of the events that are seen."""
    cells = {row.kind: row.cells[0] for row in table.rows.get(outcome, ())}
    risk, events, size = (
        cells.get("risk"),
        cells.get("level") or cells.get("events"),
        table.columns[0].patients,
    )
    share = None
    if isinstance(events, Share) and isinstance(events.patients, int) and isinstance(size, int):
        share = events.patients / size
    lacking = cells.get("missing")
    known = 1 - (lacking.share or 0) if isinstance(lacking, Share) else 1
    value = risk.value if isinstance(risk, Estimate) else None if risk else share and share / known
    if not value or not 0 < (value := round(value, 3)) < 1:
        return None
    return value, min(1.0, (share or value) / value) if risk else known
