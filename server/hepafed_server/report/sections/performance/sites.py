"""The sections on how performance differs between sites: their own AUCs, and cross-validation."""

from collections.abc import Mapping, Sequence
from typing import Any

from hepafed_server.report.findings import Finding, Part, Table
from hepafed_server.report.sections.performance import forest
from hepafed_server.report.sections.performance.forest import POOLED, PREDICTED, Scale
from hepafed_server.report.wording import Footnotes, entries, listed, title
from hepafed_shared.analyses.folds import fewest_events
from hepafed_shared.analyses.performance.sites import Folds, Pooled, Spread
from hepafed_shared.analyses.performance.views import View
from hepafed_shared.protocol.held_out import uncounted_share
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

_POOLING = (
    "Pooling is by random effects, from three estimates or more. I² is the share of their spread "
    f"that chance does not explain. “{PREDICTED}” is the 95% prediction interval."
)
_SCALES = {
    "auc": Scale("AUC", 0.5, (0, 1)),
    "ratio": Scale("Observed / expected", 1, (0, 4)),
    "slope": Scale("Calibration slope", 1, (-1, 4)),
}


def _pooled_cells(spread: Spread, notes: Footnotes, digits: int = 3) -> tuple[str, str]:
    if not isinstance(own := spread.pooled, Pooled):
        return notes.cell(own), notes.cell(own)
    pooled = f"{notes.cell(own.mean, digits)}, I² {own.heterogeneity:.0%}"
    return pooled, notes.cell(own.prediction, digits)


def _pooled_entry(**spreads: Spread) -> dict[str, Any]:
    pooled = {name: own.pooled for name, own in spreads.items()}
    found = entries(
        {name: own.mean if isinstance(own, Pooled) else own for name, own in pooled.items()}
    )
    for name, own in pooled.items():
        if isinstance(own, Pooled):
            found[f"{name}_pi"] = [round(end, 4) for end in own.prediction.interval or ()]
            found["i_squared" if name == "auc" else f"{name}_i_squared"] = round(
                own.heterogeneity, 3
            )
    return found


def by_site(study: Study, roles: Roles, found: Mapping[View, Spread]) -> Finding:
    notes, rows, blocks, results = Footnotes(), [], [], dict[str, Any]()
    for outcome in study.predicted:
        label, models = study.label(outcome), [found[View(kind, outcome)] for kind in study.kinds]
        first = {
            s: auc.value for s, auc in models[0].estimates.items() if isinstance(auc, Estimate)
        }
        if not first:
            continue
        order = sorted(first, key=lambda site: (site not in roles.held_out, -first[site]))
        cohorts = {site: "external" if site in roles.held_out else "internal" for site in order}
        for site, cohort in cohorts.items():
            cells = [notes.cell(auc) if (auc := own.estimates.get(site)) else "" for own in models]
            rows.append([label, cohort.capitalize(), site, *cells])
        pooled, predicted = zip(*(_pooled_cells(own, notes) for own in models), strict=True)
        rows += [
            [label, POOLED, "The sites above", *pooled],
            [label, POOLED, PREDICTED, *predicted],
        ]
        blocks.append(forest.block(label, {s: f"{s} ({c})" for s, c in cohorts.items()}, models))
        for kind, own in zip(study.kinds, models, strict=True):
            sites = {site: entries({"auc": auc}) for site, auc in own.estimates.items()}
            results.setdefault(kind, {})[outcome] = {
                "sites": sites,
                "pooled": _pooled_entry(auc=own),
            }
    least = fewest_events(study)
    parts: list[Part] = [
        f"A site gave its own AUC if it had at least {least} evaluated patients with the outcome "
        f"and {least} without. "
        + ("Its counts are not shown here." if rows else "No site had as many.")
    ]
    if not rows:
        return Finding("Results by site", parts)
    columns = ["Outcome", "Cohort", "Site", *map(title, study.kinds)]
    parts += forest.figures(study, blocks, "forest", "AUC by site", _SCALES["auc"])
    caption = "AUC by site (95% interval)"
    parts.append(Table("by-site", caption, columns, rows, notes.under(_POOLING), keys=1))
    return Finding("Results by site", parts, {"by_site": results}, tripod=("12d", "23b"))


def _dealt(study: Study, roles: Roles, folds: Sequence[Sequence[str]]) -> str:
    if study.validation.folds != "sites":
        return f"The training sites were dealt into {len(folds)} folds."
    text = "This is internal-external cross-validation: the training sites were left out in turn."
    small = (
        f"Sites with fewer than {fewest_events(study)} patients with or without "
        f"“{study.label(study.targets[0])}” cannot be shown alone."
    )
    if any(len(fold) > 1 for fold in folds):
        text += f" {small} They were pooled into folds of at least {FEWEST_SITES} sites."
    if unused := [site for site in roles.training if not any(site in fold for fold in folds)]:
        text += (
            f" {small} There were too few sites to pool {listed(unused)}, which no fold left out."
        )
    return text


def cross_validation(
    study: Study, roles: Roles, folds: Sequence[Sequence[str]], found: Mapping[View, Folds]
) -> Finding:
    name = "Leave-sites-out cross-validation"
    if not found:
        return Finding(name, [_dealt(study, roles, folds)])
    members = {f"{number}": list(sites) for number, sites in enumerate(folds, 1)}
    notes, rows, results = Footnotes(), [], dict[str, Any]()
    for view, own in found.items():
        first = [study.label(view.outcome), title(view.scorer)]
        shown = [(own.auc, 3), (own.ratio, 2), (own.slope, 2), (own.intercept, 2)]
        for fold in members:
            rows.append(
                [*first, fold, *(notes.cell(s.estimates[fold], digits) for s, digits in shown)]
            )
        pooled, predicted = zip(
            *(_pooled_cells(s, notes, digits) for s, digits in shown), strict=True
        )
        rows += [[*first, POOLED, *pooled], [*first, PREDICTED, *predicted]]
        each = [
            {"sites": sites} | entries({name: s.estimates[fold] for name, s in vars(own).items()})
            for fold, sites in members.items()
        ]
        entry = {"folds": each, "pooled": _pooled_entry(**vars(own))}
        results.setdefault(view.scorer, {})[view.outcome] = entry
    whom = "all of their patients"
    if uncounted_share(study):
        whom = (
            f"their patients, but for a random {uncounted_share(study):.0%} of the training "
            "cohort, which keeps the held-out sites' events from a subtraction"
        )
    parts: list[Part] = [
        f"{_dealt(study, roles, folds)} For each fold, the whole procedure "
        f"was repeated without its sites, and that model was evaluated on {whom}."
    ]
    labels = {fold: f"Fold {fold}" if len(own) > 1 else own[0] for fold, own in members.items()}
    for key, scale in _SCALES.items():
        blocks = [
            forest.block(
                study.label(o), labels, [getattr(found[View(k, o)], key) for k in study.kinds]
            )
            for o in study.predicted
        ]
        parts += forest.figures(study, blocks, f"folds-{key}", f"{scale.name} by fold", scale)
    columns = [
        "Outcome",
        "Model",
        "Fold",
        *(own.name for own in _SCALES.values()),
        "Calibration intercept",
    ]
    listing = [[fold, ", ".join(sites)] for fold, sites in members.items()]
    parts += [
        Table(
            "cross-validation",
            "Each fold (95% interval)",
            columns,
            rows,
            notes.under(_POOLING),
            keys=2,
        ),
        Table("folds", "The sites that each fold left out", ["Fold", "Sites"], listing),
    ]
    return Finding(name, parts, {"cross_validation": results}, tripod=("12c", "12d", "23b"))
