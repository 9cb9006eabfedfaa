"""A cohort's assessment under differential privacy.

Each model and outcome has one release: patients by outcome in a few bins of risk, which are fixed
beforehand so that they cost no budget. Every figure is worked out from those counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.performance.asking import Asking
from hepafed_shared.analyses.performance.assessment import (
    Against,
    Assessment,
    Calibration,
    Comparator,
    Curves,
    Discrimination,
    Performance,
    coefficient,
    shown,
)
from hepafed_shared.analyses.performance.censoring import censorable
from hepafed_shared.analyses.performance.classification import Classification, Confusion
from hepafed_shared.analyses.performance.noised_tables import (
    DROWNED,
    SURVEY,
    CensoredCount,
    RiskBins,
    Table,
    Totals,
    bins_for,
    private_cuts,
    surveyed_cuts,
)
from hepafed_shared.analyses.performance.views import (
    View,
    grid_scores,
)
from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, sites_of
from hepafed_shared.stats import curves, noised_bins
from hepafed_shared.stats.estimate import Absent, Estimate, proportion
from hepafed_shared.stats.newton import Fit
from hepafed_shared.stats.roc import Auc
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

LEFT_OUT = Absent("left out: the privacy budget cannot support it")
_SHARES: dict[Cohort, float] = {"internal": 14, "external": 100}
_YARDSTICK_SHARE, _CENSORING_SHARE = 0.3, 0.03
"""Of the cohort's share, which is that of the study's own model."""
_COMPARATOR_SHARES = {"spread of comparators": 0.1, "ROC of comparators": 0.7}


def releases(study: Study, roles: Roles, cohort: Cohort) -> Iterator[Release]:
    groups = (sites_of(roles, cohort),)
    fixed: dict[str, object] = {"cohort": cohort, "censoring": {}}
    for kind in study.kinds:
        yield Release(
            f"{cohort} ROC of {kind}",
            f"patients by predicted risk ({kind}) and outcome in the {cohort} cohort",
            RiskBins,
            groups,
            times=len(study.predicted),
            fixed=fixed,
            share=_SHARES[cohort] * (1 if kind == study.model.kind else _YARDSTICK_SHARE),
        )
    for times, (step, share) in enumerate(_COMPARATOR_SHARES.items(), 1):
        yield Release(
            f"{cohort} {step}",
            f"patients who have a comparator's score, by score and outcome, in the {cohort} cohort",
            RiskBins,
            groups,
            times=times * len(study.comparators) * len(study.predicted),
            fixed=fixed,
            share=_SHARES[cohort] * share,
        )
    yield Release(
        f"{cohort} censoring",
        f"the number of patients in the {cohort} cohort who were censored before the horizon",
        CensoredCount,
        groups,
        times=len(censorable(study)),
        fixed=fixed,
        share=_SHARES[cohort] * _CENSORING_SHARE,
    )


def assess(plan: Plan, context: Context, cohort: Cohort) -> Program[list[Assessment]]:
    asking = Asking(plan, cohort, context.trained.model, cohort, sites_of(plan.roles, cohort))
    found = yield from together({o: _assess(asking, context, o) for o in plan.study.predicted})
    return list(found.values())


@dataclass(frozen=True)
class _Asker:
    """Asks for one outcome's tables."""

    asking: Asking
    outcome: str
    base_rate: float
    size: float
    intervals: int

    def bins(self, step: str) -> int:
        noise = self.asking.plan.expected_noise(f"{self.asking.name} {step}")
        return bins_for(self.base_rate, self.size, noise * max(self.intervals, 1) ** 0.5)

    def table(self, step: str, view: View, cuts: Ints | None = None) -> Program[Table]:
        """A model's cuts follow from its base rate and its threshold."""
        asking = self.asking
        if cuts is None:
            cuts = private_cuts(self.base_rate, asking.threshold(view), self.bins(step))
        kind = view.scorer if view.scorer in asking.study.kinds else asking.study.model.kind
        query = RiskBins(
            model=asking.model.only(kind),
            cohort=asking.cohort,
            view=asking.numbers[view],
            cuts=1.0 * cuts,
            intervals=self.intervals,
        )
        total = yield from asking.plan.ask(f"{asking.name} {step}", query)
        rows = total.values.reshape(-1, len(cuts) + 1)
        return Table.of(np.r_[0, cuts], rows, self.intervals, total.noise)

    def comparator(self, name: str) -> Program[Comparator]:
        (survey, step), gate = _COMPARATOR_SHARES, self.asking.gate
        view, kind = View(name, self.outcome, name), self.asking.study.model.kind
        first = yield from replace(self, intervals=0).table(survey, view, SURVEY)
        cuts, tied = surveyed_cuts(first.counts.sum(0), 2**0.5 * first.noise, self.bins(step))
        score, model = yield from both(
            self.table(step, view, cuts), self.table(step, replace(view, scorer=kind))
        )
        auc = score.auc(self.size, gate, tied=tied) if len(cuts) else DROWNED
        lacking = self.size - model.counts.sum()
        coverage = 1 - lacking / self.size if lacking > 3 * model.excess.sum() ** 0.5 else 1
        models = {kind: _against(model.auc(self.size, gate), auc)}
        return Comparator(shown(auc), models, coverage=round(max(float(coverage), 0), 2))


