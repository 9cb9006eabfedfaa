"""The comparison's tables."""

from collections.abc import Mapping

import numpy as np

from hepafed_server.report.findings import Table
from hepafed_server.report.wording import WITHHELD, Footnotes, p_value, share
from hepafed_shared.analyses.patients.strata import GROUPS, Group, arm_names
from hepafed_shared.analyses.treatment.analysis import TreatmentEffects
from hepafed_shared.analyses.treatment.effects import Effect, Effects, interaction
from hepafed_shared.analyses.treatment.population import horizon_of, terms_of
from hepafed_shared.arrays import Floats
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study


def with_ends(log_ratio: Estimate) -> tuple[float, ...]:
    """The ratio, then its interval."""
    return log_ratio.exp().value, *(log_ratio.exp().interval or ())


def ratio(found: Estimate | Absent) -> str:
    if isinstance(found, Absent):
        return found.reason
    texts = (f"{x:.2f}" if 0.1 <= x < 100 else f"{x:.2g}" for x in with_ends(found))
    return "{} ({} to {})".format(*texts)


def _cell(notes: Footnotes, found: Estimate | Absent | float) -> str:
    if isinstance(found, Absent):
        return notes.cell(found)
    return ratio(found) if isinstance(found, Estimate) else p_value(found)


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
            rows.append([" P, high against low", "", "", "", *map(p_value, tests)])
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


def rate_ratios(study: Study, effects: Effects) -> Table:
    reference, treated = arm_names(study)
    rows = [
        [study.label(o), f"{horizon_of(study, o):g}", ratio(e["all"].crude)]
        for o, e in effects.items()
    ]
    note = (
        "The ratio of events per time at risk, which is the hazard ratio if hazards are "
        "constant. Nothing is adjusted for. The 95% intervals include the privacy noise."
    )
    columns = ["Outcome", f"Follow-up, {study.data.time_unit or 'time'}", "Crude hazard ratio"]
    return Table("hazard-ratios", f"{treated} against {reference}", columns, rows, note)


def cox_models(study: Study, outcome: str, effects: Mapping[Group, Effect]) -> Table:
    (reference, treated), notes, rows = arm_names(study), Footnotes(), []

    def row(title: str, *results: Estimate | Absent, per: float = 1.0) -> list[str]:
        scaled = (own.scaled(per) if isinstance(own, Estimate) else own for own in results)
        return [
            f" {title}",
            *(text for own in scaled for text in (_cell(notes, own), p_value(own))),
        ]

    for group, effect in effects.items():
        rows += [[GROUPS[group]], row(f"{treated} vs {reference}", effect.crude, effect.adjusted)]
        for term, results in zip(terms_of(study), effect.covariates, strict=False):
            rows.append(row(term.title, *results, per=term.per))
    note = (
        "Hazard ratios with 95% intervals. All but the treatment's univariate one use complete "
        "rows. A covariate that is not estimable does not keep the others from being so."
    )
    columns = ["Covariate", "Univariate", "P", "Multivariate", "P"]
    title = f"Cox regression: {study.label(outcome)}"
    return Table(f"cox-{outcome}", title, columns, rows, notes.under(note))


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


def other_outcomes(study: Study, found: TreatmentEffects) -> Table:
    rows = []
    for name, groups in found.proportions.items():
        rows.append([study.label(name)])
        for group, own in groups.items():
            cells = [WITHHELD, WITHHELD, "", ""]
            if own:
                cells = [*map(share, own.events, own.patients), "–", p_value(own.p) or "–"]
                if (gap := own.difference and own.difference.scaled(100)) and gap.interval:
                    cells[2] = "{:.1f} ({:.1f} to {:.1f})".format(gap.value, *gap.interval)
            rows.append([f" {GROUPS[group]}", *cells])
    note = (
        "Not adjusted. Shares are of the patients whose outcome is known, or of all where only a "
        "few are unknown. The difference has Newcombe's 95% interval; P is from the χ² or "
        "Fisher's test."
    )
    columns = ["Patients", *found.counted_as, "Difference, % points", "P"]
    return Table("adverse-events", "Adverse events and other outcomes", columns, rows, note)
