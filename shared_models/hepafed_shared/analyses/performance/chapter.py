"""Model performance as one analysis: what it asks of the sites, and its sections of the report."""

from collections.abc import Iterator, Sequence

from hepafed_server.report.findings import Finding, Section
from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.performance import exact, folds, noised, sites
from hepafed_shared.analyses.performance.sections import (
    calibration,
    classification,
    discrimination,
    subgroups,
)
from hepafed_shared.analyses.performance.sections.sites import by_site, cross_validation
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, known, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


def _cohorts(study: Study, roles: Roles) -> list[Cohort]:
    present: dict[Cohort, object] = {
        "internal": study.validation.internal_share,
        "external": roles.held_out,
    }
    return [cohort for cohort, there in present.items() if there]


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    for cohort in _cohorts(study, roles):
        if study.private:
            yield from noised.releases(study, roles, cohort)
        else:
            yield from exact.releases(study, roles, cohort)
            yield sites.release(roles, cohort)
    yield from folds.releases(roles)


def run(plan: Plan, context: Context) -> Program[Sequence[Finding]]:
    study, cohorts = plan.study, _cohorts(plan.study, plan.roles)
    assess = noised.assess if study.private else exact.assess
    (by_cohort, per_site), per_fold = yield from both(
        both(
            together({cohort: assess(plan, context, cohort) for cohort in cohorts}),
            known({}) if study.private else sites.by_site(plan, context, cohorts),
        ),
        folds.cross_validate(plan, context),
    )
    found = [
        sites.with_own_auc(plan.roles, each, per_site)
        for assessments in by_cohort.values()
        for each in assessments
    ]
    findings = [discrimination.finding(study, found)]
    if found:
        findings += [classification.finding(study, found), calibration.finding(study, found)]
    if study.private:
        asked = " Cross-validation was left out too." if study.validation.folds else ""
        text = f"Results by sex, age and site were left out, to spare the privacy budget.{asked}"
        findings.append(Finding("Results by sex, age and site", [text]))
    elif found:
        findings += [subgroups.finding(study, found), by_site(study, plan.roles, per_site)]
    return [*findings, cross_validation(study, per_fold)] if per_fold else findings


ANALYSIS = Analysis(releases, run, needs_predictions=lambda study: True)
SECTION = Section[Sequence[Finding]](lambda study, roles, findings: findings, 20)