def _assess(asking: Asking, context: Context, outcome: str) -> Program[Assessment]:
    study, size, intervals = asking.study, context.sizes.count(asking.cohort), 0
    if outcome in censorable(study):
        (censored,) = yield from asking.ask("censoring", CensoredCount, outcome=outcome)
        intervals = 1 + int(np.searchsorted([0.15 * size, 0.35 * size], censored))
    asker = _Asker(asking, outcome, context.trained.base_rates[outcome], size, intervals)
    tables, held = yield from both(
        together({k: asker.table(f"ROC of {k}", View(k, outcome)) for k in study.kinds}),
        together({name: asker.comparator(name) for name in study.comparators}),
    )
    aucs = {kind: table.auc(size, asking.gate) for kind, table in tables.items()}
    usable = [table for kind, table in tables.items() if isinstance(aucs[kind], Auc)]
    totals = Totals.of(usable, context.sizes.shown(asking.cohort)) if usable else None
    models = {}
    for kind, table in tables.items():
        each = _performance(
            table, aucs[kind], totals, asking.threshold(View(kind, outcome)), asking.gate
        )
        c_index = LEFT_OUT if study.outcomes[outcome].timed else None
        models[kind] = replace(each, discrimination=replace(each.discrimination, c_index=c_index))
    own, *others = study.kinds
    yardsticks = {
        k: Comparator(shown(aucs[k]), {own: _against(aucs[own], aucs[k])}) for k in others
    }
    sites = len(asking.sites)
    return Assessment(
        asking.cohort, outcome, models, yardsticks | held, sites, censored=bool(intervals)
    )


def _performance(
    table: Table, auc: Auc | Absent, totals: Totals | None, threshold: float, gate: Gate
) -> Performance:
    if totals is None:
        counts = Discrimination(DROWNED, DROWNED, DROWNED)
    else:
        counts = Discrimination(round(totals.classes.sum()), totals.events, shown(auc))
    if totals is None or isinstance(auc, Absent):
        nothing = Classification.absent(DROWNED), Calibration.absent(DROWNED)
        return Performance(counts, threshold, *nothing, DROWNED)
    cells, excess = totals.confusion(table)
    classification = Classification.of(cells, excess)
    if cells.min() < gate.min_cell:
        classification = replace(classification, confusion=Confusion(*[DROWNED] * 4))
    (events, others), (of_events, of_others) = totals.classes, totals.excess
    observed = proportion(events, others, (of_events, of_others)) or DROWNED
    calibration, risks = _calibration(table, threshold, observed)
    drawn: Curves | Absent = DROWNED
    if risks and isinstance(observed, Estimate):
        drawn = Curves.of(risks, auc, observed, gate)
    return Performance(counts, threshold, classification, calibration, drawn)


def _calibration(
    table: Table, threshold: float, observed: Estimate | Absent
) -> tuple[Calibration, curves.RiskCurve | None]:
    scores, in_bins, patients = grid_scores(threshold), table.counts.sum(0), table.counts.sum()
    variances = np.maximum(in_bins, 1) + table.excess.sum(0)
    shares = noised_bins.spread_of_scores(scores, table.starts, in_bins, variances)

    def fitted(design: Floats, offset: float = 0.0, penalty: Floats | None = None) -> Fit:
        data = shares, table.starts, table.counts, table.excess
        return noised_bins.logistic(design, offset * scores, *data, penalty)

    line = curves.spline(scores, curves.STRAIGHT)
    straight = fitted(line)
    slope, intercept = coefficient(straight), coefficient(fitted(line[:, :1], offset=1))
    # The scores' spread is known as well as it would be from this many patients without noise.
    effective, predicted = patients**2 / variances.sum(), expit(scores)
    mean = np.add.reduceat(shares * predicted, table.starts) / np.add.reduceat(shares, table.starts)
    expected = float(shares @ predicted)
    error = (mean - expected) ** 2 @ table.excess.sum(0) / patients**2
    error += shares @ (predicted - expected) ** 2 / patients
    found = Calibration(
        observed, Estimate.normal(expected, error, (0, 1)), DROWNED, intercept, DROWNED
    )
    knots = curves.STRAIGHT
    if len(table.starts) >= 8:
        knots = curves.spline_knots(scores, shares, table.counts.sum(1).min() / 2)
    fit = fitted(curves.spline(scores, knots), penalty=curves.spline_penalty(scores, shares, knots))
    if fit.faults or isinstance(slope, Absent) or (slope.error or 0) > 0.5:
        return found, None
    risks = curves.RiskCurve(scores, shares, effective, knots, fit.coefficients, fit.covariance)
    if isinstance(observed, Estimate):
        brier = map(float, risks.levelled(observed.value).mean((1 - predicted) ** 2, predicted**2))
        found = replace(found, brier=Estimate.normal(next(brier), next(brier), (0, 1)))
    return replace(found, slope=slope, line_intercept=coefficient(straight, 0)), risks


def _against(own: Auc | Absent, other: Auc | Absent) -> Against:
    """As if on separate patients, which errs towards finding no difference."""
    if isinstance(own, Absent) or isinstance(other, Absent):
        return Against(shown(own), DROWNED)
    return Against(
        own.estimate, Estimate.tested(own.value - other.value, own.variance + other.variance)
    )
