"""The sections on how performance differs between sites: the forest plot and cross-validation."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from hepafed_server.report.drawing import fitted
from hepafed_server.report.findings import Figure, Finding, Part, Table
from hepafed_server.report.wording import Footnotes, entries, in_a_sentence, title
from hepafed_shared.analyses.performance.auc import Auc
from hepafed_shared.analyses.performance.exact import shown
from hepafed_shared.analyses.performance.folds import Fold
from hepafed_shared.analyses.performance.sections.forest import Line, draw, pages_of
from hepafed_shared.analyses.performance.sites import Pooled, fewest_events, pooled
from hepafed_shared.analyses.performance.views import View, views_of
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_POOLING = (
    "The pooled AUC is by random effects, from three estimates or more, and I² is the share of "
    "their spread that chance does not explain."
)


def _pooled(aucs: Sequence[Auc], notes: Footnotes) -> tuple[Estimate | None, str, dict[str, Any]]:
    """The estimate, its cell, and its entry in results.json."""
    if not isinstance(summary := pooled(aucs), Pooled):
        return None, notes.cell(summary), entries({"auc": summary})
    entry = entries({"auc": summary.auc}) | {"i_squared": round(summary.heterogeneity, 3)}
    return summary.auc, f"{notes.cell(summary.auc)}, I² {summary.heterogeneity:.0%}", entry


def by_site(study: Study, roles: Roles, found: Mapping[View, Mapping[str, Auc]]) -> Finding:
    notes, rows, blocks, results = Footnotes(), [], list[list[Line]](), dict[str, Any]()
    for outcome in study.predicted:
        label, models = study.label(outcome), [found[View(kind, outcome)] for kind in study.kinds]
        if not models[0]:
            continue
        lines: list[Line] = [(label, [])]
        for site in sorted(models[0], key=lambda s: (s not in roles.held_out, -models[0][s].value)):
            cohort = "external" if site in roles.held_out else "internal"
            aucs = [own[site].estimate if site in own else None for own in models]
            rows.append(
                [label, cohort.capitalize(), site, *(notes.cell(a) if a else "" for a in aucs)]
            )
            lines.append((f"{fitted(site, 26, 1)} ({cohort})", aucs))
        summaries, cells, summed = zip(
            *(_pooled(list(own.values()), notes) for own in models), strict=True
        )
        rows.append([label, "Pooled", "The sites above", *cells])
        blocks.append([*lines, ("Pooled", summaries)] if summaries[0] else lines)
        for kind, own, entry in zip(study.kinds, models, summed, strict=True):
            sites = {site: entries({"auc": auc.estimate}) for site, auc in own.items()}
            results.setdefault(kind, {})[outcome] = {"sites": sites, "pooled": entry}
    least = fewest_events(study)
    parts: list[Part] = [
        f"A site gave its own AUC if it had at least {least} evaluated patients with the outcome "
        f"and {least} without. "
        + ("Its counts are not shown here." if rows else "No site had as many.")
    ]
    if not rows:
        return Finding("Results by site", parts)
    note = (
        f"Bars are 95% intervals, and the figures are those of {in_a_sentence(study.model.kind)}."
    )
    for index, page in enumerate(pages_of(blocks)):
        caption, size = "AUC by site" + ", continued" * bool(index), (9.0, 0.9 + 0.25 * len(page))
        parts.append(Figure("forest", caption, partial(draw, study, page), note, size))
    columns = ["Outcome", "Cohort", "Site", *map(title, study.kinds)]
    parts.append(
        Table("by-site", "AUC by site (95% interval)", columns, rows, notes.under(_POOLING), keys=1)
    )
    return Finding("Results by site", parts, {"by_site": results}, tripod=("12d", "23b"))


def cross_validation(study: Study, folds: Sequence[Fold]) -> Finding:
    notes, rows, results = Footnotes(), [], dict[str, Any]()
    for view in views_of(study, detailed=False):
        keys, each = [study.label(view.outcome), title(view.scorer)], []
        for number, fold in enumerate(folds, 1):
            auc, fit = shown(fold.aucs[view]), fold.reliabilities[view]
            cells = [notes.cell(auc), notes.cell(fit.slope, 2), notes.cell(fit.intercept, 2)]
            rows.append([*keys, f"{number}", *cells])
            each.append({"sites": list(fold.sites)} | entries({"auc": auc} | vars(fit)))
        aucs = [own for fold in folds if isinstance(own := fold.aucs[view], Auc)]
        _, cell, entry = _pooled(aucs, notes)
        rows.append([*keys, "Pooled", cell, "", ""])
        results.setdefault(view.scorer, {})[view.outcome] = {"folds": each, "pooled": entry}
    columns = ["Outcome", "Model", "Fold", "AUC", "Calibration slope", "Calibration intercept"]
    members = [[f"{number}", ", ".join(fold.sites)] for number, fold in enumerate(folds, 1)]
    parts: list[Part] = [
        f"The training sites were dealt into {len(folds)} folds. For each, the whole procedure was "
        "repeated without its sites, and that model was evaluated on all of their patients.",
        Table(
            "cross-validation",
            "Each fold (95% interval)",
            columns,
            rows,
            notes.under(_POOLING),
            keys=2,
        ),
        Table("folds", "The sites that each fold left out", ["Fold", "Sites"], members),
    ]
    name = "Leave-sites-out cross-validation"
    return Finding(name, parts, {"cross_validation": results}, tripod=("12c", "12d", "23b"))
