"""The treatment's effect on each outcome in each group, as it is published."""

from dataclasses import dataclass
from typing import Self

from hepafed_shared.analyses.patients.strata import Group
from hepafed_shared.analyses.regression.coefficients import Coefficient, Fitted
from hepafed_shared.analyses.regression.sample import TREATMENT
from hepafed_shared.analyses.regression.sizing import TOO_FEW
from hepafed_shared.analyses.regression.terms import Term
from hepafed_shared.analyses.treatment.curves import Panel
from hepafed_shared.analyses.treatment.program import UNADJUSTED, Compared, Regressions
from hepafed_shared.disclosure.gate import Gate, Measure
from hepafed_shared.stats import survival
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Ratios:
    """Hazard ratios, or odds ratios for an outcome without a time. All are on the log scale."""

    crude: Estimate | Absent
    adjusted: Estimate | Absent
    weighted: Estimate | Absent
    covariates: tuple[tuple[Estimate | Absent, Coefficient], ...] = ()
    """Each term's univariate and multivariate ratio."""

    @classmethod
    def of(
        cls, study: Study, compared: Compared, outcome: str, group: Group, crude: Estimate | Absent
    ) -> Self:
        """Whatever withholds the crude ratio withholds the others. So does separation, which the
        complete rows inherit."""
        own = compared.groups[group].outcomes[outcome]
        if isinstance(crude, Absent) or isinstance(own, Absent):
            why = crude if isinstance(crude, Absent) and own != UNADJUSTED else own
            assert isinstance(why, Absent)
            return cls(crude, why, why)
        # All patients less one risk group are the other, so a level is withheld in both.
        halves = [
            own.outcomes[outcome]
            for name, own in compared.groups.items()
            if "all" not in (name, group)
        ]
        fits = (half.multivariate for half in halves if isinstance(half, Regressions))
        few = {
            each.term.name for fit in fits for each in fit.coefficients if each.estimate == TOO_FEW
        }
        alone = {each.term: each.estimate for fit in own.univariate for each in fit.coefficients}
        covariates = [
            (TOO_FEW, Coefficient(each.term, TOO_FEW))
            if each.term.name in few
            else (alone.get(each.term, TOO_FEW), each)
            for each in own.multivariate.coefficients
            if each.term.variables != (TREATMENT,)
        ]
        left_out = own.prepared.sized.left_out
        covariates += [
            (why, Coefficient(Term.whole(study, *names), why))
            for names, why in left_out.items()
            if names != (TREATMENT,)
        ]
        if lost := left_out.get((TREATMENT,)):
            return cls(crude, lost, lost, tuple(covariates))
        weighted = (
            own.weighted
            if isinstance(own.weighted, Absent)
            else treatment_in(own.weighted).estimate
        )
        return cls(crude, treatment_in(own.multivariate).estimate, weighted, tuple(covariates))

    @property
    def each(self) -> dict[str, Estimate | Absent]:
        return {"crude": self.crude, "adjusted": self.adjusted, "weighted": self.weighted}


def treatment_in(fit: Fitted) -> Coefficient:
    return fit.coefficients[-1]


@dataclass(frozen=True)
class Effect:
    """On an outcome with a time. Where events compete, the hazards are cause-specific."""

    ratios: Ratios
    log_rank: Measure | Absent
    panel: Panel
    proportional: tuple[Measure | None, Measure | None] = (None, None)
    """The P values for a hazard ratio that is the same at all times: crude, then adjusted."""

    @classmethod
    def absent(cls, reason: Absent) -> Self:
        return cls(Ratios(reason, reason, reason), reason, Panel())

    @classmethod
    def of(cls, study: Study, compared: Compared, outcome: str, group: Group, panel: Panel) -> Self:
        gate, table = Gate.of(study), compared.tables[outcome]
        crude, constant = table.hazard_ratio(gate, group)
        p = None if crude == gate.withheld else survival.log_rank(table.arms(group))
        why = crude if isinstance(crude, Absent) else Absent.because("the times do not differ")
        log_rank = why if p is None else panel.obstacle or p
        if panel.obstacle and isinstance(crude, Estimate):
            crude, constant = panel.obstacle, None
        ratios, adjusted = Ratios.of(study, compared, outcome, group, crude), None
        own = compared.groups[group].outcomes[outcome]
        if isinstance(ratios.adjusted, Estimate) and isinstance(own, Regressions):
            adjusted = treatment_in(own.multivariate).proportional
        return cls(ratios, log_rank, panel, (constant, adjusted))


def interaction(high: Estimate | Absent, low: Estimate | Absent) -> float | None:
    """The P value for one effect in both risk groups, whose estimates are independent."""
    if isinstance(high, Absent) or isinstance(low, Absent) or not (high.error and low.error):
        return None
    return Estimate.tested(high.value - low.value, high.error**2 + low.error**2).p
