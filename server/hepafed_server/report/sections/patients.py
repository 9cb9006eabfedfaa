"""The report's sections on the cohorts and on the patients."""

from typing import Any

from hepafed_server.report.findings import Finding, Part, Section, Table
from hepafed_server.report.sections import baseline
from hepafed_server.report.sections.flow_diagram import exclusions, flow_figure
from hepafed_server.report.wording import WITHHELD
from hepafed_shared.analyses.patients.analysis import Description
from hepafed_shared.analyses.patients.flow import Flow
from hepafed_shared.analyses.patients.strata import risk_outcome
from hepafed_shared.protocol.rows import sites_with
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.clinical.eligibility import in_words
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_USES = {
    "training": "Preprocessing and weights; a share is kept for stopping and calibration",
    "internal": "Evaluation only, at the training sites",
    "external": "Evaluation only, at sites that were never trained on",
}


def _entries(**counts: int | Absent) -> dict[str, Any]:
    absent = {key: own.reason for key, own in counts.items() if isinstance(own, Absent)}
    return counts | dict.fromkeys(absent) | ({"reason": max(absent.values())} if absent else {})


def _cohorts(study: Study, roles: Roles, flow: Flow) -> Finding:
    results, rows = {}, []
    for cohort, patients in flow.cohorts.items():
        sites = sites_with(roles, cohort)
        results[cohort] = _entries(patients=patients, sites=sites)
        shown = WITHHELD if isinstance(patients, Absent) else f"{patients:,}"
        use = _USES[cohort] if sites else "None was held out"
        rows.append([cohort.capitalize(), shown, f"{sites}", use])
    note = "Patient counts carry privacy noise." if study.private else ""
    table = Table("cohorts", "Cohorts", ["Cohort", "Patients", "Sites", "Used for"], rows, note)
    return Finding("Cohorts", [table], {"cohorts": results}, tripod=("12a", "21"))


def _write(study: Study, roles: Roles, found: Description) -> list[Finding]:
    flow, rules = found.flow, "; ".join(in_words(study, name) for name in study.eligibility)
    opening = f"Patients were excluded for: {rules}." if rules else "No patient was excluded."
    parts: list[Part] = [opening, flow_figure(study, roles, found)]
    if study.private:
        parts.append(
            "The tables of baseline characteristics are left out: under differential privacy "
            "their hundreds of figures would be mostly noise, or take the model's budget."
        )
    if found.by_cohort:
        parts.append(baseline.by_cohort(study, found.by_cohort))
    if found.by_treatment:
        parts.append(
            f"High risk is a predicted risk of {found.by_treatment.threshold:.1%} or more, "
            f"the model's threshold, for this outcome: {study.label(risk_outcome(study))}."
        )
        parts.append(baseline.by_treatment(study, found.by_treatment))
    keys = "screened", "excluded", "eligible", "not_modelled"
    results = _entries(**{key: getattr(flow, key) for key in keys})
    results["excluded_by"] = exclusions(study, flow)
    tripod = ("6b", "20a") if study.private else ("6b", "20a", "20b", "20c")
    return [_cohorts(study, roles, flow), Finding("Patients", parts, {"flow": results}, "", tripod)]


SECTION = Section(_write, 10)
