"""The comparison's tables."""

from collections.abc import Mapping

import numpy as np

from hepafed_server.report.findings import Table
from hepafed_server.report.wording import WITHHELD, Footnotes, p_value, share
from hepafed_shared.analyses.patients.census import Census
from hepafed_shared.analyses.patients.disclosure import Disclosure
from hepafed_shared.analyses.patients.strata import GROUPS, Group, arm_names
from hepafed_shared.analyses.treatment.effects import Effect, Effects, interaction, unless
from hepafed_shared.analyses.treatment.life_table import RISKS
from hepafed_shared.analyses.treatment.population import terms_of
from hepafed_shared.analyses.treatment.program import Compared
from hepafed_shared.analyses.treatment.ratios import LogRatio, Result
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure import cells
from hepafed_shared.stats import contrasts
from hepafed_shared.stats.estimate import Absent, proportion
from hepafed_shared.study.schema import Study


def _cell(notes: Footnotes, found: Result | float) -> str:
    if isinstance(found, str):
        return notes.cell(Absent(found))
    return str(found) if isinstance(found, LogRatio) else p_value(found)


def hazard_ratios(study: Study, effects: Effects) -> Table:
    reference, treated = arm_names(study)
    notes, rows = Footnotes(), []
    for outcome, groups in effects.items():
        rows.append([study.label(outcome)])
        for group, effect in groups.items():
            events, sizes = effect.panel.events, (effect.panel.at_risk or {}).get(0.0, (None, None))
            counts = [WITHHELD] * 2
            if events:
                totals = ("" if size is None else f" of {size:,}" for size in sizes)
                counts = [f"{count:,}{of}" for count, of in zip(events, totals, strict=True)]
            figures = (_cell(notes, found) for found in [effect.log_rank, *effect.ratios.values()])
            rows.append([f" {GROUPS[group]}", *counts, *figures])
        pairs = (groups[group].ratios.values() for group in ("high_risk", "low_risk"))
        tests = [interaction(*pair) for pair in zip(*pairs, strict=True)]
        if tests != [None] * len(tests):
            shown = ["" if p is None else p_value(p) for p in tests]
            rows.append([" P, high against low", "", "", "", *shown])
    columns = ["Patients", f"Events, {reference}", f"Events, {treated}", "Log-rank P"]
    note = (
        f"Over the whole follow-up. Below 1, the hazard is lower with {treated}. In brackets, 95% "
        "intervals. The adjusted and weighted ratios use complete rows; the weighted ones have "
        "robust errors."
    )
    title = f"Hazard ratios of {treated} against {reference}"
    return Table(
        "hazard-ratios", title, [*columns, "Crude", "Adjusted", "Weighted"], rows, notes.under(note)
    )


def cox_models(
    study: Study, compared: Compared, outcome: str, effects: Mapping[Group, Effect]
) -> Table:
    reference, treated = arm_names(study)
    notes, rows, withheld = Footnotes(), [], cells.reason(study.privacy.min_cell)

    def row(title: str, *results: Result, per: float = 1.0) -> list[str]:
        texts = [f" {title}"]
        for found in results:
            if isinstance(found, LogRatio):
                texts += [str(found.scaled(per)), p_value(found.p)]
            else:
                texts += [_cell(notes, found), ""]
        return texts

    for group, effect in effects.items():
        fit = compared.groups[group].regressions[outcome]
        rows += [[GROUPS[group]], row(f"{treated} vs {reference}", effect.crude, effect.adjusted)]
        if effect.panel.events and len({*fit.univariate, *fit.multivariate, fit.treatment}) > 1:
            # All patients less one risk group are the other, so a level is withheld in both.
            halves = [
                compared.groups[g].regressions[outcome] for g in GROUPS if "all" not in (g, group)
            ]
            for i, term in enumerate(terms_of(study)):
                why = (
                    withheld
                    if term.level and any(h.univariate[i] == withheld for h in halves)
                    else None
                )
                results = (unless(why, own[i]) for own in (fit.univariate, fit.multivariate))
                rows.append(row(term.title, *results, per=term.per))
    note = (
        "Hazard ratios with 95% intervals. All but the treatment's univariate one use complete "
        "rows. A covariate that is not estimable does not keep the others from being so."
    )
    columns = ["Covariate", "Univariate", "P", "Multivariate", "P"]
    return Table(
        f"cox-{outcome}",
        f"Cox regression: {study.label(outcome)}",
        columns,
        rows,
        notes.under(note),
    )


def differences(study: Study, compared: Compared) -> dict[Group, Floats]:
    """Each term's standardized difference before and after weighting. NaN is not shown."""
    terms, min_cell, found = terms_of(study), study.privacy.min_cell, {}
    for group, adjusted in compared.groups.items():
        if (spread := adjusted.spread) is None or min(spread.patients) < max(min_cell, 2):
            continue
        after = spread.differences(adjusted.weighted) * (1 if adjusted.weighted else np.nan)
        found[group] = np.array([spread.differences(), after]).round(2) + 0.0
        for column, term in enumerate(terms):
            with_level = np.rint(spread.sums[:, 1, column])
            if term.level and cells.small(min_cell, *with_level, *(spread.patients - with_level)):
                found[group][:, column] = np.nan
    return found


def balance(study: Study, found: Mapping[Group, Floats]) -> Table:
    columns = [f"{GROUPS[group]}, {when}" for group in found for when in ("before", "after")]
    rows = [
        [term.name, *("–" if np.isnan(value) else f"{value:.2f}" for value in values)]
        for term, values in zip(terms_of(study), np.vstack(list(found.values())).T, strict=True)
    ]
    note = (
        "Standardized differences, treated less reference; within ±0.10 is usually taken as "
        "balanced. A dash is a constant, a level of too few patients, or no weights."
    )
    return Table(
        "balance", "Balance before and after weighting", ["Covariate", *columns], rows, note
    )


def other_outcomes(study: Study, names: list[str], counts: Census, allowed: Disclosure) -> Table:
    rows, counts = [], allowed.as_shown(counts)
    for name in names:
        rows.append([study.label(name)])
        for group, title in GROUPS.items():
            layout = allowed.by_arm if group == "all" else allowed.by_group
            if not layout or not layout[name].informative:
                rows.append([f" {title}", WITHHELD, WITHHELD, "", ""])
                continue
            labels = counts.of["eligible"][name][:2, RISKS[group]].sum(axis=1)
            events = labels[:, 2]
            sizes = labels[:, 1 if layout[name].missing_apart else 0 :].sum(axis=1)
            p = contrasts.of_counts(np.array([sizes - events, events])).p
            figures = [_risk_difference(events, sizes), "–" if p is None else p_value(p)]
            rows.append([f" {title}", *map(share, events, sizes), *figures])
    note = (
        "Not adjusted. Shares are of the patients whose outcome is known, or of all where only a "
        "few are unknown. The difference has Newcombe's 95% interval; P is from the χ² or "
        "Fisher's test."
    )
    columns = ["Patients", *allowed.arm_names(study), "Difference, % points", "P"]
    return Table("adverse-events", "Adverse events and other outcomes", columns, rows, note)


def _risk_difference(events: Floats, sizes: Floats) -> str:
    first, second = map(proportion, events, sizes - events)
    if not (first and first.interval and second and second.interval):
        return "–"
    gap = second.value - first.value
    low = gap - np.hypot(second.value - second.interval[0], first.interval[1] - first.value)
    high = gap + np.hypot(second.interval[1] - second.value, first.value - first.interval[0])
    return f"{100 * gap:.1f} ({100 * low:.1f} to {100 * high:.1f})"
