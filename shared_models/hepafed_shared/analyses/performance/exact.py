"""A cohort's assessment without differential privacy, and the cell rule's say in it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hepafed_shared.analyses import horizons
from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.performance import calibration as calibration
from hepafed_shared.analyses.performance import ranking
from hepafed_shared.analyses.performance.assessment import (
    Assessment,
    Comparator,
    Discrimination,
    Performance,
)
from hepafed_shared.analyses.performance.calibration import Calibration, calibrations
from hepafed_shared.analyses.performance.classification import Classification
from hepafed_shared.analyses.performance.curves import Curves, coarse_roc, curves, partition
from hepafed_shared.analyses.performance.histograms import Bins, ScoreHistogram
from hepafed_shared.analyses.performance.ranking import Ranking, rank
from hepafed_shared.analyses.performance.subgroups import age_cut, subgroups
from hepafed_shared.analyses.performance.views import THRESHOLD, View
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, sites_of
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.roc import Auc
from hepafed_shared.study.clinical.catalogue import scores_of
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study


def releases(study: Study, roles: Roles, cohort: Cohort) -> Iterator[Release]:
    groups, whom = (sites_of(roles, cohort),), f"the {cohort} cohort's patients"
    split = " (also by sex and age)" if subgroups(study) else ""
    yield from ranking.releases(cohort, whom + split, groups, cohort=cohort)
    yield calibration.release(cohort, whom, groups, cohort)


def assess(plan: Plan, context: Context, cohort: Cohort) -> Program[list[Assessment]]:
    study, model, sites = plan.study, context.trained.model, sites_of(plan.roles, cohort)
    cut = age_cut(study, model.encoding.preprocessing)
    first = ScoreHistogram(model=model, cohort=cohort, detailed=True, age_cut=cut)
    ranked = yield from rank(plan, cohort, sites, first)
    bins = whole_bins(study, model, ranked)
    calibrated = yield from calibrations(plan, cohort, sites, model, cohort, bins)
    return [
        _Publisher(plan, context, cohort, outcome, ranked).assessment(bins, calibrated, cut)
        for outcome in study.predicted
    ]


def whole_bins(study: Study, model: RiskModel, ranked: Ranking) -> dict[View, Bins | Absent]:
    return {
        view: auc
        if isinstance(auc := ranked.aucs[view], Absent)
        else Bins.of(own.counts, own.starts, own.fine, _threshold(study, model, view))
        for view, own in ranked.counted.items()
        if view.whole
    }


def shown(auc: Auc | Absent) -> Estimate | Absent:
    return auc.estimate if isinstance(auc, Auc) else auc


def _threshold(study: Study, model: RiskModel, view: View) -> float:
    return model.fitted[view.scorer].heads[study.predicted.index(view.outcome)].threshold


class _Publisher:
    """Decides what may be shown of one outcome in one cohort."""

    def __init__(
        self, plan: Plan, context: Context, cohort: Cohort, outcome: str, ranked: Ranking
    ) -> None:
        self.study, self.model, self.ranked = plan.study, context.trained.model, ranked
        self.cohort, self.outcome, self.sites = cohort, outcome, len(sites_of(plan.roles, cohort))
        self.gate = Gate.of(plan.study)
        self.whole = ranked.counted[View(plan.study.model.kind, outcome)]
        unknown = (context.sizes.shown(cohort) or 0) - self.whole.totals.sum()
        self.hidden = unknown if self.gate.small(unknown) else 0
        """Patients without a label, where they are too few to be told. What is published counts
        them among the low-risk patients without the outcome, so that it adds up to the cohort."""
        self.closed = bool(
            (self.whole.withheld and not self.whole.totals.all())
            or self.gate.small(*self.whole.totals)
            or (self.hidden and not self.whole.totals[1])
            or self._near_another_horizon()
        )
        """No count may be shown, nor anything that gives one back."""

    def assessment(
        self, bins: dict[View, Bins | Absent], calibrated: dict[View, Calibration], cut: float
    ) -> Assessment:
        events, others = map(round, self.whole.totals)
        patients = self.gate.withheld if self.closed or self.hidden else events + others
        models = {}
        for view in (View(kind, self.outcome) for kind in self.study.kinds):
            auc = shown(self.ranked.aucs[view])
            classification, drawn = self._classified(view, bins[view])
            models[view.scorer] = Performance(
                Discrimination(patients, self.gate.withheld if self.closed else events, auc),
                _threshold(self.study, self.model, view),
                classification,
                calibrated[view],
                drawn,
                self._subgroups(view, cut),
            )
        answered = self.sites - self.whole.withheld
        partial, padded = 0 < answered < self.sites, bool(self.hidden) and not self.closed
        return Assessment(
            self.cohort, self.outcome, models, self._comparators(), answered, partial, padded
        )

    def _near_another_horizon(self) -> bool:
        for name in horizons.ahead_of(self.study, self.outcome):
            gaps = self.whole.totals - self.ranked.counted[View(self.study.model.kind, name)].totals
            if horizons.too_close(self.gate, np.r_[gaps, gaps.sum()]):
                return True
        return False

    def _classified(
        self, view: View, bins: Bins | Absent
    ) -> tuple[Classification, Curves | Absent]:
        if isinstance(bins, Absent) or self.closed:
            why = bins if isinstance(bins, Absent) else self.gate.withheld
            return Classification.absent(why), why
        counted, counts = self.ranked.counted[view], bins.counts.copy()
        split = int(np.searchsorted(counted.starts, THRESHOLD))
        low, high = counts[:split].sum(0), counts[split:].sum(0)
        told = THRESHOLD in counted.starts and not counted.crossed
        allowed = told and not self.gate.small(*low, *high) and (low[1] or not self.hidden)
        groups, steps = partition(bins, split if allowed else None, self.gate)
        lowest = np.flatnonzero(counts[:, 1])[0]
        growth = np.ones(len(counts))
        growth[lowest] += self.hidden / counts[lowest].sum()
        counts[lowest, 1] += self.hidden
        bins = replace(bins, counts=counts, expected=bins.expected * growth)
        drawn: Curves | Absent = curves(bins, groups, steps)
        if np.count_nonzero(bins.joined(steps).counts, axis=0).min() < 2:
            drawn = Absent("withheld: the cell rule leaves too few steps for a curve")
        if not allowed:
            why = self._why_unclassified(low[0], high[0]) if told else self.gate.withheld
            return Classification.absent(why), drawn
        found = Classification.of(bins, split)
        if self.hidden:
            found = replace(
                found, confusion=found.confusion._replace(true_negatives=self.gate.withheld)
            )
        return found, drawn

    def _why_unclassified(self, missed: float, caught: float) -> Absent:
        """Says that few events were missed, where that leaves every small count possible."""
        least = self.gate.min_cell
        if least > 3 and self.gate.small(missed) and missed + caught >= 3 * least:
            return Absent(f"withheld: fewer than {least} of the events were missed")
        return self.gate.withheld

    def _subgroups(self, view: View, cut: float) -> dict[str, Estimate | Absent]:
        return {
            group.in_words(self.study, cut): shown(self.ranked.aucs[replace(view, subgroup=group)])
            for group in subgroups(self.study)
        }

    def _comparators(self) -> dict[str, Comparator]:
        gains: dict[View, dict[str, Estimate | Absent]] = {}
        for (model, other), difference in self.ranked.differences.items():
            if model.outcome == self.outcome:
                gains.setdefault(other, {})[model.scorer] = difference
        found = {}
        for view, own in gains.items():
            counted, auc = self.ranked.counted[view], shown(self.ranked.aucs[view])
            found[view.scorer] = Comparator(auc, own)
            if view.scorer in scores_of(self.study) and isinstance(auc, Estimate):
                totals = self.whole.totals + np.array([0, self.hidden])
                roc = None if self.closed else coarse_roc(counted.counts, totals, self.gate)
                lacking = self.whole.totals.sum() - counted.totals.sum()
                coverage = 1 - self.gate.coarse_share(lacking, totals.sum())
                found[view.scorer] = Comparator(auc, own, roc, round(float(coverage), 2))
        return found
