"""The section on the split into high and low risk."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.sections.performance.labels import entry_of, extent, keys, missing_site
from hepafed_server.report.wording import Footnotes, entries, listed, number, title
from hepafed_shared.analyses.performance.assessment import Assessment, Performance
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study

_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_MACRO = {"auc": "AUC", "precision": "Precision", "recall": "Recall", "f1": "F1"}
_CHOSEN = {
    "youden": "is the outcome's rate in the rows that the model was fitted on, after rounding its "
    "events and its patients to multiples of {}. For calibrated risks, Youden's index is greatest "
    "at that rate",
    "f1": "is where F1 is expected to be greatest in the training rows",
}


def finding(study: Study, found: Sequence[Assessment]) -> Finding:
    chosen = _CHOSEN[study.training.threshold].format(study.privacy.min_cell)
    chosen += ". No internal or external patient had a part in it"
    if study.finished:
        chosen = "came with the model, and was not chosen on these patients"
    parts: list[Part] = [
        "A patient is at high risk when the predicted risk reaches the threshold. Each threshold "
        f"{chosen}.",
        _matrices(study, found),
        _rates(study, found),
    ]
    results: dict[str, Any] = {kind: {} for kind in study.kinds}
    for each in found:
        for kind, own in each.models.items():
            figures = {name: getattr(own.classification, name) for name in (*_RATES, "f1")}
            entry = entries(
                own.classification.confusion._asdict() | figures, missing_site(study, each)
            )
            entry |= {"precision": entry["ppv"], "recall": entry["sensitivity"]}
            entry_of(results, kind, each).update(entry, threshold=own.threshold)
    table, macro = _macro(study, found)
    several = len(study.targets) > 1
    return Finding(
        "High and low risk",
        [*parts, table] if several else parts,
        {"classification": results, "macro": macro},
        tripod=("15", "23a"),
    )


def _matrices(study: Study, found: Sequence[Assessment]) -> Table:
    notes = Footnotes()
    rows = [
        [
            *keys(study, each),
            title(kind),
            f"{own.threshold:.1%}",
            *map(notes.cell, own.classification.confusion),
        ]
        for each in found
        for kind, own in each.models.items()
    ]
    cells = ["True positives", "False negatives", "False positives", "True negatives"]
    note = "One small cell withholds the whole matrix, since the others would give it back."
    note = "The counts carry privacy noise." if study.private else note
    if any(each.censored for each in found):
        note += " With censoring, the counts are estimates of what full follow-up would show."
    columns = ["Cohort", "Outcome", "Model", "Threshold", *cells]
    return Table("confusion", "Confusion matrices", columns, rows, notes.under(note), keys=2)


def _rates(study: Study, found: Sequence[Assessment]) -> Table:
    notes, rows = Footnotes(), []
    for each in found:
        for kind, own in each.models.items():
            rates = (notes.cell(getattr(own.classification, name), 2) for name in _RATES)
            rows.append([*keys(study, each), title(kind), *rates])
    note = "PPV and NPV are the positive and negative predictive values. Intervals are Wilson's"
    causes = ["censoring"] * any(each.censored for each in found) + [
        "privacy noise"
    ] * study.private
    note += f", widened for {listed(causes)}." if causes else "."
    columns = ["Cohort", "Outcome", "Model", *_RATES.values()]
    caption = "Accuracy at the threshold (95% interval)"
    return Table("classification", caption, columns, rows, notes.under(note), keys=2)


def _averaged(own: Performance) -> list[Estimate | Absent]:
    rates = own.classification
    return [own.discrimination.auc, rates.ppv, rates.sensitivity, rates.f1]


def _macro(study: Study, found: Sequence[Assessment]) -> tuple[Table, dict[str, Any]]:
    """A mean over all targets would give back one that is withheld, so it covers those shown."""
    notes, rows, results = Footnotes(), [], dict[str, Any]()

    def cell(value: Estimate | Absent) -> str:
        return number(value.value) if isinstance(value, Estimate) else notes.cell(value)

    for cohort in dict.fromkeys(each.cohort for each in found):
        targets = [e for e in found if e.cohort == cohort and e.outcome in study.targets]
        for kind in study.kinds:
            first = [cohort.capitalize(), title(kind)]
            table = [_averaged(e.models[kind]) for e in targets]
            rows += [
                [*first, study.label(e.outcome) + extent(e), *map(cell, row)]
                for e, row in zip(targets, table, strict=True)
            ]
            means, entry = [], dict[str, Any]()
            for name, column in zip(_MACRO, zip(*table, strict=True), strict=True):
                values = {
                    each.outcome: figure.value
                    for each, figure in zip(targets, column, strict=True)
                    if isinstance(figure, Estimate)
                }
                mean = Estimate(fmean(values.values())) if values else column[0]
                partly = f"the mean over {len(values)} of the {len(column)} outcomes"
                means.append(cell(mean) + notes.mark(partly * (0 < len(values) < len(column))))
                entry[name] = round(mean.value, 4) if isinstance(mean, Estimate) else None
                if len(values) < len(column):
                    entry.setdefault("averaged_over", {})[name] = list(values)
                    entry["reason"] = "an outcome's own figure is withheld or not estimable"
            rows.append([*first, "Macro average", *means])
            results.setdefault(kind, {})[cohort] = entry
    note = "Precision is PPV and recall is sensitivity. Each target outcome has the same weight."
    columns = ["Cohort", "Model", "Outcome", *_MACRO.values()]
    caption = "AUC, precision, recall and F1, by outcome and on average"
    return Table("macro", caption, columns, rows, notes.under(note), keys=2), results
