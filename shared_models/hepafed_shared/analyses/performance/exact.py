"""A cohort's assessment without differential privacy: what may be shown of what was measured."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hepafed_shared.analyses import horizons
from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.performance.asking import Asking
from hepafed_shared.analyses.performance.assessment import (
    UNFIT,
    Against,
    Assessment,
    Calibration,
    Comparator,
    Curve,
    Curves,
    Discrimination,
    Performance,
    coefficient,
    shown,
)
from hepafed_shared.analyses.performance.classification import Classification
from hepafed_shared.analyses.performance.measuring import FEWEST_FOR_A_CURVE, Measured, measure
from hepafed_shared.analyses.performance.subgroups import age_cut, subgroups
from hepafed_shared.analyses.performance.views import View
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.rows import Cohort, sites_of
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.roc import Auc
from hepafed_shared.study.clinical.catalogue import comparators_of

_TOLERANCE = 0.005
"""How far a figure may be from its exact value, where that value would give back a small count."""


def assess(plan: Plan, context: Context, cohort: Cohort) -> Program[list[Assessment]]:
    asking = Asking(plan, cohort, context.trained.model, cohort, sites_of(plan.roles, cohort))
    measured = yield from measure(asking, detailed=True)
    size = context.sizes.shown(cohort) or 0
    return [_Publisher(measured, outcome, size).assessment() for outcome in plan.study.predicted]


def calibration_of(measured: Measured, view: View) -> Calibration:
    if view not in measured.totals:
        return Calibration.absent(why if isinstance(why := measured.aucs[view], Absent) else UNFIT)
    totals, weighted = measured.totals[view], view.outcome in measured.asking.censoring
    line, level = (
        measured.fits[view, shape].for_weights(weighted) for shape in ("line", "intercept")
    )
    slope, intercept = coefficient(line), coefficient(level)
    return Calibration(
        measured.observed(view),
        totals.expected,
        slope,
        intercept,
        totals.brier,
        coefficient(line, 0),
    )


class _Publisher:
    """Decides what may be shown of one outcome in one cohort."""

    def __init__(self, measured: Measured, outcome: str, cohort_size: int) -> None:
        self.measured, self.outcome, self.sized = measured, outcome, measured.sized[outcome]
        self.asking, self.study, self.gate = (own := measured.asking), own.study, own.gate
        self.patients, self.events, others = self.sized.counts[None]
        unknown = cohort_size - self.patients
        self.unknown = unknown if self.gate.small(unknown) else 0
        """Patients whose outcome is unknown, where they are too few to be told."""
        self.closed = bool(
            (self.sized.left_out[None] and not (self.events and others))
            or self.gate.small(self.events, others)
            or (self.unknown and not others)
            or self._near_another_horizon()
        )
        """No count may be shown, nor anything that gives one back."""

    def assessment(self) -> Assessment:
        sites, found = len(self.asking.sites), self.asking.censoring.get(self.outcome)
        answered = sites - self.sized.left_out[None]
        return Assessment(
            self.asking.cohort,
            self.outcome,
            {kind: self._performance(View(kind, self.outcome)) for kind in self.study.kinds},
            self._comparators(),
            answered,
            partial=0 < answered < sites,
            censored=bool(self.patients > self.sized.counts[None][1:].sum()),
            censored_by=(*found.factors, *[None] * found.by_site) if found else (),
        )

    def _performance(self, view: View) -> Performance:
        aucs, withheld = self.measured.aucs, self.gate.withheld
        over_time = aucs.get(replace(view, over_time=True))
        discrimination = Discrimination(
            withheld if self.closed or self.unknown else round(self.patients),
            withheld if self.closed else round(self.events),
            shown(aucs[view]),
            shown(over_time) if over_time else None,
        )
        calibration = calibration_of(self.measured, view)
        if view in self.measured.totals:
            observed = self._blind_to_the_unknown(lambda more: self.measured.observed(view, more))
            calibration = replace(calibration, observed=withheld if self.closed else observed)
        return Performance(
            discrimination,
            self.asking.threshold(view),
            self._classification(view),
            calibration,
            self._curves(view, calibration.observed),
            self._subgroups(view),
        )

    def _near_another_horizon(self) -> bool:
        for name in horizons.ahead_of(self.study, self.outcome):
            gaps = self.sized.counts[None] - self.measured.sized[name].counts[None]
            if horizons.too_close(self.gate, np.r_[gaps, gaps[1:].sum()]):
                return True
        return False

    def _blind_to_the_unknown(
        self, figure: Callable[[float], Estimate | Absent]
    ) -> Estimate | Absent:
        """A figure that depends on the number without the outcome, and would give back how few
        are unknown. It is worked out for the middle of the small counts, and shown only if every
        one of them gives about the same. `figure` takes the patients to add to that number."""
        if not self.unknown:
            return figure(0)
        least = self.gate.min_cell
        middle, *ends = (figure(self.unknown - guess) for guess in (least / 2, 1, least - 1))
        for end in ends:
            if (
                isinstance(end, Absent)
                or isinstance(middle, Absent)
                or abs(end.value - middle.value) > _TOLERANCE
            ):
                return self.gate.withheld
        return middle

    def _classification(self, view: View) -> Classification:
        counts = self.sized.confusion[view.scorer]
        if isinstance(why := self.measured.aucs[view], Absent):
            return Classification.absent(why)
        if self.closed or counts is None or (self.unknown and not counts[1, 0]):
            return Classification.absent(self.gate.withheld)
        if self.gate.small(*counts.ravel()):
            return Classification.absent(self._why_unclassified(*counts[0]))
        totals = self.measured.totals[view]

        def classified(more: float) -> Classification:
            cells = totals.cells * (counts > 0) + np.array([[0, 0], [more, 0]])
            return Classification.of(cells, totals.excess * (counts > 0))

        found = classified(0)
        if not self.unknown:
            return found
        return replace(
            found,
            confusion=found.confusion._replace(true_negatives=self.gate.withheld),
            specificity=self._blind_to_the_unknown(lambda more: classified(more).specificity),
            npv=self._blind_to_the_unknown(lambda more: classified(more).npv),
        )

    def _why_unclassified(self, missed: float, caught: float) -> Absent:
        """Says that few events were missed, where that leaves every small count possible."""
        least = self.gate.min_cell
        if least > 3 and self.gate.small(missed) and missed + caught >= 3 * least:
            return Absent(f"withheld: fewer than {least} of the events were missed")
        return self.gate.withheld

    def _curves(self, view: View, observed: Estimate | Absent) -> Curves | Absent:
        if isinstance(auc := self.measured.aucs[view], Absent):
            return auc
        if isinstance(observed, Absent):
            return observed
        if (view, "spline") not in self.measured.fits:
            few = max(FEWEST_FOR_A_CURVE, self.gate.min_cell)
            return Absent.because(
                f"a curve needs {few} patients with the outcome and {few} without"
            )
        risks = self.measured.risk_curve(view)
        return Curves.of(risks, auc, observed, self.gate) if risks else UNFIT

    def _subgroups(self, view: View) -> dict[str, Estimate | Absent]:
        found, cut = {}, age_cut(self.study, self.asking.model.encoding.preprocessing)
        for group in subgroups(self.study):
            auc = self.measured.aucs.get(own := replace(view, among=group))
            if auc is None and group not in self.sized.inexact:
                auc = self.measured.aucs[self.sized.stand_in(own)]
            found[group.in_words(self.study, cut)] = shown(auc or self.gate.withheld)
        return found

    def _comparators(self) -> dict[str, Comparator]:
        aucs, own, found = self.measured.aucs, View(self.study.model.kind, self.outcome), {}
        for other in (replace(own, scorer=kind) for kind in self.study.kinds[1:]):
            against = Against(shown(aucs[own]), self.measured.gain(own, other))
            found[other.scorer] = Comparator(shown(aucs[other]), {own.scorer: against})
        for name in comparators_of(self.study):
            other, models = View(name, self.outcome, name), {}
            for kind in self.study.kinds:
                view = View(kind, self.outcome, name)
                view = view if view in aucs else self.sized.stand_in(view)
                models[kind] = Against(shown(aucs[view]), self.measured.gain(view, other))
            found[name] = Comparator(shown(auc := aucs[other]), models)
            if isinstance(auc, Auc):
                risks = None if self.closed else self.measured.risk_curve(other)
                roc = risks and Curve.roc(risks, auc)
                lacking = self.patients - self.sized.counts[name][0]
                found[name] = replace(
                    found[name],
                    roc=roc if isinstance(roc, Curve) else None,
                    coverage=round(1 - self.gate.coarse_share(lacking, self.patients), 2),
                    same_patients=name not in self.sized.inexact,
                )
        return found
