"""The exchanges that measure a model in a cohort without differential privacy: ten at most.

1. Count each group, and take the life tables.
2. Take blind histograms of the scores, and find the censoring weights, which may take three.
3. Draft each view's patients by score and outcome.
4. Correct the drafts with totals over the patients themselves. Calibration takes up to five.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from hepafed_shared.analyses.performance import calibration, censoring, histograms, ranking
from hepafed_shared.analyses.performance.asking import Asking
from hepafed_shared.analyses.performance.calibration import Regressed, Shape, Totals
from hepafed_shared.analyses.performance.follow_up import MOST_FACTORS, Censoring
from hepafed_shared.analyses.performance.histograms import Histograms
from hepafed_shared.analyses.performance.sizes import GroupSizes, Sized, sizes
from hepafed_shared.analyses.performance.views import Evaluation, View, grid_scores
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.censoring import risk_variance
from hepafed_shared.stats.curves import RiskCurve, smoothed
from hepafed_shared.stats.estimate import Absent, Estimate, proportion
from hepafed_shared.stats.roc import Auc
from hepafed_shared.stats.survival import LifeTable, risk_interval
from hepafed_shared.study.clinical.catalogue import comparators_of
from hepafed_shared.study.proposal import Sites
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

FEWEST_FOR_A_CURVE = 10
"""Patients with the outcome, and as many without."""


def releases(
    study: Study, name: str, whom: str, groups: tuple[Sites, ...], cohort: Cohort
) -> Iterator[Release]:
    pools = cohort == "fold" or any(len(sites) >= FEWEST_SITES for sites in groups)
    steps: dict[str, tuple[type[Evaluation], str]] = {
        "group sizes": (GroupSizes, f"the numbers of {whom} by outcome, risk group and subgroup"),
        "scores": (histograms.ScoreHistograms, f"histograms of the scores and times of {whom}"),
        "ROC": (histograms.OutcomeHistograms, f"{whom} by bin of each score and by outcome"),
        "rank gaps": (ranking.RankGaps, f"how many of {whom} two scores rank differently"),
        "DeLong": (ranking.PairTotals, f"totals of the ranks of {whom}, for AUCs and their tests"),
        "risk totals": (
            calibration.RiskTotals,
            f"totals of predicted and observed risk among {whom}",
        ),
        "calibration": (calibration.CalibrationSteps, f"totals that fit the calibration of {whom}"),
    }
    if censoring.censorable(study):
        steps["exits"] = censoring.ExitCounts, f"{whom} by when and why follow-up ended"
    if censoring.censorable(study) and pools:
        steps["censoring"] = (
            censoring.CensoringByFactor,
            f"how many of {whom} were censored, by input",
        )
    repeated = {"calibration": calibration.MOST_STEPS, "censoring": MOST_FACTORS, "exits": 2}
    for step, (query, purpose) in steps.items():
        times = repeated.get(step, 1)
        yield Release(f"{name} {step}", purpose, query, groups, times, {"cohort": cohort})


@dataclass
class Measured:
    """All that the sums tell of a cohort. It is confidential."""

    asking: Asking
    sized: dict[str, Sized]
    aucs: dict[View, Auc | Absent] = field(default_factory=dict)
    gains: dict[tuple[View, View], Estimate | Absent] = field(default_factory=dict)
    counted: dict[View, Histograms] = field(default_factory=dict)
    totals: dict[View, Totals] = field(default_factory=dict)
    fits: dict[tuple[View, Shape], Regressed] = field(default_factory=dict)

    def gain(self, first: View, second: View) -> Estimate | Absent:
        absent = (auc for view in (second, first) if isinstance(auc := self.aucs[view], Absent))
        return next(absent, None) or self.gains[first, second]

    def observed(self, view: View, more_others: float = 0.0) -> Estimate | Absent:
        """The risk at the horizon, had there been so many more patients without the outcome."""
        own, found = self.totals[view], self.asking.censoring.get(view.outcome)
        classes = own.cells.sum(1) + np.array([0, more_others])
        if found is None:
            return proportion(*classes) or Absent.because("there is no such patient")
        risk, squares = float(classes[0] / classes.sum()), classes + own.excess.sum(1)
        ends = risk_interval(
            np.array(risk), risk_variance(risk, squares / classes.sum() ** 2, found.life_table)
        )
        return Estimate(risk, (float(ends[0]), float(ends[1])))

    def risk_curve(self, view: View) -> RiskCurve | None:
        if (own := self.fits.get((view, "spline"))) is None or own.fit.faults:
            return None
        fit, fine = own.for_weights(view.outcome in self.asking.censoring), self.counted[view].fine
        scores, shares = grid_scores(self.asking.threshold(view)), smoothed(fine)
        held = shares > 0
        return RiskCurve(
            scores[held], shares[held], fine.sum(), own.knots, fit.coefficients, fit.covariance
        )


def measure(asking: Asking, detailed: bool) -> Program[Measured]:
    """Without `detailed`, there are no subgroups, comparators or curves."""
    study = asking.study
    sized, tables = yield from both(sizes(asking, detailed), censoring.life_tables(asking))
    found, wanted = Measured(asking, sized), []
    for view in asking.numbers:
        own = sized[view.outcome]
        if view.among not in own.counts or (view.over_time and not detailed):
            continue
        why = own.obstacles.get(None) or _unreached(asking, tables.get(view.outcome))
        if why := why or own.obstacles.get(view.among):
            found.aucs[view] = why
        elif view.among not in own.twins or view.scorer not in study.kinds:
            wanted.append(view)
    if not wanted:
        return found

    tables = {name: own for name, own in tables.items() if any(v.outcome == name for v in wanted)}
    fine, tables = yield from both(
        histograms.blind(asking, wanted), censoring.stratified(asking, tables)
    )
    found.asking = asking = replace(asking, censoring=tables)
    for view in wanted:
        if np.count_nonzero(fine[replace(view, over_time=False)]) == 1:
            found.aucs[view] = Absent.because("every patient has the same score")
    if not (fine := {view: own for view, own in fine.items() if view not in found.aucs}):
        return found

    found.counted = counted = yield from histograms.by_outcome(asking, fine)
    contrasts = [pair for pair in _contrasts(study, sized, detailed) if set(pair) <= counted.keys()]
    whole = [view for view in counted if view.whole]
    classified = {
        view: detailed and _classifiable(asking, sized[view.outcome], view) for view in whole
    }
    shapes: list[tuple[View, Shape]] = [(v, s) for v in whole for s in ("intercept", "line")]
    shapes += [(view, "spline") for view in counted if detailed and _drawable(asking, sized, view)]
    ranked, (found.totals, found.fits) = yield from both(
        ranking.rank(asking, counted, contrasts),
        both(
            calibration.risk_totals(asking, counted, classified),
            calibration.regress(asking, counted, shapes),
        ),
    )
    found.aucs, found.gains = found.aucs | ranked.aucs, ranked.gains
    return found


def _unreached(asking: Asking, found: Censoring | None) -> Absent | None:
    """Where follow-up ends short of the horizon for nearly all who are still free of events."""
    if found is None or found.life_table[-1].sum() >= asking.gate.min_cell:
        return None
    lost, events, competing = found.life_table.T
    if LifeTable(events + competing, lost).incidence()[0][-1] > 0.95:
        return None
    return Absent.because("too few patients were followed to the horizon")


def _contrasts(
    study: Study, sized: dict[str, Sized], detailed: bool
) -> Iterator[tuple[View, View]]:
    """A model, and what it is compared with on the same patients."""
    for outcome in study.predicted if detailed else ():
        yield from ((View(study.model.kind, outcome), View(k, outcome)) for k in study.kinds[1:])
        for name in comparators_of(study):
            for kind in study.kinds:
                yield sized[outcome].stand_in(View(kind, outcome, name)), View(name, outcome, name)


def _classifiable(asking: Asking, sized: Sized, view: View) -> bool:
    cells = sized.confusion[view.scorer]
    return cells is not None and not asking.gate.small(*cells.ravel())


def _drawable(asking: Asking, sized: dict[str, Sized], view: View) -> bool:
    rarer = sized[view.outcome].counts[view.among][1:].min()
    enough = bool(rarer >= max(FEWEST_FOR_A_CURVE, asking.gate.min_cell))
    return enough and (view.whole or view.scorer == view.among)
