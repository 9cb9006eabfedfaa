"""A cohort's assessment under differential privacy.

Each model and outcome has one release: patients with and without the outcome in a few bins, which
are fixed beforehand so that they cost no budget. Everything here is worked out from those counts.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtri

from hepafed_shared.analyses.analysis import Context
from hepafed_shared.analyses.performance.assessment import (
    Assessment,
    Band,
    Comparator,
    Discrimination,
    Performance,
)
from hepafed_shared.analyses.performance.calibration import Calibration
from hepafed_shared.analyses.performance.classification import Classification, Confusion
from hepafed_shared.analyses.performance.curves import Curves, net_benefit, roc
from hepafed_shared.analyses.performance.histograms import Bins
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.scores import Score, ScoreCounts
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Cohort, sites_of
from hepafed_shared.stats.estimate import Absent, Estimate, proportion
from hepafed_shared.stats.roc import Auc, delong, unbinned
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

LEFT_OUT = Absent("left out: the privacy budget cannot support it")
_DROWNED = Absent.because("too few events for the privacy noise")
_SHARES: dict[Cohort, float] = {"internal": 14, "external": 100}
_YARDSTICK_SHARE = 0.3
_TYPICAL_SPREAD = 1.35
"""Of calibrated log odds at an AUC of 0.8, with events and non-events given equal weight."""


def releases(study: Study, roles: Roles, cohort: Cohort) -> Iterator[Release]:
    for kind in study.kinds:
        yield Release(
            f"{cohort} ROC of {kind}",
            f"patients by predicted risk ({kind}) and outcome in the {cohort} cohort",
            ScoreCounts,
            (sites_of(roles, cohort),),
            times=len(study.predicted),
            fixed={"cohort": cohort},
            share=_SHARES[cohort] * (1 if kind == study.model.kind else _YARDSTICK_SHARE),
        )


def private_cuts(base_rate: float, threshold: float, patients: float, noise: float) -> Floats:
    """The threshold, and cuts around the base rate: more as the rarer class outgrows the noise."""
    rarer = patients * min(base_rate, 1 - base_rate)
    bins = 2 * int(np.clip(round(0.45 * (rarer / noise) ** 0.5), 2, 16))
    cuts = logit(base_rate) + _TYPICAL_SPREAD * ndtri(np.arange(1, bins) / bins)
    distances = abs(cuts - logit(threshold))
    kept = np.delete(cuts, distances.argmin()) if distances.min() < 0.5 else cuts
    return np.sort(np.r_[kept, logit(threshold)])


def assess(plan: Plan, context: Context, cohort: Cohort) -> Program[list[Assessment]]:
    study, (own, *others) = plan.study, plan.study.kinds
    found = yield from together(
        {
            (outcome, kind): _measure(plan, context, cohort, outcome, kind)
            for outcome in study.predicted
            for kind in study.kinds
        }
    )
    assessments = []
    for outcome in study.predicted:
        models = {kind: found[outcome, kind][0] for kind in study.kinds}
        comparators = {
            kind: Comparator(
                models[kind].discrimination.auc,
                {own: _gain(found[outcome, own][1], found[outcome, kind][1])},
            )
            for kind in others
        }
        sites = len(sites_of(plan.roles, cohort))
        assessments.append(Assessment(cohort, outcome, models, comparators, sites))
    return assessments


def _measure(
    plan: Plan, context: Context, cohort: Cohort, outcome: str, kind: str
) -> Program[tuple[Performance, Auc | None]]:
    study, release = plan.study, f"{cohort} ROC of {kind}"
    threshold = context.trained.model.fitted[kind].heads[study.predicted.index(outcome)].threshold
    size, noise = context.sizes.count(cohort), plan.expected_noise(release)
    cuts = private_cuts(context.trained.base_rates[outcome], threshold, size, noise)
    score = Score(model=context.trained.model.only(kind), kind=kind, outcome=outcome)
    query = ScoreCounts(score=score, cohort=cohort, cuts=cuts, by_outcome=True)
    total = yield from plan.ask(release, query)
    counts = total.values.reshape(2, -1).T
    return from_noised(counts, cuts, threshold, size, total.noise, Gate.of(study))


def from_noised(
    counts: Floats, cuts: Floats, threshold: float, size: float, noise: float, gate: Gate
) -> tuple[Performance, Auc | None]:
    """`counts` has a row for each bin: its patients with the outcome, and those without."""
    uncalibrated = Calibration(LEFT_OUT, LEFT_OUT, LEFT_OUT)
    # The rarer class is at most half of the cohort, whatever the noise makes of its count.
    if min(*counts.sum(0), size / 2) < max(gate.min_cell, 2 * noise * len(counts) ** 0.5):
        nothing = Discrimination(_DROWNED, _DROWNED, _DROWNED)
        return Performance(
            nothing, threshold, Classification.absent(_DROWNED), uncalibrated, _DROWNED
        ), None
    events, others = counts.T
    auc = unbinned(delong(events, others, noise), others)
    bins = Bins(counts, np.r_[0, expit(cuts)], np.zeros(len(counts)))
    classification = Classification.of(bins, int(abs(cuts - logit(threshold)).argmin()) + 1, noise)
    if any(isinstance(count, int) and count < gate.min_cell for count in classification.confusion):
        classification = replace(classification, confusion=Confusion(*[_DROWNED] * 4))
    positive = replace(bins, counts=np.maximum(counts, 0))
    starts = gate.merge(positive.counts)
    bands = [
        Band(low, high, proportion(row[0], row[1], (noise**2, noise**2)) or _DROWNED)
        for low, high, row in zip(bins.floors, [*bins.floors[1:], 1], counts, strict=True)
    ]
    discrimination = Discrimination(round(counts.sum()), round(events.sum()), auc.estimate)
    # From the counts as noised: raising the negative ones first would pull it to the diagonal.
    rates = np.maximum.accumulate(roc(bins.joined(starts).counts).clip(0, 1), axis=1)
    curves = Curves(rates, net_benefit(positive.joined(starts)), [])
    return Performance(
        discrimination, threshold, classification, uncalibrated, curves, {}, bands
    ), auc


def _gain(own: Auc | None, other: Auc | None) -> Estimate | Absent:
    """As if on separate patients, which errs towards finding no difference."""
    if own is None or other is None:
        return _DROWNED
    return Estimate.tested(own.value - other.value, own.variance + other.variance)
