"""The sections on how performance differs between sites: the forest plot and cross-validation."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hepafed_server.report.drawing import Canvas, fitted, labelled
from hepafed_server.report.findings import Figure, Finding, Part, Table
from hepafed_server.report.wording import Footnotes, entries, in_a_sentence, title, with_interval
from hepafed_shared.analyses.performance.sites import Pooled, Spread, fewest_events
from hepafed_shared.analyses.performance.views import View
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_MOST_LINES = 36
Line = tuple[str, Sequence[Estimate | None]]
"""A label, and each model's AUC. A heading has none."""
_POOLING = (
    "The pooled AUC is by random effects, from three estimates or more, and I² is the share of "
    "their spread that chance does not explain."
)


def _pooled(spread: Spread, notes: Footnotes) -> tuple[Estimate | None, str, dict[str, Any]]:
    """The estimate, its cell, and its entry in results.json."""
    if not isinstance(summary := spread.pooled, Pooled):
        return None, notes.cell(summary), entries({"auc": summary})
    entry = entries({"auc": summary.auc}) | {"i_squared": round(summary.heterogeneity, 3)}
    return summary.auc, f"{notes.cell(summary.auc)}, I² {summary.heterogeneity:.0%}", entry


def by_site(study: Study, roles: Roles, found: Mapping[View, Spread]) -> Finding:
    notes, rows, blocks, results = Footnotes(), [], list[list[Line]](), dict[str, Any]()
    for outcome in study.predicted:
        label, models = study.label(outcome), [found[View(kind, outcome)] for kind in study.kinds]
        first = {s: auc.value for s, auc in models[0].aucs.items() if isinstance(auc, Estimate)}
        if not first:
            continue
        lines: list[Line] = [(label, [])]
        for site in sorted(first, key=lambda s: (s not in roles.held_out, -first[s])):
            cohort = "external" if site in roles.held_out else "internal"
            aucs = [a if isinstance(a := own.aucs.get(site), Estimate) else None for own in models]
            rows.append(
                [label, cohort.capitalize(), site, *(notes.cell(a) if a else "" for a in aucs)]
            )
            lines.append((f"{fitted(site, 26, 1)} ({cohort})", aucs))
        summaries, cells, summed = zip(*(_pooled(own, notes) for own in models), strict=True)
        rows.append([label, "Pooled", "The sites above", *cells])
        blocks.append([*lines, ("Pooled", summaries)] if summaries[0] else lines)
        for kind, own, entry in zip(study.kinds, models, summed, strict=True):
            sites = {site: entries({"auc": auc}) for site, auc in own.aucs.items()}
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


def cross_validation(study: Study, roles: Roles, found: Mapping[View, Spread]) -> Finding:
    notes, rows, results = Footnotes(), [], dict[str, Any]()
    for view, spread in found.items():
        keys, each = [study.label(view.outcome), title(view.scorer)], []
        for number, fold in enumerate(roles.folds, 1):
            auc, fit = spread.aucs[f"{number}"], spread.calibrations[f"{number}"]
            cells = [notes.cell(auc), notes.cell(fit.slope, 2), notes.cell(fit.intercept, 2)]
            rows.append([*keys, f"{number}", *cells])
            each.append({"sites": list(fold)} | entries({"auc": auc} | vars(fit)))
        _, cell, entry = _pooled(spread, notes)
        rows.append([*keys, "Pooled", cell, "", ""])
        results.setdefault(view.scorer, {})[view.outcome] = {"folds": each, "pooled": entry}
    columns = ["Outcome", "Model", "Fold", "AUC", "Calibration slope", "Calibration intercept"]
    members = [[f"{number}", ", ".join(fold)] for number, fold in enumerate(roles.folds, 1)]
    parts: list[Part] = [
        f"The training sites were dealt into {len(members)} folds. For each, the whole procedure "
        "was repeated without its sites, and that model was evaluated on all of their patients.",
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


def pages_of(blocks: Sequence[list[Line]]) -> list[list[Line]]:
    """An outcome's lines stay together, or else each page repeats its heading."""
    pages: list[list[Line]] = []
    for heading, *lines in blocks:
        for start in range(0, len(lines), _MOST_LINES - 1):
            piece = [heading, *lines[start : start + _MOST_LINES - 1]]
            if not pages or len(pages[-1]) + len(piece) > _MOST_LINES:
                pages.append([])
            pages[-1] += piece
    return pages


def draw(study: Study, lines: Sequence[Line], figure: Canvas) -> None:
    axes, left = figure.subplots(), 0.45
    for index, kind in enumerate(study.kinds):
        shift, colour = 0.3 * (index - (len(study.kinds) - 1) / 2), f"C{index}"
        points = [
            (y + shift, a) for y, (_, aucs) in enumerate(lines) if aucs and (a := aucs[index])
        ]
        heights = [y for y, _ in points]
        ends = [auc.interval or (auc.value, auc.value) for _, auc in points]
        axes.hlines(heights, *np.reshape(ends, (-1, 2)).T, colour, linewidth=1)
        values = [auc.value for _, auc in points]
        style = {"color": colour, "markersize": 3.5, "clip_on": False}
        axes.plot(values, heights, "os"[index], label=title(kind), **style)
        left = min([left, *(low - 0.02 for low, _ in ends)])
    place = axes.get_yaxis_transform()
    for y, (label, aucs) in enumerate(lines):
        weight = "bold" if not aucs or label == "Pooled" else "normal"
        text = label if aucs else fitted(label, 34, 1)
        axes.text(-0.6 if not aucs else -0.58, y, text, transform=place, va="center", weight=weight)
        if aucs and aucs[0]:
            axes.text(
                1.03, y, with_interval(aucs[0], 2), transform=place, va="center", weight=weight
            )
    axes.axvline(0.5, color="#999999", linewidth=0.8, linestyle=":")
    axes.set(xlabel="AUC", xlim=(max(left, 0), 1), ylim=(len(lines) - 0.4, -0.6), yticks=[])
    axes.spines["left"].set_visible(False)
    figure.legend(*labelled(axes), loc="outside upper center", ncols=2)
    # The labels stand at fixed places, so the automatic layout has nothing to solve.
    figure.set_layout_engine("none")
    height = figure.get_figheight()
    axes.set_position((0.31, 0.5 / height, 0.5, 1 - 0.85 / height))
