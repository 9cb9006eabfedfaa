"""The section on whether the risks can be taken at face value, and whether they would help."""

from collections.abc import Sequence
from typing import Any

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.sections.performance import panels
from hepafed_server.report.sections.performance.discrimination import approximate
from hepafed_server.report.sections.performance.labels import keys, missing_site
from hepafed_server.report.wording import Footnotes, entries, in_a_sentence, listed, title
from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.study.schema import Study


def finding(study: Study, found: Sequence[Assessment]) -> Finding:
    parts: list[Part] = []
    if study.private:
        parts.append(
            "The calibration slope, the intercept and the Brier score were left out, to spare the "
            "privacy budget. In a well calibrated model, each observed risk lies within its band."
        )
        parts += [_bands(study, found)] if any(each.own.bands for each in found) else []
    else:
        note = f"Bars are Wilson's 95% intervals. {approximate(study, found)}"
        parts += [
            "Risks that can be taken at face value have a slope of 1 and an intercept of 0. A "
            "slope under 1 means that they are too extreme, and an intercept under 0 that they "
            "are too high overall. The Brier score is the mean squared error, so lower is better.",
            _table(study, found),
            *panels.figures(study, found, "calibration", "Calibration", panels.calibration, note),
        ]
    note = (
        "Acting on a model helps at the thresholds where its curve is above both grey lines. "
        + approximate(study, found)
    )
    parts += panels.figures(study, found, "decision", "Decision curves", panels.net_benefit, note)
    results: dict[str, Any] = {kind: {} for kind in study.kinds}
    for each in found:
        for kind, own in each.models.items():
            results[kind].setdefault(each.cohort, {})[each.outcome] = entries(vars(own.calibration))
    name = "Calibration and net benefit"
    return Finding(name, parts, {"calibration": results}, _warning(study, found), ("12e", "23a"))


def _table(study: Study, found: Sequence[Assessment]) -> Table:
    notes = Footnotes()
    rows = [
        [
            *keys(study, each),
            title(kind),
            notes.cell(own.calibration.slope, 2) + notes.mark(missing_site(study, each)),
            notes.cell(own.calibration.intercept, 2),
            notes.cell(own.calibration.brier),
        ]
        for each in found
        for kind, own in each.models.items()
    ]
    columns = ["Cohort", "Outcome", "Model", "Slope", "Intercept", "Brier score"]
    note = notes.under("The intercept is fitted with the slope held at 1.")
    return Table("calibration", "Calibration (95% interval)", columns, rows, note, keys=2)


def _bands(study: Study, found: Sequence[Assessment]) -> Table:
    notes = Footnotes()
    rows = [
        [*keys(study, e), f"{b.low:.3f} to {b.high:.3f}", notes.cell(b.observed)]
        for e in found
        for b in e.own.bands
    ]
    columns = ["Cohort", "Outcome", "Predicted risk", "Observed risk (95% interval)"]
    caption = f"Observed risk by band of predicted risk, for {in_a_sentence(study.model.kind)}"
    note = notes.under("The intervals include the privacy noise.")
    return Table("calibration", caption, columns, rows, note, keys=2)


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
            faults.append(f"{listed(own)} for “{study.label(each.outcome)}”")
    if not faults:
        return ""
    return f"In the {cohort} cohort, the predicted risks were {'; '.join(faults)}."
