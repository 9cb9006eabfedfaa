"""Model performance as one analysis: what it asks of the sites, and its result."""

from collections.abc import Iterator
from dataclasses import dataclass

from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.performance import exact, measuring, noised, sites
from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.analyses.performance.sites import Folds, Spread
from hepafed_shared.analyses.performance.views import View
from hepafed_shared.disclosure.gate import Label
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, sites_of
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Validation:
    assessments: list[Assessment]
    by_site: dict[View, Spread]
    folds: list[tuple[Label, ...]]
    """The sites that each fold left out."""
    by_fold: dict[View, Folds]


def _cohorts(study: Study, roles: Roles) -> list[Cohort]:
    internal: list[Cohort] = (
        ["internal"] if study.validation.internal_share and roles.training else []
    )
    return [*internal, "external"] if roles.held_out else internal


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    for cohort in _cohorts(study, roles):
        if study.private:
            yield from noised.releases(study, roles, cohort)
        else:
            whom, groups = f"the {cohort} cohort's patients", (sites_of(roles, cohort),)
            yield from measuring.releases(study, cohort, whom, groups, cohort)
    if not study.private:
        yield from sites.releases(study, roles, _cohorts(study, roles))


def run(plan: Plan, context: Context) -> Program[Validation]:
    cohorts, private = _cohorts(plan.study, plan.roles), plan.study.private
    assess = noised.assess if private else exact.assess
    by_cohort, (by_site, by_fold) = yield from both(
        together({cohort: assess(plan, context, cohort) for cohort in cohorts}),
        both(
            sites.by_site(plan, context, [] if private else cohorts),
            sites.cross_validate(plan, context),
        ),
    )
    assessments = [each for own in by_cohort.values() for each in own]
    return Validation(assessments, by_site, list(context.trained.folds), by_fold)


ANALYSIS = Analysis(releases, run, needs_predictions=lambda study: True)
