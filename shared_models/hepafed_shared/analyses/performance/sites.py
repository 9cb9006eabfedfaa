"""How performance differs between sites: each one's own AUC, and cross-validation by site.

No count is published, since it could be subtracted from the cohorts'.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.folds import fewest_events, of_folds
from hepafed_shared.analyses.performance import measuring
from hepafed_shared.analyses.performance.asking import Asking
from hepafed_shared.analyses.performance.assessment import shown
from hepafed_shared.analyses.performance.exact import calibration_of
from hepafed_shared.analyses.performance.views import Evaluated, Evaluation, View, views_of
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Label, Measure
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, sites_of
from hepafed_shared.stats.estimate import Z95, Absent, Estimate
from hepafed_shared.stats.meta import random_effects
from hepafed_shared.stats.roc import Auc, Ranking
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

_FOLDS = "cross-validation"


def _whole(study: Study) -> list[View]:
    return [view for view in views_of(study) if view.whole]


class SiteAucs(Evaluation):
    """For each view: 1, the AUC and its standard error. Zeros where there are too few events.

    A site works them out from its own patients, so no count of theirs leaves it.
    """

    def size(self, study: Study) -> int:
        return 3 * len(_whole(study))

    def of(self, site: Evaluated) -> Sequence[Floats]:
        found = np.zeros((len(_whole(site.study)), 3))
        for row, own in zip(found, map(site.scored, _whole(site.study)), strict=True):
            followed = own.weights.sum() > 0.8 * len(own.weights)
            if own.classes.min() >= fewest_events(site.study) and followed and np.ptp(own.scores):
                ranking = Ranking.of(own.labels, own.scores, own.weights)
                # Further digits would tell how many pairs of patients there are.
                row[:] = 1, round(ranking.auc, 3), round(math.hypot(*ranking.parts), 4)
        return [found]


@dataclass(frozen=True)
class Pooled:
    mean: Estimate
    prediction: Estimate
    heterogeneity: Measure


@dataclass(frozen=True)
class Spread:
    """One measure of one model for one outcome, across sites or folds."""

    estimates: dict[Label, Estimate | Absent]
    pooled: Pooled | Absent

    @classmethod
    def of_aucs(cls, aucs: Mapping[str, Auc | Absent]) -> Self:
        """Pooled on the log odds. An AUC of 0 or 1 has no variance, and is left out."""
        estimates = {name: shown(auc) for name, auc in aucs.items()}
        usable = [
            (own.value, own.error)
            for own in estimates.values()
            if isinstance(own, Estimate) and own.error
        ]
        return cls(
            estimates, _pooled([(logit(v), error / (v * (1 - v))) for v, error in usable], expit)
        )

    @classmethod
    def of(cls, estimates: Mapping[str, Estimate | Absent], *, ratios: bool = False) -> Self:
        """Ratios are pooled on the log scale."""
        ends = [
            (own.value, *own.interval)
            for own in estimates.values()
            if isinstance(own, Estimate) and own.interval
        ]
        scaled = np.log(ends) if ratios else np.array(ends)
        effects = [(value, (high - low) / (2 * Z95)) for value, low, high in scaled]
        return cls(dict(estimates), _pooled(effects, np.exp if ratios else np.asarray))


def _pooled(
    effects: Sequence[tuple[float, float]], back: Callable[[Floats], Floats]
) -> Pooled | Absent:
    if len(effects) < 3:
        return Absent.because("pooling needs three estimates")
    values, errors = np.array(effects).T
    return Pooled(*random_effects(values, errors**2, back))


@dataclass(frozen=True)
class Folds:
    """One model and outcome in the cross-validation."""

    auc: Spread
    ratio: Spread
    slope: Spread
    intercept: Spread
    brier: Spread


def releases(study: Study, roles: Roles, cohorts: Sequence[Cohort]) -> Iterator[Release]:
    for cohort in cohorts:
        yield Release(
            f"{cohort} AUC by site",
            f"this site's own AUC in the {cohort} cohort, if it has enough events, under its name",
            SiteAucs,
            tuple((site,) for site in sites_of(roles, cohort)),
            fixed={"cohort": cohort},
        )
    whom = "the patients of the sites that a fold leaves out"
    for release in measuring.releases(study, _FOLDS, whom, roles.folds, "fold"):
        yield of_folds(study, roles, release)


def by_site(plan: Plan, context: Context, cohorts: Sequence[Cohort]) -> Program[dict[View, Spread]]:
    """The sites with enough events. A training site is judged on its internal rows."""
    totals = yield from together(
        {
            site: Asking(plan, cohort, context.trained.model, cohort, (site,)).ask(
                "AUC by site", SiteAucs
            )
            for cohort in cohorts
            for site in sites_of(plan.roles, cohort)
        }
    )
    found: dict[View, dict[str, Auc]] = {view: {} for view in _whole(plan.study)}
    for site, total in totals.items():
        for own, (enough, value, error) in zip(found.values(), total.reshape(-1, 3), strict=True):
            if enough:
                own[site] = Auc(round(float(value), 3), round(float(error), 4) ** 2)
    return {view: Spread.of_aucs(own) for view, own in found.items()}


def cross_validate(plan: Plan, context: Context) -> Program[dict[View, Folds]]:
    """Each fold's model, on the sites that it was fitted without. Folds go by their numbers."""
    folds = yield from together(
        {
            f"{number}": measuring.measure(Asking(plan, _FOLDS, model, "fold", sites), False)
            for number, (sites, model) in enumerate(context.trained.folds.items(), 1)
        }
    )
    found = {}
    for view in _whole(plan.study) if folds else ():
        fits = {name: calibration_of(own, view) for name, own in folds.items()}
        found[view] = Folds(
            Spread.of_aucs({name: own.aucs[view] for name, own in folds.items()}),
            Spread.of({name: _rounded(own.ratio) for name, own in fits.items()}, ratios=True),
            Spread.of({name: own.slope for name, own in fits.items()}),
            Spread.of({name: own.intercept for name, own in fits.items()}),
            Spread.of({name: own.brier for name, own in fits.items()}),
        )
    return found


def _rounded(ratio: Estimate | Absent) -> Estimate | Absent:
    """Further digits of its interval would tell the fold's counts."""
    if isinstance(ratio, Absent) or ratio.interval is None:
        return ratio
    value, low, high = (max(round(own, 2), 0.01) for own in (ratio.value, *ratio.interval))
    return Estimate(value, (low, max(high, low + 0.01)))
