"""The arms' risks of an outcome that has no time, or that is not compared over the follow-up."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from hepafed_shared.analyses.patients.strata import Group
from hepafed_shared.analyses.regression.coefficients import Fitted
from hepafed_shared.analyses.treatment.effects import Ratios
from hepafed_shared.analyses.treatment.life_table import Leavers
from hepafed_shared.analyses.treatment.population import incomparable
from hepafed_shared.analyses.treatment.program import Compared, Regressions
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count, Gate, Measure
from hepafed_shared.stats import contrasts
from hepafed_shared.stats.estimate import Absent, Estimate, proportion
from hepafed_shared.stats.survival import risk_interval
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Risks:
    """The reference comes first."""

    risks: tuple[Estimate | Absent, ...]
    difference: Estimate | Absent
    """With Newcombe's interval."""
    p: Measure | None = None
    events: tuple[Count, ...] = ()
    """Empty where the risks come from a life table."""
    of_all: bool = False
    """A few patients' outcome is unknown. They may not be counted, so they stay in the totals."""
    ratios: Ratios | None = None
    """For an outcome that the study compares."""
    weighted_difference: Estimate | Absent | None = None

    @classmethod
    def absent(cls, reason: Absent) -> Self:
        return cls((reason, reason), reason)

    @classmethod
    def counted(cls, labels: Floats, missing_apart: bool) -> Self:
        """From each arm's patients whose outcome is unknown, who did not have it, and who did."""
        events, others = labels[:, 2], labels[:, int(missing_apart) : 2].sum(axis=1)
        none = Absent.because("there are no such patients")
        risks = tuple(proportion(*own) or none for own in zip(events, others, strict=True))
        p = contrasts.of_counts(np.array([others, events])).p
        return cls(risks, _difference(*risks), p, tuple(events), not missing_apart)

    @classmethod
    def at_horizon(cls, gate: Gate, table: Leavers, group: Group, horizon: float) -> Self:
        """By Kaplan-Meier or Aalen-Johansen, from a table that ends at the horizon."""
        arms = table.arms(group)
        risk, variance = (own[-1] for own in arms.incidence())
        followed = arms.at_risk[min(table.place(np.array([horizon]))[0], len(arms.events) - 1)]
        short = Absent.because("too few patients were followed to the horizon")
        risks = tuple(
            Estimate(round(value, 3), (round(low, 3), round(high, 3)))
            if left >= gate.min_cell
            else short
            for value, low, high, left in zip(
                risk, *risk_interval(risk, variance), followed, strict=True
            )
        )
        difference = _difference(*risks)
        tested = isinstance(difference, Estimate) and variance.sum() > 0
        return cls(
            risks,
            difference,
            Estimate.tested(risk[1] - risk[0], variance.sum()).p if tested else None,
        )

    def with_ratios(self, study: Study, compared: Compared, outcome: str, group: Group) -> Self:
        crude = next((own for own in self.risks if isinstance(own, Absent)), None)
        if crude is None:
            risks = np.array([own.value for own in self.risks if isinstance(own, Estimate)])
            events = np.array(self.events)
            others = events * (1 - risks) / np.where(risks, risks, 1)
            gate = Gate.of(study)
            crude = incomparable(gate, np.full(2, np.inf), events)
            if not (crude or others.all()):
                crude = Absent.because("separation, as all of one arm had the outcome")
        ratios = Ratios.of(study, compared, outcome, group, crude or _odds_ratio(events, others))
        own, difference = compared.groups[group].outcomes[outcome], ratios.weighted
        if isinstance(difference, Estimate) and isinstance(own, Regressions):
            assert isinstance(own.weighted, Fitted)
            difference = _modelled_difference(own.weighted)
        return replace(self, ratios=ratios, weighted_difference=difference)


def _odds_ratio(events: Floats, others: Floats) -> Estimate:
    variance = (1 / events + 1 / others).sum()
    return Estimate.tested(float(np.diff(np.log(events / others))[0]), float(variance))


def _difference(first: Estimate | Absent, second: Estimate | Absent) -> Estimate | Absent:
    if isinstance(first, Absent) or isinstance(second, Absent):
        return first if isinstance(first, Absent) else second
    assert first.interval and second.interval
    gap = second.value - first.value
    low = np.hypot(second.value - second.interval[0], first.interval[1] - first.value)
    high = np.hypot(second.interval[1] - second.value, first.value - first.interval[0])
    return Estimate(gap, (gap - float(low), gap + float(high)))


def _modelled_difference(fit: Fitted) -> Estimate:
    """From a logistic model of the treatment alone, by the delta method."""
    arms = np.tril(np.ones((2, 2)))
    risks = expit(arms @ fit.values)
    slope = (risks * (1 - risks) * [-1, 1]) @ arms
    return Estimate.normal(
        float(risks[1] - risks[0]), float(slope @ fit.covariance @ slope), (-1, 1)
    )
