"""How performance differs between sites: each one's own AUC, and leave-sites-out cross-validation.

No count is published, since it could be subtracted from the cohorts'.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit, stdtrit

from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.performance import calibration as calibration
from hepafed_shared.analyses.performance import ranking
from hepafed_shared.analyses.performance.assessment import Assessment
from hepafed_shared.analyses.performance.calibration import Calibration
from hepafed_shared.analyses.performance.exact import shown, whole_bins
from hepafed_shared.analyses.performance.histograms import ScoreHistogram
from hepafed_shared.analyses.performance.views import Evaluation, Scored, View, views_of
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Label, Measure
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, sites_of
from hepafed_shared.stats.estimate import Z95, Absent, Estimate
from hepafed_shared.stats.roc import ROUNDING, Auc, Ranking
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

_FOLDS = "cross-validation"


def fewest_events(study: Study) -> int:
    return max(study.privacy.min_cell, 5)


class SiteAucs(Evaluation):
    """For each view: 1, the AUC and its standard error. Zeros where there are too few events."""

    def size(self, study: Study) -> int:
        return 3 * len(self.views(study))

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(self.size(study))

    def of(self, study: Study, samples: dict[View, Scored], alone: bool) -> Floats:
        answer = np.zeros((len(samples), 3))
        for row, sample in zip(answer, samples.values(), strict=True):
            if min(map(np.sum, sample.classes)) >= fewest_events(study) and np.ptp(sample.scores):
                own = Ranking.of(1.0 * sample.events, sample.scores)
                # Further digits would tell how many pairs of patients there are.
                row[:] = 1, round(own.auc, 3), round(math.sqrt(own.parts @ own.parts), 4)
        return answer.ravel()


@dataclass(frozen=True)
class Pooled:
    auc: Estimate
    heterogeneity: Measure
    """I²: the share of the spread between the estimates that chance does not explain."""


@dataclass(frozen=True)
class Spread:
    """One model's AUCs for one outcome, across sites or folds."""

    aucs: dict[Label, Estimate | Absent]
    pooled: Pooled | Absent
    calibrations: dict[Label, Calibration] = field(default_factory=dict)

    @classmethod
    def of(cls, aucs: Mapping[str, Auc | Absent]) -> Self:
        usable = [auc for auc in aucs.values() if isinstance(auc, Auc)]
        return cls({name: shown(auc) for name, auc in aucs.items()}, pooled(usable))


def release(roles: Roles, cohort: Cohort) -> Release:
    return Release(
        f"{cohort} AUC by site",
        f"this site's own AUC in the {cohort} cohort, if it has enough events, under its name",
        SiteAucs,
        tuple((site,) for site in sites_of(roles, cohort)),
        fixed={"cohort": cohort, "detailed": False},
    )


def by_site(
    plan: Plan, context: Context, cohorts: Sequence[Cohort]
) -> Program[dict[View, dict[str, Auc]]]:
    """The sites with enough events. A training site is judged on its internal rows."""
    totals = yield from together(
        {
            site: plan.ask(
                f"{c} AUC by site", SiteAucs(model=context.trained.model, cohort=c), (site,)
            )
            for c in cohorts
            for site in sites_of(plan.roles, c)
        }
    )
    found: dict[View, dict[str, Auc]] = {view: {} for view in views_of(plan.study, False)}
    for site, total in totals.items():
        for own, (enough, value, error) in zip(
            found.values(), total.values.reshape(-1, 3), strict=True
        ):
            if enough:
                own[site] = Auc(round(float(value), 3), round(float(error), 4) ** 2)
    return found


def with_own_auc(
    roles: Roles, found: Assessment, by_site: Mapping[View, Mapping[str, Auc]]
) -> Assessment:
    """Where one site's patients are all that was assessed, its exact AUCs replace the cohort's,
    which come from gathered scores. The same patients then have one AUC in every table."""
    exact = {
        kind: auc.estimate
        for kind in found.models
        for site, auc in by_site.get(View(kind, found.outcome), {}).items()
        if site in sites_of(roles, found.cohort)
    }
    if found.sites != 1 or len(exact) < len(found.models):
        return found
    models = {
        kind: replace(own, discrimination=replace(own.discrimination, auc=exact[kind]))
        for kind, own in found.models.items()
    }
    comparators = dict(found.comparators)
    for name in comparators.keys() & exact.keys():
        gains = dict(comparators[name].gains)
        for kind, gain in gains.items():
            if isinstance(gain, Estimate) and gain.interval:
                variance = ((gain.interval[1] - gain.value) / Z95) ** 2
                gains[kind] = Estimate.tested(exact[kind].value - exact[name].value, variance)
        comparators[name] = replace(comparators[name], auc=exact[name], gains=gains)
    return replace(found, models=models, comparators=comparators)


def pooled(aucs: Sequence[Auc]) -> Pooled | Absent:
    """DerSimonian and Laird's random effects on the log odds of the AUC, with Hartung and Knapp's
    interval, never narrowed. An AUC of 0 or 1 has no variance, and is left out."""
    usable = [auc for auc in aucs if ROUNDING < auc.value < 1 - ROUNDING and auc.variance]
    if len(usable) < 3:
        return Absent.because("pooling needs three estimates")
    values, freedom = np.array([auc.value for auc in usable]), len(usable) - 1
    effects, precisions = logit(values), (values * (1 - values)) ** 2 / [a.variance for a in usable]
    q = precisions @ (effects - np.average(effects, weights=precisions)) ** 2
    excess = max(q - freedom, 0)
    between = excess / (precisions.sum() - precisions @ precisions / precisions.sum())
    weights = 1 / (1 / precisions + between)
    mean = np.average(effects, weights=weights)
    variance = max(1, weights @ (effects - mean) ** 2 / freedom) / weights.sum()
    margin = stdtrit(freedom, 0.975) * math.sqrt(variance)
    value, low, high = map(float, expit([mean, mean - margin, mean + margin]))
    return Pooled(Estimate(value, (low, high)), float(excess / q) if excess else 0.0)


def fold_releases(roles: Roles) -> Iterator[Release]:
    whom = "the patients of the sites that a fold leaves out"
    yield from ranking.releases(_FOLDS, whom, roles.folds, cohort="modelled", detailed=False)
    yield calibration.release(_FOLDS, whom, roles.folds, "modelled")


def cross_validate(plan: Plan, context: Context) -> Program[dict[View, Spread]]:
    models = enumerate(context.trained.folds.items(), 1)
    folds = yield from together({f"{number}": _fold(plan, *own) for number, own in models})
    return {
        view: replace(
            Spread.of({name: aucs[view] for name, (aucs, _) in folds.items()}),
            calibrations={name: fits[view] for name, (_, fits) in folds.items()},
        )
        for view in views_of(plan.study, detailed=False)
        if folds
    }


def _fold(
    plan: Plan, sites: Sites, model: RiskModel
) -> Program[tuple[dict[View, Auc | Absent], dict[View, Calibration]]]:
    ranked = yield from ranking.rank(
        plan, _FOLDS, sites, ScoreHistogram(model=model, cohort="modelled")
    )
    bins = whole_bins(plan.study, model, ranked)
    fits = yield from calibration.calibrations(plan, _FOLDS, sites, model, "modelled", bins)
    return ranked.aucs, fits
