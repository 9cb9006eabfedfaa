"""The section on discrimination: AUCs, ROC curves and the comparators."""

from collections.abc import Sequence
from typing import Any

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.sections.performance import panels
from hepafed_server.report.sections.performance.headline import headline
from hepafed_server.report.sections.performance.labels import caveat, keys, missing_site
from hepafed_server.report.wording import Footnotes, entries, in_a_sentence, p_value, title
from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.analyses.performance.curves import Curves
from hepafed_shared.study.clinical.catalogue import scores_of
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES


def approximate(study: Study, found: Sequence[Assessment]) -> str:
    """What a reader must know of any curve."""
    min_cell = study.privacy.min_cell
    if study.private:
        return "The curves join a few noised bins, so they are rough."
    note = f"Steps are merged until none holds 1 to {min_cell - 1} patients of either outcome."
    if any(each.sites < FEWEST_SITES and each.cohort == "external" for each in found):
        note += (
            f" With fewer than {FEWEST_SITES} held-out sites, each grouped its own patients "
            "first, so the external curves are approximate."
        )
    return note


def finding(study: Study, found: Sequence[Assessment]) -> Finding:
    note = approximate(study, found)
    note += " That cuts their corners, so the AUC is not quite the area that is drawn."
    if scores_of(study) and not study.private:
        note += " The clinical scores' curves are also rounded."
    parts: list[Part] = [
        "The AUC is the chance that a patient who had the outcome was given a higher risk than one "
        "who did not: 0.5 is a coin toss and 1 is perfect. Internal patients come from the "
        "training sites and external ones from other sites. Neither were trained on.",
        _aucs(study, found),
        *panels.figures(study, found, "roc", "ROC curves", panels.roc, note),
    ]
    if any(each.comparators for each in found):
        parts.append(_comparisons(study, found))
    if study.private and scores_of(study):
        parts.append("The clinical scores were not evaluated, to spare the privacy budget.")
    parts, results = parts if found else [], _results(study, found)
    return Finding("Discrimination", parts, results, headline(study, found), ("12e", "21", "23a"))


def _aucs(study: Study, found: Sequence[Assessment]) -> Table:
    notes, rows = Footnotes(), []
    for each in found:
        counts = each.own.discrimination
        row = [*keys(study, each), notes.cell(counts.patients), notes.cell(counts.events)]
        row += [notes.cell(own.discrimination.auc) for own in each.models.values()]
        row[-len(each.models)] += notes.mark(missing_site(study, each))
        rows.append(row)
    note = "Patients are those whose outcome is known. Intervals are DeLong's."
    if study.private:
        note = "Counts and AUCs carry privacy noise, and the intervals include it."
    columns = ["Cohort", "Outcome", "Patients", "Events", *map(title, study.kinds)]
    caption = "Area under the ROC curve (95% interval)"
    return Table("auc", caption, columns, rows, notes.under(note), keys=1)


def _comparisons(study: Study, found: Sequence[Assessment]) -> Table:
    kinds = study.kinds if scores_of(study) and not study.private else study.kinds[:1]
    notes, rows = Footnotes(), []
    for each in found:
        for name, other in each.comparators.items():
            share = f"known for about {other.coverage:.0%} of the patients" * (other.coverage < 1)
            row = [
                each.cohort.capitalize(),
                study.label(each.outcome),
                title(name) + notes.mark(share),
            ]
            row.append(notes.cell(other.auc) + notes.mark(missing_site(study, each)))
            for gain in map(other.gains.get, kinds):
                row += [notes.cell(gain), p_value(gain)] if gain else ["", ""]
            rows.append(row)
    note = (
        "A gain is the model's AUC less the comparator's, by DeLong's paired test, among the "
        "patients who have the comparator's score."
    )
    if study.private:
        note = (
            "A gain is the model's AUC less the comparator's. A paired test would cost privacy "
            "budget, so this one treats them as independent, and errs towards no difference."
        )
    columns = ["Cohort", "Outcome", "Comparator", "Its AUC"]
    columns += [heading for kind in kinds for heading in (f"Gain of {in_a_sentence(kind)}", "P")]
    note = notes.under(f"{note} No P is corrected for the number of tests.")
    return Table("comparators", "The models against their comparators", columns, rows, note, keys=2)


def _results(study: Study, found: Sequence[Assessment]) -> dict[str, Any]:
    metrics: dict[str, Any] = {kind: {"internal": {}, "external": {}} for kind in study.kinds}
    comparators: dict[str, Any] = {}
    curves: dict[str, Any] = {}
    for each in found:
        for kind, own in each.models.items():
            figures = entries(vars(own.discrimination), caveat(study, each))
            metrics[kind][each.cohort][each.outcome] = figures | {"sites": each.sites}
            if isinstance(drawn := own.curves, Curves):
                curves.setdefault(kind, {}).setdefault(each.cohort, {})[each.outcome] = {
                    "roc": drawn.roc.round(4).tolist(),
                    "net_benefit": drawn.net_benefit.round(4).tolist(),
                    "calibration": [
                        entries({"observed": observed}) | {"predicted": round(risk, 4)}
                        for risk, observed in drawn.calibration
                    ],
                }
        for name, other in each.comparators.items():
            gains = {kind: entries({"gain": gain}) for kind, gain in other.gains.items()}
            figures = entries({"auc": other.auc}) | {"coverage": other.coverage, "models": gains}
            comparators.setdefault(name, {}).setdefault(each.cohort, {})[each.outcome] = figures
    return {"metrics": metrics, "comparators": comparators, "curves": curves}
