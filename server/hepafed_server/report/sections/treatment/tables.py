"""The comparison's tables."""

from collections.abc import Mapping

from hepafed_server.report.findings import Table
from hepafed_server.report.ratios import ratio_cell
from hepafed_server.report.wording import WITHHELD, Footnotes, number, p_value, with_interval
from hepafed_shared.analyses.patients.strata import GROUPS, Group, arm_names
from hepafed_shared.analyses.treatment.analysis import Effects
from hepafed_shared.analyses.treatment.balance import Difference
from hepafed_shared.analyses.treatment.effects import Ratios, interaction
from hepafed_shared.analyses.treatment.population import horizon_of
from hepafed_shared.analyses.treatment.risks import Risks
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study

ByOutcome = Mapping[str, Mapping[Group, Risks]]
_COMPLETE = (
    "The adjusted and weighted ones use complete rows, and the weighted ones have robust errors."
)
OF_ALL = (
    "a few patients' outcome is unknown. They are too few to be counted, so they stay in the total"
)


def _interactions(groups: Mapping[Group, Ratios], blank: int) -> list[list[str]]:
    if "high_risk" not in groups:
        return []
    pairs = zip(groups["high_risk"].each.values(), groups["low_risk"].each.values(), strict=True)
    tests = [p_value(interaction(*pair)) for pair in pairs]
    return [[" P, high against low", *[""] * blank, *tests]] if any(tests) else []


def hazard_ratios(study: Study, effects: Effects) -> Table:
    (reference, treated), notes, rows = arm_names(study), Footnotes(), []
    for outcome, groups in effects.items():
        competing = (
            "cause-specific hazard ratios: a patient with a competing event leaves the risk set"
        )
        rows.append(
            [study.label(outcome) + notes.mark(competing * study.outcomes[outcome].competes)]
        )
        for group, effect in groups.items():
            counts, sizes = [WITHHELD] * 2, effect.panel.at_risk.get(0.0, (None, None))
            if events := effect.panel.events:
                totals = ("" if size is None else f" of {size:,}" for size in sizes)
                counts = [f"{count:,}{of}" for count, of in zip(events, totals, strict=True)]
            test = notes.cell(p) if isinstance(p := effect.log_rank, Absent) else p_value(p)
            ratios = (ratio_cell(notes, own) for own in effect.ratios.each.values())
            rows.append([f" {GROUPS[group]}", *counts, test, *ratios])
        rows += _interactions({group: own.ratios for group, own in groups.items()}, 3)
    columns = ["Patients", f"Events, {reference}", f"Events, {treated}", "Log-rank P"]
    note = (
        f"Hazard ratios over the whole follow-up, with 95% intervals. Below 1, the hazard is lower "
        f"with {treated}. {_COMPLETE}"
    )
    title = f"Hazard ratios of {treated} against {reference}"
    return Table(
        "hazard-ratios", title, [*columns, "Crude", "Adjusted", "Weighted"], rows, notes.under(note)
    )


def proportional_hazards(study: Study, effects: Effects) -> Table | None:
    rows = []
    for outcome, groups in effects.items():
        tested = {
            g: own.proportional for g, own in groups.items() if own.proportional[0] is not None
        }
        rows += [[study.label(outcome)]] if tested else []
        rows += [[f" {GROUPS[g]}", *(p_value(p) or "–" for p in own)] for g, own in tested.items()]
    note = (
        "Grambsch and Therneau's test of the treatment's Schoenfeld residuals against the rank of "
        "the time. A small P says that the hazard ratio changes with time. The ratio given is then "
        "an average over the follow-up, and the curves say more."
    )
    columns, title = ["Patients", "Crude P", "Adjusted P"], "Test of proportional hazards"
    return Table("proportional-hazards", title, columns, rows, note) if rows else None


def private_ratios(study: Study, crude: Mapping[str, Estimate | Absent]) -> list[Table]:
    (reference, treated), tables = arm_names(study), []
    for timed, kind in ((True, "hazard"), (False, "odds")):
        notes, names = Footnotes(), [name for name in crude if study.outcomes[name].timed == timed]
        rows = [
            [
                study.label(name),
                *[f"{horizon_of(study, name):g}"] * timed,
                ratio_cell(notes, crude[name]),
            ]
            for name in names
        ]
        note = (
            "The ratio of events per time at risk is the hazard ratio if hazards are constant. "
            * timed
        )
        note += "Nothing is adjusted for. The 95% intervals include the privacy noise."
        time = [f"Follow-up, {study.data.time_unit or 'time'}"] * timed
        title = f"{kind.capitalize()} ratios of {treated} against {reference}"
        columns = ["Outcome", *time, f"Crude {kind} ratio"]
        tables += [Table(f"{kind}-ratios", title, columns, rows, notes.under(note))] if rows else []
    return tables


