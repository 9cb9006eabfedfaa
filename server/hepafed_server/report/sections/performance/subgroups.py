"""The section on sex and age."""

from collections.abc import Sequence
from typing import Any

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.sections.performance.labels import entry_of, keys, missing_site
from hepafed_server.report.wording import Footnotes, entries, title
from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.analyses.performance.subgroups import age_variable, sex_variable
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.study.given import PUBLISHED
from hepafed_shared.study.schema import Study

_TITLE = "Results by sex and age"


def finding(study: Study, found: Sequence[Assessment]) -> Finding:
    parts: list[Part] = [
        f"There are no results by {word}, as no single variable has that name or label."
        for word, name in (("sex", sex_variable(study)), ("age", age_variable(study)))
        if name is None
    ]
    notes, rows, results = Footnotes(), [], dict[str, Any]()
    for each in (each for each in found if isinstance(each.own.discrimination.auc, Estimate)):
        for name in each.own.subgroups:
            aucs = {kind: own.subgroups[name] for kind, own in each.models.items()}
            label = name + notes.mark(missing_site(study, each))
            rows.append([*keys(study, each), label, *map(notes.cell, aucs.values())])
            for kind, auc in aucs.items():
                entry_of(results, kind, each)[name] = entries({"auc": auc})
    if not rows:
        return Finding(_TITLE, parts or ["There are too few patients or events for any."])
    middle = "typical age" if study.model.kind == PUBLISHED else "training rows' median"
    note = (
        f"Age is split near the {middle}. Subgroups' counts are not shown, since they could be "
        "subtracted from those of other tables."
    )
    columns = ["Cohort", "Outcome", "Subgroup", *map(title, study.kinds)]
    caption = "AUC in each subgroup (95% interval)"
    parts.append(Table("subgroups", caption, columns, rows, notes.under(note), keys=2))
    return Finding(_TITLE, parts, {"subgroups": results}, tripod=("14", "23a"))
