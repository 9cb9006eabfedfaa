"""Leave-sites-out cross-validation: each fold's model, on the sites that it was fitted without.

No count is published, since the folds' counts could be subtracted from the cohorts'.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.performance import ranking, reliability
from hepafed_shared.analyses.performance.auc import Auc
from hepafed_shared.analyses.performance.exact import whole_bins
from hepafed_shared.analyses.performance.histograms import Places
from hepafed_shared.analyses.performance.reliability import Reliability
from hepafed_shared.analyses.performance.views import View
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.study.proposal import Roles, Sites

_NAME = "cross-validation"


@dataclass(frozen=True)
class Fold:
    sites: Sites
    aucs: dict[View, Auc | Absent]
    reliabilities: dict[View, Reliability]


def releases(roles: Roles) -> Iterator[Release]:
    whom = "the patients of the sites that a fold leaves out"
    yield from ranking.releases(_NAME, whom, roles.folds, cohort="modelled", detailed=False)
    yield reliability.release(_NAME, whom, roles.folds, "modelled")


def cross_validate(plan: Plan, context: Context) -> Program[list[Fold]]:
    folds = yield from together(
        {s: _fold(plan, s, model) for s, model in context.trained.folds.items()}
    )
    return list(folds.values())


def _fold(plan: Plan, sites: Sites, model: RiskModel) -> Program[Fold]:
    ranked = yield from ranking.rank(plan, _NAME, sites, Places(model=model, cohort="modelled"))
    bins = whole_bins(plan.study, model, ranked)
    reliable = yield from reliability.reliabilities(plan, _NAME, sites, model, "modelled", bins)
    return Fold(sites, ranked.aucs, reliable)