def regressions(study: Study, outcome: str, groups: Mapping[Group, Ratios]) -> Table:
    (reference, treated), notes, rows = arm_names(study), Footnotes(), []

    def row(title: str, *ratios: Estimate | Absent, per: float = 1.0) -> list[str]:
        return [
            f" {title}",
            *(text for own in ratios for text in (ratio_cell(notes, own, per), p_value(own))),
        ]

    for group, own in groups.items():
        rows += [[GROUPS[group]], row(f"{treated} vs {reference}", own.crude, own.adjusted)]
        rows += [
            row(each.term.title, alone, each.estimate, per=each.term.per)
            for alone, each in own.covariates
        ]
    kind, ratios = ("Cox", "Hazard") if study.outcomes[outcome].timed else ("Logistic", "Odds")
    note = (
        f"{'Cause-specific hazard' if study.outcomes[outcome].competes else ratios} ratios with "
        "95% intervals. All but the treatment's univariate one use complete rows. Levels that few "
        "or no patients have are merged with another."
    )
    columns, title = (
        ["Covariate", "Univariate", "P", "Multivariate", "P"],
        f"{kind} regression: {study.label(outcome)}",
    )
    return Table(f"{kind.lower()}-{outcome}", title, columns, rows, notes.under(note))


def balance(found: Mapping[Group, list[Difference]]) -> Table:
    columns = [f"{GROUPS[group]}, {when}" for group in found for when in ("before", "after")]
    rows: dict[str, list[str]] = {}
    for at, differences in enumerate(found.values()):
        for own in differences:
            cells = [
                "–" if value is None else number(value, 2) for value in (own.before, own.after)
            ]
            rows.setdefault(own.term.subject, ["–"] * len(columns))[2 * at : 2 * at + 2] = cells
    note = (
        "Standardized differences in the complete rows, treated less reference. Within ±0.10 is "
        "usually taken as balanced. A dash is a constant, a level that is rare or merged, or no "
        "weights. To hide the patients who lack a covariate, the means before weighting are "
        "blurred by about one patient's value."
    )
    lines = [[name, *cells] for name, cells in rows.items()]
    return Table(
        "balance", "Balance before and after weighting", ["Covariate", *columns], lines, note
    )


def _points(notes: Footnotes, found: Estimate | Absent) -> str:
    return notes.cell(found) if isinstance(found, Absent) else with_interval(found.scaled(100), 1)


def _arms(notes: Footnotes, own: Risks) -> list[str]:
    cells = []
    for at, risk in enumerate(own.risks):
        if isinstance(risk, Absent):
            cells.append(notes.cell(risk))
        elif own.events:
            cells.append(f"{own.events[at]:,} ({risk.value:.1%}){notes.mark(OF_ALL * own.of_all)}")
        else:
            cells.append("{:.1%} ({:.1%} to {:.1%})".format(risk.value, *risk.interval or ()))
    return cells


def odds_ratios(study: Study, arms: list[str], found: ByOutcome) -> Table:
    (reference, treated), notes, rows = arm_names(study), Footnotes(), []
    for outcome, groups in found.items():
        rows.append([study.label(outcome)])
        ratios = {group: own.ratios for group, own in groups.items() if own.ratios}
        for group, own in groups.items():
            cells = (ratio_cell(notes, each) for each in ratios[group].each.values())
            gaps = (
                _points(notes, each) for each in (own.difference, own.weighted_difference) if each
            )
            rows.append([f" {GROUPS[group]}", *_arms(notes, own), *gaps, *cells])
        rows += _interactions(ratios, 4)
    columns = [
        "Patients",
        *(f"Events, {arm}" for arm in arms),
        "Crude difference",
        "Weighted difference",
    ]
    columns += ["Crude odds ratio", "Adjusted odds ratio", "Weighted odds ratio"]
    note = (
        "Differences in risk are in percentage points. Odds ratios are from logistic regression. "
        f"Below 1, the odds are lower with {treated}. In brackets, 95% intervals. {_COMPLETE}"
    )
    title = f"Odds ratios and risk differences of {treated} against {reference}"
    return Table("odds-ratios", title, columns, rows, notes.under(note))


def other_outcomes(study: Study, arms: list[str], found: ByOutcome) -> Table:
    notes, rows = Footnotes(), []
    for name, groups in found.items():
        outcome = study.outcomes[name]
        method = "Aalen-Johansen" if outcome.competes else "Kaplan-Meier"
        remark = f"the {method} risk by the horizon, with its 95% interval and a normal test"
        rows.append([study.label(name) + notes.mark(remark * bool(outcome.horizon))])
        for group, own in groups.items():
            rows.append(
                [
                    f" {GROUPS[group]}",
                    *_arms(notes, own),
                    _points(notes, own.difference),
                    p_value(own.p) or "–",
                ]
            )
    note = (
        "Not adjusted. Shares are of the patients whose outcome is known. The difference has "
        "Newcombe's 95% interval. P is from the χ² or Fisher's test."
    )
    columns = ["Patients", *arms, "Difference, % points", "P"]
    return Table(
        "adverse-events", "Adverse events and other outcomes", columns, rows, notes.under(note)
    )
