"""Model performance as one analysis: what it asks of the sites, and its result."""

from collections.abc import Iterator
from dataclasses import dataclass

from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.performance import exact, noised, sites
from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.analyses.performance.sites import Spread
from hepafed_shared.analyses.performance.views import View
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, known, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Validation:
    assessments: list[Assessment]
    by_site: dict[View, Spread]
    by_fold: dict[View, Spread]


def _cohorts(study: Study, roles: Roles) -> list[Cohort]:
    internal: list[Cohort] = ["internal"] if study.validation.internal_share else []
    return [*internal, "external"] if roles.held_out else internal


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    for cohort in _cohorts(study, roles):
        if study.private:
            yield from noised.releases(study, roles, cohort)
        else:
            yield from exact.releases(study, roles, cohort)
            yield sites.release(roles, cohort)
    yield from sites.fold_releases(roles)


def run(plan: Plan, context: Context) -> Program[Validation]:
    study, cohorts = plan.study, _cohorts(plan.study, plan.roles)
    assess = noised.assess if study.private else exact.assess
    (by_cohort, per_site), per_fold = yield from both(
        both(
            together({cohort: assess(plan, context, cohort) for cohort in cohorts}),
            known({}) if study.private else sites.by_site(plan, context, cohorts),
        ),
        sites.cross_validate(plan, context),
    )
    found = [
        sites.with_own_auc(plan.roles, each, per_site)
        for assessments in by_cohort.values()
        for each in assessments
    ]
    return Validation(found, {view: Spread.of(own) for view, own in per_site.items()}, per_fold)


ANALYSIS = Analysis(releases, run, needs_predictions=lambda study: True)
