"""The report's section on the cohorts."""

from typing import Any

from hepafed_server.report.findings import Finding, Table
from hepafed_shared.analyses.cohorts import CohortSizes
from hepafed_shared.disclosure import cells
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.rows import Cohort, sites_of

_USES: dict[Cohort, str] = {
    "training": "Preprocessing and weights; a share is kept for stopping and calibration",
    "internal": "Evaluation only, at the training sites",
    "external": "Evaluation only, at sites that were never trained on",
}


def cohorts_finding(plan: Plan, sizes: CohortSizes) -> Finding:
    results: dict[str, dict[str, Any]] = {}
    rows = []
    for cohort, use in _USES.items():
        patients, sites = sizes.shown(cohort), len(sites_of(plan.roles, cohort))
        results[cohort] = {"patients": patients, "sites": sites}
        if patients is None:
            results[cohort]["reason"] = cells.reason(sizes.min_cell)
        shown = "withheld" if patients is None else f"{patients:,}"
        rows.append([cohort.capitalize(), shown, f"{sites}", use if sites else "None was held out"])
    note = "Patient counts carry privacy noise." if plan.study.private else ""
    table = Table("cohorts", "Cohorts", ["Cohort", "Patients", "Sites", "Used for"], rows, note)
    return Finding("Cohorts", [table], {"cohorts": results}, tripod=("12a", "21"))
