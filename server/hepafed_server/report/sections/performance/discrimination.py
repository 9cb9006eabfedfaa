"""The section on discrimination: AUCs, Harrell's C, ROC curves and the comparators."""

from collections.abc import Sequence
from typing import Any

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.sections.performance import panels
from hepafed_server.report.sections.performance.headline import headline
from hepafed_server.report.sections.performance.labels import (
    entry_of,
    keys,
    missing_site,
    name_of,
    quoted,
    spoken,
)
from hepafed_server.report.wording import Footnotes, entries, listed, p_value, title
from hepafed_shared.analyses.performance.assessment import Assessment, Comparator, Curve, Curves
from hepafed_shared.study.clinical.catalogue import scores_of
from hepafed_shared.study.schema import Study


def finding(study: Study, found: Sequence[Assessment]) -> Finding:
    note = (
        "The curves are smooth estimates, and the area under each is its AUC. The band is the "
        f"95% interval for {spoken(study, study.model.kind)} at each point."
    )
    parts: list[Part] = [
        "The AUC is the chance that a patient who had the outcome was given a higher risk than one "
        "who did not: 0.5 is a coin toss and 1 is perfect."
        + " Internal patients come from the training sites and external ones from other sites. "
        "Neither were trained on." * study.trains,
        *_censoring(study, found),
        _aucs(study, found),
        *_c_indices(study, found),
        *panels.figures(study, found, "roc", "ROC curves", panels.roc, note),
    ]
    for kind in study.kinds:
        if any(kind in other.models for each in found for other in each.comparators.values()):
            parts.append(_comparisons(study, found, kind))
    if study.private and scores_of(study):
        parts.append(
            "The built-in clinical scores were not evaluated, to spare the privacy budget."
        )
    parts, results = parts if found else [], _results(study, found)
    return Finding("Discrimination", parts, results, headline(study, found), ("12e", "21", "23a"))


def _censoring(study: Study, found: Sequence[Assessment]) -> list[str]:
    if not any(each.censored for each in found):
        return []
    text = (
        "A patient is censored if follow-up ended, without the outcome, before the time for which "
        "the risk is given. Patients who were followed for longer stand in for them, weighted by "
        "the inverse of the chance of being followed so long. "
    )
    if any(study.outcomes[each.outcome].competes for each in found):
        text += "A patient with a competing event counts as not having had the outcome. "
    if study.private:
        return [f"{text}That chance is estimated within each band of predicted risk."]
    text += "That chance is a Kaplan-Meier estimate, in strata where censoring clearly differs."
    for each in (each for each in found if each.censored_by):
        factors = listed(study.label(name) if name else "site" for name in each.censored_by)
        text += f" For {quoted(study, each)} in the {each.cohort} cohort it differed by {factors}."
    return [text]


def _aucs(study: Study, found: Sequence[Assessment]) -> Table:
    notes, rows = Footnotes(), []
    for each in found:
        counts = each.own.discrimination
        row = [*keys(study, each), notes.cell(counts.patients), notes.cell(counts.events)]
        row += [notes.cell(own.discrimination.auc) for own in each.models.values()]
        row[-len(each.models)] += notes.mark(missing_site(study, each))
        rows.append(row)
    note = "Patients are those whose outcome is known"
    note += ", or who were censored." if any(each.censored for each in found) else "."
    note += (
        " Counts and AUCs carry privacy noise, and the intervals include it."
        if study.private
        else " Intervals are DeLong's."
    )
    columns = ["Cohort", "Outcome", "Patients", "Events", *map(title, study.kinds)]
    caption = "Area under the ROC curve (95% interval)"
    return Table("auc", caption, columns, rows, notes.under(note), keys=1)


def _c_indices(study: Study, found: Sequence[Assessment]) -> list[Part]:
    notes, rows = Footnotes(), []
    for each in found:
        if indices := [c for own in each.models.values() if (c := own.discrimination.c_index)]:
            rows.append([*keys(study, each), *map(notes.cell, indices)])
    if not rows or study.private:
        return ["Harrell's C was left out, to spare the privacy budget."] if rows else []
    note = (
        "Harrell's C is the chance that, of two patients, the one who had the event sooner was "
        "given the higher risk. It uses the whole follow-up, which a competing event ends."
    )
    columns = ["Cohort", "Outcome", *map(title, study.kinds)]
    return [
        Table("c-index", "Harrell's C (95% interval)", columns, rows, notes.under(note), keys=1)
    ]


def _remark(study: Study, other: Comparator) -> str:
    remarks = [f"known for about {other.coverage:.0%} of the patients"] * (other.coverage < 1)
    if not other.same_patients:
        remarks.append(
            f"the model's AUC is on patients who differ from these by fewer than "
            f"{study.privacy.min_cell}, since an AUC on each set would describe those few"
        )
    return "; ".join(remarks)


def _comparisons(study: Study, found: Sequence[Assessment], kind: str) -> Table:
    notes, rows = Footnotes(), []
    for each in found:
        for name, other in each.comparators.items():
            if own := other.models.get(kind):
                label = name_of(study, name) + notes.mark(_remark(study, other))
                figures = [*map(notes.cell, (other.auc, own.auc, own.gain)), p_value(own.gain)]
                rows.append([*keys(study, each), label, *figures])
    note = "Both AUCs in a row are among the patients who have the comparator's score. "
    note += "The gain is the model's less the comparator's"
    note += (
        ". A paired test would cost privacy budget, so this one treats them as independent, and "
        "errs towards no difference."
        if study.private
        else ", with DeLong's paired test."
    )
    columns = ["Cohort", "Outcome", "Comparator", "Its AUC", "The model's AUC", "Gain", "P"]
    name = "comparators" if kind == study.model.kind else f"comparators-{kind}"
    note = notes.under(f"{note} No P is corrected for the number of tests.")
    caption = f"{title(kind)} against its comparators (95% interval)"
    return Table(name, caption, columns, rows, note, keys=2)


def _points(name: str, curve: Curve) -> dict[str, Any]:
    x, y, low, high = (own.round(4).tolist() for own in vars(curve).values())
    return {name: [x, y], f"{name}_ci": [low, high]}


def _results(study: Study, found: Sequence[Assessment]) -> dict[str, Any]:
    metrics: dict[str, Any] = {kind: {"internal": {}, "external": {}} for kind in study.kinds}
    comparators: dict[str, Any] = {}
    curves: dict[str, Any] = {}
    for each in found:
        for kind, own in each.models.items():
            figures = {name: f for name, f in vars(own.discrimination).items() if f is not None}
            entry = entries(figures, missing_site(study, each))
            entry_of(metrics, kind, each).update(entry, sites=each.sites)
            if isinstance(drawn := own.curves, Curves):
                points = zip(
                    *(own.round(4).tolist() for own in vars(drawn.calibration).values()),
                    strict=True,
                )
                entry_of(curves, kind, each).update(
                    _points("roc", drawn.roc) | _points("net_benefit", drawn.net_benefit),
                    calibration=[
                        {"predicted": x, "observed": y, "observed_ci": ci} for x, y, *ci in points
                    ],
                )
        for name, other in each.comparators.items():
            models = {
                kind: entries(vars(own), _remark(study, other) * (not other.same_patients))
                for kind, own in other.models.items()
            }
            entry = entries({"auc": other.auc})
            entry_of(comparators, name, each).update(entry, coverage=other.coverage, models=models)
    return {"metrics": metrics, "comparators": comparators, "curves": curves}
