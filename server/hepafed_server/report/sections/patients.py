"""The report's sections on the cohorts and on the patients."""

from collections.abc import Iterator
from typing import Any

from hepafed_server.report.findings import Finding, Part, Section, Table
from hepafed_server.report.sections.baseline import baseline_table
from hepafed_server.report.sections.feasibility import (
    missing_values,
    risk_figure,
    sample_size_finding,
)
from hepafed_server.report.sections.flow_diagram import exclusions, flow_figure
from hepafed_server.report.wording import Footnotes
from hepafed_shared.analyses.patients.analysis import Description
from hepafed_shared.analyses.patients.flow import Flow
from hepafed_shared.analyses.patients.risks import by_site
from hepafed_shared.analyses.patients.strata import risk_outcome
from hepafed_shared.protocol.rows import Cohort, sites_with
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.clinical.catalogue import label_of
from hepafed_shared.study.clinical.eligibility import in_words
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_USES = {
    "training": "Preprocessing and weights; a share is kept for stopping and calibration",
    "internal": "Evaluation only, at the training sites",
    "external": "Evaluation, at sites that this study did not train on",
}


def _entries(**counts: int | Absent) -> dict[str, Any]:
    absent = {key: own.reason for key, own in counts.items() if isinstance(own, Absent)}
    return counts | dict.fromkeys(absent) | ({"reason": max(absent.values())} if absent else {})


def _cohorts(study: Study, roles: Roles, found: Description) -> Table:
    notes, rows = Footnotes(), []
    for cohort, patients in found.flow.cohorts.items():
        if study.finished and cohort != "external":
            continue
        sites = sites_with(roles, cohort)
        use = _USES[cohort] if sites else "None was held out"
        rows.append([cohort.capitalize(), notes.cell(patients), f"{sites}", use])
        analysed = {name: own.get(cohort, 0) for name, own in found.analysed.items()}
        if len(set(analysed.values())) > 1:
            rows += [
                [f" Analysed for {study.label(n)}", notes.cell(c), "", ""]
                for n, c in analysed.items()
            ]
    note = notes.under("Patient counts carry privacy noise." * study.private).strip()
    return Table("cohorts", "Cohorts", ["Cohort", "Patients", "Sites", "Used for"], rows, note)


def _baseline_tables(study: Study, roles: Roles, found: Description) -> Iterator[Part]:
    if table := found.by_cohort:
        note = "Each cohort is compared with the training cohort." * table.columns[-1].compared
        if len(roles.held_out) == 2 and any(own.timed for own in study.outcomes.values()):
            note += " An external risk is the mean of the two sites' risks, weighted by their size."
        if names := [study.label(name) for name in by_site(study)]:
            note += (
                " In the training cohort, the risk is the mean of the sites' risks, weighted by "
                f"their size, for: {'; '.join(names)}."
            )
        yield baseline_table(
            study, table, "baseline-by-cohort", ", by cohort" * study.modelled, note
        )
    few = f"Fewer than {study.privacy.min_cell} patients"
    if name := study.description.group_by:
        label = label_of(study, name)
        note = f"The columns are by {label}. Each is compared with the first."
        note += f" {few} have no value, so they are counted with one group." * found.unknown_pooled
        if found.by_arm:
            yield baseline_table(study, found.by_arm, "baseline-by-group", f", by {label}", note)
        elif not study.private:
            yield f"The table by {label} is withheld. {few} lie outside its largest group."
    elif found.by_arm:
        note = "An arm of a risk group has too few patients, so the groups are not shown apart."
        note *= study.modelled
        if found.threshold is not None:
            note = (
                f"High risk is a predicted risk of {found.threshold:.1%} or more, the model's "
                f"threshold, for this outcome: {study.label(risk_outcome(study))}."
            )
        if found.unknown_pooled:
            note += (
                f" {few} have no known treatment. Left out, "
                "they could be described by subtraction, so they are counted with one arm."
            )
        by = f", by {'risk group and ' * (found.threshold is not None)}treatment"
        yield baseline_table(study, found.by_arm, "baseline-by-treatment", by, note)
    elif study.comparison and not study.private:
        yield (
            "The table by treatment is withheld: an arm, or its difference from the cohorts, is "
            f"fewer than {study.privacy.min_cell} patients."
        )


def _results(study: Study, roles: Roles, flow: Flow) -> dict[str, Any]:
    sizes: dict[Cohort, int | Absent] = {"eligible": flow.eligible}
    sizes |= flow.cohorts if study.modelled else {}
    keys = "screened", "excluded", "eligible", "not_modelled"
    return {
        "cohorts": {c: _entries(patients=n, sites=sites_with(roles, c)) for c, n in sizes.items()},
        "flow": _entries(**{key: getattr(flow, key) for key in keys})
        | {"excluded_by": exclusions(study, flow)},
    }


def _counted(study: Study, roles: Roles, flow: Flow) -> str:
    if isinstance(flow.eligible, Absent):
        return f"The number of eligible patients is {flow.eligible.reason}."
    about, sites = "about " * study.private, sites_with(roles, "training")
    screened = f", of {about}{flow.screened:,} screened" if isinstance(flow.screened, int) else ""
    screened *= bool(study.eligibility)
    return f"{sites} sites have {about}{flow.eligible:,} eligible patients{screened}."


def _write(study: Study, roles: Roles, found: Description) -> list[Finding]:
    rules = "; ".join(in_words(study, name) for name in study.eligibility)
    opening = f"Patients were excluded for: {rules}." if rules else "No patient was excluded."
    parts = [opening, flow_figure(study, roles, found), *_baseline_tables(study, roles, found)]
    table, results = found.by_cohort, _results(study, roles, found.flow)
    if not study.modelled:
        parts += [missing_values(study, table)] if table else []
        parts += [risk_figure(study, name, own) for name, own in found.curves.items()]
        described = Finding("Patients", parts, results, _counted(study, roles, found.flow))
        return [described, sample_size_finding(study, table)] if study.inputs else [described]
    claims = {"6b": rules, "12a": study.trains, "20a": True, "20b": table, "21": found.analysed}
    claims["20c"] = table and len(table.columns) > 1
    tripod = [item for item, shown in claims.items() if shown]
    parts.append(_cohorts(study, roles, found))
    return [Finding("Patients", parts, results, tripod=tripod)]


SECTION = Section(_write, 10)
