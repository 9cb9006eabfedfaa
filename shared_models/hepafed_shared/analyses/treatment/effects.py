"""The treatment's effect on each outcome in each group, as it is published."""

import math
from dataclasses import dataclass

import numpy as np

from hepafed_shared.analyses.patients.census import Census
from hepafed_shared.analyses.patients.disclosure import Disclosure
from hepafed_shared.analyses.patients.strata import GROUPS, Group
from hepafed_shared.analyses.treatment.curves import Panel
from hepafed_shared.analyses.treatment.life_table import RISKS
from hepafed_shared.analyses.treatment.population import incomparable, terms_of
from hepafed_shared.analyses.treatment.program import Compared
from hepafed_shared.disclosure.gate import Count, Gate, Measure
from hepafed_shared.stats import contrasts
from hepafed_shared.stats.estimate import Absent, Estimate, proportion
from hepafed_shared.stats.newton import CONSTANT, SEPARATION
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Effect:
    """Hazard ratios are on the log scale."""

    crude: Estimate | Absent
    adjusted: Estimate | Absent
    weighted: Estimate | Absent
    log_rank: Measure | Absent
    panel: Panel
    covariates: tuple[tuple[Estimate | Absent, Estimate | Absent], ...] = ()
    """Each term's univariate and multivariate ratio, where they may be shown."""

    @classmethod
    def absent(cls, reason: Absent) -> "Effect":
        return cls(reason, reason, reason, reason, Panel())

    @classmethod
    def of(
        cls, study: Study, compared: Compared, outcome: str, group: Group, panel: Panel
    ) -> "Effect":
        gate, table = Gate.of(study), compared.tables[outcome]
        arms, fault = table.arms(group), incomparable(gate, *table.totals(group))
        crude = fault or arms.hazard_ratio()
        if crude == CONSTANT:
            crude = Absent.because("no event had both arms at risk")
        p = None if fault == gate.withheld else arms.log_rank()
        fit, covariates = compared.groups[group].regressions[outcome], []
        if panel.events and len({*fit.univariate, *fit.multivariate, fit.treatment}) > 1:
            # All patients less one risk group are the other, so a level is withheld in both.
            halves = [
                compared.groups[g].regressions[outcome] for g in GROUPS if "all" not in (g, group)
            ]
            for i, term in enumerate(terms_of(study)):
                few = term.level and any(half.univariate[i] == gate.withheld for half in halves)
                why = gate.withheld if few else None
                covariates.append(
                    (unless(why, fit.univariate[i]), unless(why, fit.multivariate[i]))
                )
        # Arms that are separated stay so in the complete rows, whose own intervals may hide it.
        why = SEPARATION if crude == SEPARATION else panel.obstacle
        return cls(
            unless(panel.obstacle, crude),
            unless(why, fit.treatment),
            unless(why, compared.groups[group].weighted_ratios[outcome]),
            crude if p is None and isinstance(crude, Absent) else panel.obstacle or p or 0.0,
            panel,
            tuple(covariates),
        )

    @property
    def ratios(self) -> dict[str, Estimate | Absent]:
        return {
            "hazard_ratio": self.crude,
            "adjusted_hazard_ratio": self.adjusted,
            "weighted_hazard_ratio": self.weighted,
        }


Effects = dict[str, dict[Group, Effect]]
"""By outcome and group."""


def unless(obstacle: Absent | None, found: Estimate | Absent) -> Estimate | Absent:
    """An estimate gives way to the obstacle. One that is already absent keeps its own reason."""
    return obstacle if obstacle and isinstance(found, Estimate) else found


def interaction(high: Estimate | Absent, low: Estimate | Absent) -> float | None:
    """The P value for one effect in both risk groups, whose estimates are independent."""
    if isinstance(high, Absent) or isinstance(low, Absent):
        return None
    return Estimate.tested(
        high.value - low.value, math.hypot(high.error or 0, low.error or 0) ** 2
    ).p


@dataclass(frozen=True)
class Proportions:
    """An outcome that is compared without its time. The reference comes first."""

    events: list[Count]
    patients: list[Count]
    difference: Estimate | None
    """With Newcombe's interval."""
    p: Measure | None

    @classmethod
    def of(
        cls, census: Census, allowed: Disclosure, outcome: str, group: Group
    ) -> "Proportions | None":
        layout = allowed.by_arm if group == "all" else allowed.by_group
        if not layout or not layout[outcome].informative:
            return None
        labels = allowed.as_shown(census).of["eligible"][outcome][:2, RISKS[group]].sum(axis=1)
        events = labels[:, 2]
        sizes = labels[:, 1 if layout[outcome].missing_apart else 0 :].sum(axis=1)
        (first, second), difference = map(proportion, events, sizes - events), None
        if first and first.interval and second and second.interval:
            gap = second.value - first.value
            low = np.hypot(second.value - second.interval[0], first.interval[1] - first.value)
            high = np.hypot(second.interval[1] - second.value, first.value - first.interval[0])
            difference = Estimate(gap, (gap - low, gap + high))
        p = contrasts.of_counts(np.array([sizes - events, events])).p
        return cls(list(events), list(sizes), difference, p)
