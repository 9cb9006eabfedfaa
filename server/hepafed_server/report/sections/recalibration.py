"""The report's section on the recalibrated model."""

from typing import Any

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.wording import Footnotes, entries, listed, title
from hepafed_shared.analyses.performance.recalibration import Line, Lines
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study

TITLE = "Recalibration"


def recalibration_finding(
    study: Study, lines: Lines, parent: RiskModel, child: RiskModel
) -> Finding:
    method, notes, rows = study.validation.recalibrate, Footnotes(), []
    found: dict[str, Any] = {kind: {} for kind in lines}
    for outcome in study.predicted:
        for kind, own in lines.items():
            figures = _figures(own[outcome], method == "slope")
            rows.append(
                [study.label(outcome), title(kind), *(notes.cell(f, 4) for f in figures.values())]
            )
            found[kind][outcome] = entries(figures)
    columns = ["Outcome", "Model", "Intercept", "Slope"][: len(rows[0])]
    note = notes.under("The intervals include the privacy noise." * study.private).strip()
    table = Table("recalibration", f"{TITLE} (95% interval)", columns, rows, note, keys=1)
    kept = [
        f"The risks of “{study.label(outcome)}” were left as they were, as the recalibration is "
        f"{line.reason}."
        for outcome, line in lines[study.model.kind].items()
        if isinstance(line, Absent)
    ]
    if child.digests == parent.digests:
        return Finding(TITLE, [*kept, table], headline=" ".join(kept))
    what = listed(columns[2:]).lower()
    formula = "the intercept plus " + "the slope times " * (method == "slope") + "the old log odds"
    text = (
        f"The model's {what} {'were' if method == 'slope' else 'was'} refitted to these patients, "
        "and the folder model/ holds the new model."
    )
    detail = (
        f"The new log odds are {formula}. The new model's checksum is {child.checksum}, and it "
        f"names {parent.checksum} as its parent. It ranks patients as its parent does, so its AUC "
        "is the same, and high risk begins at the same risk. All other figures of this report are "
        "the parent's. To check the new risks takes other patients than these."
    )
    named = {"study": study.given.study if study.given else study.name, "checksum": parent.checksum}
    results = {"method": method, "checksum": child.checksum, "parent": named, "models": found}
    parts: list[Part] = [text, *kept, detail, table]
    return Finding(TITLE, parts, {"recalibration": results}, " ".join([text, *kept]), ("12f", "24"))


def _figures(line: Line | Absent, sloped: bool) -> dict[str, Estimate | Absent]:
    names = ("intercept", "slope")[: 1 + sloped]
    return {name: line if isinstance(line, Absent) else getattr(line, name) for name in names}
