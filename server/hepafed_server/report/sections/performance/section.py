"""The order of the sections on performance."""

from hepafed_server.report.findings import Finding, Section
from hepafed_server.report.sections.performance import (
    calibration,
    classification,
    discrimination,
    sites,
    subgroups,
)
from hepafed_shared.analyses.performance.analysis import Validation
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


def write(study: Study, roles: Roles, result: Validation) -> list[Finding]:
    found = result.assessments
    findings = [discrimination.finding(study, found)]
    if found:
        findings += [classification.finding(study, found), calibration.finding(study, found)]
    if study.private:
        asked = " Cross-validation was left out too." if study.validation.folds else ""
        text = f"Results by sex, age and site were left out, to spare the privacy budget.{asked}"
        findings.append(Finding("Results by sex, age and site", [text]))
    elif found:
        findings += [subgroups.finding(study, found), sites.by_site(study, roles, result.by_site)]
    if roles.folds:
        findings.append(sites.cross_validation(study, roles, result.folds, result.by_fold))
    return findings


SECTION = Section(write, 20)
