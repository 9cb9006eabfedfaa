"""The treatment's effect on one outcome in one group, as it is published."""

import math
from dataclasses import dataclass
from typing import Any

from hepafed_shared.analyses.patients.strata import Group
from hepafed_shared.analyses.treatment import ratios
from hepafed_shared.analyses.treatment.curves import Panel
from hepafed_shared.analyses.treatment.program import Compared
from hepafed_shared.analyses.treatment.ratios import LogRatio, Result
from hepafed_shared.disclosure import cells

UNTIMED = "not estimable: the outcome has no follow-up time"


@dataclass(frozen=True)
class Effect:
    crude: Result
    adjusted: Result
    weighted: Result
    log_rank: float | str
    panel: Panel

    @classmethod
    def absent(cls, reason: str) -> "Effect":
        return cls(reason, reason, reason, reason, Panel())

    @classmethod
    def of(
        cls, compared: Compared, outcome: str, group: Group, panel: Panel, min_cell: int
    ) -> "Effect":
        table, adjusted = compared.tables[outcome], compared.groups[group]
        arms, fault = table.arms(group), ratios.obstacle(min_cell, *table.totals(group))
        crude = fault or arms.hazard_ratio()
        if crude == ratios.CONSTANT:
            crude = "not estimable: no event had both arms at risk"
        p = None if fault == cells.reason(min_cell) else arms.log_rank()
        # Arms that are separated stay so in the complete rows, whose own intervals may hide it.
        why = ratios.SEPARATION if crude == ratios.SEPARATION else panel.obstacle
        return cls(
            unless(panel.obstacle, crude),
            unless(why, adjusted.regressions[outcome].treatment),
            unless(why, adjusted.weighted_ratios[outcome]),
            str(crude) if p is None else panel.obstacle or p,
            panel,
        )

    @property
    def ratios(self) -> dict[str, Result]:
        return {
            "hazard_ratio": self.crude,
            "adjusted_hazard_ratio": self.adjusted,
            "weighted_hazard_ratio": self.weighted,
        }

    def results(self) -> dict[str, Any]:
        results: dict[str, Any] = {}
        reasons: dict[str, str] = {}
        for key, found in self.ratios.items():
            if isinstance(found, LogRatio):
                results[key] = _rounded(found.ratio)
                results[f"{key}_ci"] = [_rounded(end) for end in found.interval]
            else:
                results[key], results[f"{key}_ci"], reasons[key] = None, None, found
        if isinstance(self.log_rank, str):
            results["log_rank_p"], reasons["log_rank_p"] = None, self.log_rank
        else:
            results["log_rank_p"] = _rounded(self.log_rank)
        if reasons:
            results |= {"reason": next(iter(reasons.values())), "reasons": reasons}
        return results


Effects = dict[str, dict[Group, Effect]]
"""By outcome and group."""


def unless(obstacle: str | None, found: Result) -> Result:
    """An estimate gives way to the obstacle. One that is already absent keeps its own reason."""
    return obstacle if obstacle and isinstance(found, LogRatio) else found


def interaction(high: Result, low: Result) -> float | None:
    """The P value for one effect in both risk groups, whose estimates are independent."""
    if isinstance(high, str) or isinstance(low, str):
        return None
    return LogRatio(high.log_ratio - low.log_ratio, math.hypot(high.error, low.error)).p


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
