"""A study's analyses, and the plan that they and the model add up to."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from hepafed_shared.analyses import cohorts, contributors, folds
from hepafed_shared.analyses.analysis import Analysis
from hepafed_shared.models import (
    aside,
    base_rates,
    distributions,
    fitting,
    labelling,
    thresholds,
    timelines,
)
from hepafed_shared.models.kind import model_kind, trainer_of
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.release import Release
from hepafed_shared.study import extensions
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study


def analyses_of(study: Study) -> dict[str, Analysis[Any]]:
    found = {n: extensions.load(extensions.ANALYSES, n) for n in extensions.analyses_of(study)}
    return {
        name: analysis
        for name, analysis in found.items()
        if analysis.applies(study) and (study.modelled or not analysis.needs_predictions(study))
    }


def plan_of(study: Study, roles: Roles) -> Plan:
    """The plan for a resolved study."""
    sources = [
        cohorts.releases,
        contributors.releases,
        *(_model_releases(study) if study.trains else ()),
        *(analysis.releases for analysis in analyses_of(study).values()),
    ]
    releases = [release for source in sources for release in source(study, roles)]
    return Plan(study, roles, [folds.without_folds(study, roles, release) for release in releases])


def _model_releases(study: Study) -> list[Callable[[Study, Roles], Iterable[Release]]]:
    trainer = trainer_of(study)
    return [
        base_rates.releases,
        folds.releases,
        distributions.releases,
        timelines.releases,
        labelling.releases,
        aside.releases,
        model_kind(study.model.kind).function.releases,
        partial(fitting.releases, share=trainer.share(study)),
        trainer.releases,
        thresholds.releases,
    ]


@lru_cache(maxsize=8)
def plan_without(approved: Plan, lost: Sites) -> Plan:
    """The plan by which a study is finished once some of its sites are lost.

    A private study keeps its releases and their noise, so that it costs no site more.
    """
    study, roles = approved.study, approved.roles.without(lost)
    if not lost:
        return approved
    if not study.private:
        return plan_of(study, roles)
    releases = []
    for release in approved.releases.values():
        rests = (tuple(site for site in group if site not in lost) for group in release.groups)
        releases.append(replace(release, groups=tuple(dict.fromkeys(filter(None, rests)))))
    plan = Plan(study, roles, releases)
    plan.multipliers = approved.multipliers
    return plan
