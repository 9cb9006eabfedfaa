"""The report's section that writes the model out, so that a reader can compute a risk by hand."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from hepafed_server.report.drawing import GUIDE, Canvas, band, panels, series
from hepafed_server.report.findings import Figure, Finding, Part, Section, Table
from hepafed_server.report.wording import p_value
from hepafed_shared.models.equation import Equation, Term
from hepafed_shared.protocol.held_out import uncounted_share
from hepafed_shared.protocol.preprocessing import from_model_scale, log_shift
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.study.columns import Category, Number
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_MOST_CURVES = 9
_LOGISTIC = (
    "To compute a risk, add the intercept and one term for each predictor. Call the total z. The "
    "risk is 1 / (1 + exp(−z))."
)
_COX = (
    "To compute a risk, add one term for each predictor. The patient's cumulative hazard H is the "
    "baseline's times exp(total), and the risk by that time is 1 − exp(−H)."
)
_COMPETING = (
    " Where events compete, each cause has its own H. For each row of the baseline table, let h₁ "
    "and h₂ be the rise of the two since the row above, and S be exp(−H₁ − H₂) at the row above. "
    "The row adds S × (1 − exp(−h₁ − h₂)) × h₁ / (h₁ + h₂) to the risk."
)
_TERMS = (
    " A level's term is its coefficient. A number's is its coefficient times the value less the "
    "one that the row names. A missing value has only its own row's coefficient, or 0 without "
    "such a row."
)
_CURVES = (
    " A number with knots has the coefficient of its knot. Between two knots, interpolate in a "
    "straight line, and beyond the outer knots take the nearest."
)


def write(study: Study, roles: Roles, equations: Sequence[Equation]) -> list[Finding]:
    if not equations:
        return []
    hazards = equations[0].baseline is not None
    text = (
        _COX + _COMPETING * any(own.competing for own in equations) if hazards else _LOGISTIC
    ) + _TERMS
    parts: list[Part] = [text + _CURVES * any(t.role == "knot" for t in equations[0].terms)]
    results: dict[str, Any] = {}
    for outcome, group in groupby(equations, lambda own: own.outcome):
        causes = list(group)
        for own in causes:
            parts += [_table(study, own), *_curves(study, own)]
        parts += [_baseline(study, causes)] if hazards else []
        event, *competing = (_results(study, own) for own in causes)
        results[outcome] = event | ({"competing": competing[0]} if competing else {})
    return [Finding("The model's equation", parts, {"equation": results}, tripod=("12g", "22"))]


def _figure(value: float, digits: int = 5) -> str:
    text = np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")
    return text.replace("-", "−")


def _with_interval(estimate: Estimate) -> str:
    """With enough digits to tell a ratio for one small unit from 1."""
    assert estimate.interval
    digits = int(np.clip(1 - math.floor(math.log10(max(np.ptp(estimate.interval), 1e-15))), 2, 14))
    value, low, high = (
        f"{each:.{digits}f}" if each < 1000 else "over 1,000"
        for each in (estimate.value, *estimate.interval)
    )
    return f"{value} ({low} to {high})"


def _name(study: Study, own: Equation) -> str:
    return f"{'events that compete with ' * own.competing}“{study.label(own.outcome)}”"


def _table(study: Study, own: Equation) -> Table:
    rows = [["Intercept", "", _figure(own.intercept.value), "", ""]] if own.intercept else []
    for term in own.terms:
        ratio = _with_interval(term.effect.exp()) if term.effect.interval else ""
        ratio = ratio or ("" if term.effect.value else "1 (reference)")
        cells = [_figure(term.effect.value), ratio, p_value(term.effect)]
        rows.append([study.label(term.variable), _words(study, term), *cells])
    ratio = "Hazard ratio" if own.baseline is not None else "Odds ratio"
    note = (
        "Each ratio is adjusted for all other predictors. The coefficients were drawn towards zero "
        "by a penalty, and they describe associations, not causes."
    )
    note += " The intervals include the privacy noise." * study.private
    if own.baseline is not None and (share := uncounted_share(study)):
        note += (
            " With so few sites held out, the ratio of a rare level, or of any term where events "
            f"are few, rests on {1 - share:.0%} of the training cohort, as does its interval."
        )
    columns = ["Predictor", "Term", "Coefficient", f"{ratio} (95% interval)", "P"]
    name = f"equation-{own.outcome}" + "-competing" * own.competing
    return Table(name, f"The equation for {_name(study, own)}", columns, rows, note, keys=1)


def _words(study: Study, term: Term) -> str:
    variable = study.inputs[term.variable]
    if term.role == "missing":
        return "missing"
    if isinstance(variable, Category):
        return str(variable.levels[int(term.at)])
    unit = f" {variable.unit}" if variable.unit else ""
    shift = f" + {_figure(log_shift(variable))}" if variable.log and log_shift(variable) else ""
    if term.role == "knot":
        text = f"knot at {_figure(_value(variable, term.at), 6)}{unit}"
        text += f", on the scale of ln(value{shift})" * variable.log
        return text + "; up to the next knot, take the nearer" * term.stepped
    text = f"per 1{unit} from {_figure(term.at, 6)}"
    if variable.log:
        text = f"per 1 of ln(value{f' in{unit}' * bool(unit)}{shift}) from {_figure(term.at, 6)}"
    if term.limits:
        low, high = (_figure(end, 6) for end in term.limits)
        text += (
            f", as the nearer of {low} and {high}"
            if term.stepped
            else f", held within {low} and {high}"
        )
    return text


def _value(variable: Number, at: float) -> float:
    return round(float(from_model_scale(variable, np.array(at))), 9)


def _baseline(study: Study, causes: Sequence[Equation]) -> Table:
    times, *_ = tables = [own.baseline for own in causes if own.baseline is not None]
    rows = [
        list(map(_figure, row)) for row in zip(times[0], *(own[1] for own in tables), strict=True)
    ]
    unit = study.data.time_unit or ("days" if study.records else "units of follow-up")
    columns = [f"Time, {unit}", "The outcome", "Competing events"][: 1 + len(tables)]
    note = "Of a patient whose terms are all 0. It rises in a straight line between the rows."
    title = f"Baseline cumulative hazard for {_name(study, causes[0])}"
    return Table(f"baseline-hazard-{causes[0].outcome}", title, columns, rows, note)


def _curves(study: Study, own: Equation) -> Iterator[Figure]:
    knots = (term for term in own.terms if term.role == "knot")
    curves = {name: list(terms) for name, terms in groupby(knots, lambda term: term.variable)}
    names = [name for name, terms in curves.items() if len(terms) > 1]
    note = (
        "Each number's term against its median, with a pointwise 95% band. Points mark the knots."
    )
    for start in range(0, len(names), _MOST_CURVES):
        page = {name: curves[name] for name in names[start : start + _MOST_CURVES]}
        title = f"Smooth terms for {_name(study, own)}" + ", continued" * bool(start)
        size = (max(4.2, 3.0 * min(3, len(page))), 1.9 * math.ceil(len(page) / 3) + 0.1)
        yield Figure(f"terms-{own.outcome}", title, partial(_draw, study, page), note, size)


def _draw(study: Study, curves: dict[str, list[Term]], figure: Canvas) -> None:
    for axes, (name, terms) in zip(
        panels(figure, list(map(study.label, curves))), curves.items(), strict=True
    ):
        variable = study.inputs[name]
        assert isinstance(variable, Number)
        at = [_value(variable, term.at) for term in terms]
        low, high = np.array([t.effect.interval or (t.effect.value,) * 2 for t in terms]).T
        axes.axhline(0, **GUIDE)
        band(axes, at, low, high, 0)
        axes.plot(at, [term.effect.value for term in terms], marker=".", **series(0))
        axes.set(xlabel=variable.unit or "", ylabel="Log odds")
        axes.locator_params(nbins=4)


def _results(study: Study, own: Equation) -> dict[str, Any]:
    terms = {}
    for term in own.terms:
        variable, key = study.inputs[term.variable], term.variable
        entry: dict[str, Any] = {"estimate": term.effect.value, "se": term.effect.error}
        if term.role == "missing":
            key += " missing"
        elif isinstance(variable, Category):
            key += f"={variable.levels[int(term.at)]}"
        elif term.role == "knot":
            key += f" at {_value(variable, term.at):.6g}"
        else:
            entry["from"] = term.at
        ratio = term.effect.exp()
        terms[key] = entry | {
            "ratio": ratio.value,
            "ratio_ci": ratio.interval and list(ratio.interval),
        }
    if own.baseline is not None:
        times, hazards = own.baseline.tolist()
        return {"terms": terms, "baseline": {"times": times, "cumulative_hazards": hazards}}
    return {"terms": terms, "intercept": own.intercept and own.intercept.value}


SECTION = Section(write, 55)
