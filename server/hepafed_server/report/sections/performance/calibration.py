"""The section on whether the risks can be taken at face value, and whether they would help."""

from collections.abc import Mapping, Sequence
from typing import Any

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.sections.performance import panels
from hepafed_server.report.sections.performance.labels import entry_of, keys, quoted, spoken
from hepafed_server.report.wording import Footnotes, entries, listed, title
from hepafed_shared.analyses.performance.assessment import Assessment, Curves
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.study.schema import Study

_RISKS = {"observed": "Observed risk", "expected": "Expected risk", "ratio": "Observed / expected"}
_FIT = {"slope": "Slope", "intercept": "Intercept", "brier": "Brier score"}


def finding(study: Study, found: Sequence[Assessment]) -> Finding:
    banded = f"The band is the 95% interval for {spoken(study, study.model.kind)} at each point."
    noise = " The intervals include the privacy noise." * study.private
    risks = "The expected risk is the mean of the predicted risks."
    if any(each.censored for each in found):
        risks += (
            " The observed risk allows for censoring, as the Kaplan-Meier estimate does, or the "
            "Aalen-Johansen estimate where events compete."
        )
    spline = (
        "Each curve is a logistic regression of the outcome on a spline of the predicted log odds."
    )
    benefit = (
        "Net benefit is the share of patients who are rightly treated, less the share who are "
        "needlessly treated times the threshold's odds. Acting on a model helps at the thresholds "
        "where its curve is above both grey lines. The curves are smooth estimates."
    )
    parts: list[Part] = [
        "Risks that can be taken at face value have a ratio of observed to expected of 1, a slope "
        "of 1 and an intercept of 0. A slope under 1 means that they are too extreme, and an "
        "intercept under 0 that they are too high overall. The Brier score is the mean squared "
        "error, so lower is better.",
        _table(
            study, found, "observed-expected", "Observed and expected risk", _RISKS, risks + noise
        ),
        _table(
            study,
            found,
            "calibration",
            "Calibration",
            _FIT,
            f"The intercept is fitted with the slope held at 1.{noise}",
        ),
        *panels.figures(
            study,
            found,
            "calibration",
            "Calibration curves",
            panels.calibration,
            f"{spline} {banded}",
        ),
        *panels.figures(
            study, found, "decision", "Decision curves", panels.net_benefit, f"{benefit} {banded}"
        ),
    ]
    results: dict[str, Any] = {kind: {} for kind in study.kinds}
    for each in found:
        for kind, own in each.models.items():
            figures = entries({name: getattr(own.calibration, name) for name in _RISKS | _FIT})
            entry_of(results, kind, each).update(figures, curve=None)
            if isinstance(own.curves, Curves):
                columns = (
                    column.round(4).tolist() for column in vars(own.curves.calibration).values()
                )
                curve = dict(zip(("predicted", "observed", "low", "high"), columns, strict=True))
                entry_of(results, kind, each)["curve"] = curve
            elif "reason" not in figures:
                entry_of(results, kind, each)["reason"] = f"{own.curves.reason} (curve)"
    name = "Calibration and net benefit"
    return Finding(name, parts, {"calibration": results}, _warning(study, found), ("12e", "23a"))


def _table(
    study: Study,
    found: Sequence[Assessment],
    name: str,
    caption: str,
    heads: Mapping[str, str],
    note: str,
) -> Table:
    notes, rows = Footnotes(), []
    for each in found:
        for kind, own in each.models.items():
            digits = {key: 2 if key in ("ratio", "slope", "intercept") else 3 for key in heads}
            cells = [notes.cell(getattr(own.calibration, key), digits[key]) for key in heads]
            rows.append([*keys(study, each), title(kind), *cells])
    columns = ["Cohort", "Outcome", "Model", *heads.values()]
    return Table(name, f"{caption} (95% interval)", columns, rows, notes.under(note), keys=2)


def _warning(study: Study, found: Sequence[Assessment]) -> str:
    """Names the outcomes whose intervals rule good calibration out, in the strictest cohort."""
    cohort, faults = found[-1].cohort, []
    for each in (each for each in found if each.cohort == cohort):
        own = []
        for estimate, ideal, below, above in (
            (each.own.calibration.intercept, 0, "too high", "too low"),
            (each.own.calibration.slope, 1, "too extreme", "too close together"),
        ):
            if isinstance(estimate, Estimate) and estimate.interval:
                low, high = estimate.interval
                own += [below] * (high < ideal) + [above] * (low > ideal)
        if own:
            faults.append(f"{listed(own)} for {quoted(study, each)}")
    if not faults:
        return ""
    return f"In the {cohort} cohort, the predicted risks were {'; '.join(faults)}."
