"""The comparison without differential privacy: what it releases, and its order of queries."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from hepafed_shared.analyses import timeline
from hepafed_shared.analyses.patients.strata import Group
from hepafed_shared.analyses.regression import distributions, fitting
from hepafed_shared.analyses.regression.coefficients import Fitted
from hepafed_shared.analyses.regression.fitting import NO_EVENTS, Fitter, Prepared
from hepafed_shared.analyses.regression.likelihoods import Weighting
from hepafed_shared.analyses.regression.neighbours import compared_sample
from hepafed_shared.analyses.regression.sample import TREATMENT
from hepafed_shared.analyses.regression.sizing import TOO_FEW
from hepafed_shared.analyses.treatment import balance
from hepafed_shared.analyses.treatment.balance import Difference
from hepafed_shared.analyses.treatment.life_table import Leavers, LifeCounts
from hepafed_shared.analyses.treatment.population import (
    ONE_ARM,
    comparison_of,
    followed_until,
    groups_of,
)
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, known, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.stats.newton import SEPARATION, UNSETTLED
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.regressions import Regression
from hepafed_shared.study.schema import Study

UNADJUSTED = Absent.because("comparison.adjust_for is empty")
NO_OVERLAP = Absent.because("separation, as some values of the covariates occur in one arm only")
_NAME = "comparison's"


@dataclass(frozen=True)
class Regressions:
    """Of one outcome, on one group's complete rows."""

    prepared: Prepared
    multivariate: Fitted
    univariate: list[Fitted]
    weighted: Fitted | Absent


@dataclass(frozen=True)
class Adjusted:
    outcomes: dict[str, Regressions | Absent]
    balance: list[Difference] = field(default_factory=list)
    complete: float | None = None
    """The patients of a known arm who have every covariate."""


@dataclass(frozen=True)
class Compared:
    """Confidential."""

    tables: dict[str, Leavers]
    groups: dict[Group, Adjusted]


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    comparison, everyone, timed = (
        comparison_of(study),
        (roles.everyone,),
        len(followed_until(study)),
    )
    groups, outcomes = len(groups_of(study)) * bool(comparison.adjust_for), len(comparison.outcomes)
    yield from fitting.releases(
        _NAME, roles, groups * (1 + outcomes), groups * (1 + 2 * outcomes), timed
    )
    purpose = "counts of events and censored patients by time, treatment and risk group"
    yield Release("life table", purpose, LifeCounts, everyone, timed)
    purpose = "sums of the covariates and their squares by treatment, also weighted"
    yield Release("balance", purpose, balance.Moments, everyone, groups)


def compare(plan: Plan, model: RiskModel | None) -> Program[Compared]:
    study, ends = plan.study, followed_until(plan.study)
    timelines, numbers = yield from both(
        together(
            {o: timeline.choose(plan, f"{_NAME} event times", o, end) for o, end in ends.items()}
        ),
        distributions.measure(plan, f"{_NAME} scales", comparison_of(study).adjust_for),
    )
    fitter = Fitter(plan, _NAME, numbers, {(o, ends[o]): own.cuts for o, own in timelines.items()})

    def life_table(outcome: str, own: timeline.Timeline) -> Program[Leavers]:
        query = LifeCounts(outcome=outcome, until=ends[outcome], cuts=own.cuts, model=model)
        return Leavers(own, (yield from plan.ask("life table", query)).values.reshape(3, 2, 2, -1))

    tables, prepared = yield from both(
        together({outcome: life_table(outcome, own) for outcome, own in timelines.items()}),
        together({group: _prepare(fitter, model, group) for group in groups_of(study)}),
    )
    for group, own in prepared.items():
        for outcome in own.keys() & tables:
            if isinstance(crude := tables[outcome].hazard_ratio(Gate.of(study), group)[0], Absent):
                own[outcome] = crude if own[outcome] != UNADJUSTED else UNADJUSTED
    groups = yield from together(
        {g: _adjust(fitter, own, _exposed(study, prepared, g)) for g, own in prepared.items()}
    )
    return Compared(tables, groups)


def _exposed(
    study: Study, prepared: dict[Group, dict[str, Prepared | Absent]], group: Group
) -> set[str]:
    """The outcomes whose events are nearly those of another sum. A risk group is also all patients
    less the other one, so it is exposed with either."""
    return {
        outcome
        for each in ([prepared["all"]] if group == "all" else prepared.values())
        for outcome, own in each.items()
        if isinstance(own, Prepared) and Gate.of(study).small(*own.heads.apart)
    }


def _prepare(
    fitter: Fitter, model: RiskModel | None, group: Group
) -> Program[dict[str, Prepared | Absent]]:
    """The regression of the treatment, and that of each outcome."""
    comparison = comparison_of(fitter.plan.study)
    # The treatment comes last, so it is the one given up if the covariates determine it.
    variables, responses = (*comparison.adjust_for, TREATMENT), (TREATMENT, *comparison.outcomes)

    def prepare(response: str) -> Program[Prepared | Absent]:
        if not comparison.adjust_for:
            return known(UNADJUSTED)
        sample = compared_sample(fitter.plan.study, response, group, model)
        covariates = tuple(name for name in variables if name != response)
        return fitter.prepare(sample, Regression(outcome=response, covariates=covariates))

    return together({name: prepare(name) for name in responses})


def _adjust(
    fitter: Fitter, prepared: dict[str, Prepared | Absent], exposed: set[str]
) -> Program[Adjusted]:
    def regress(name: str, own: Prepared) -> Program[list[Fitted]]:
        design, few = own.problem.design, own.sized.few_events
        # Alone in a Cox model, a level's sums would be the times of the few who leave it early.
        names = [n for (n,), cells in few.items() if not (cells and own.problem.risk_sets)]
        designs = [design, *(design.only([n]) for n in names if n != TREATMENT)]
        return fitter.fit(own, designs, exposed=name in exposed)

    if isinstance(propensity := prepared.pop(TREATMENT), Absent):
        return Adjusted(dict.fromkeys(prepared, ONE_ARM if propensity == NO_EVENTS else propensity))
    usable = {name: own for name, own in prepared.items() if isinstance(own, Prepared)}
    fits, (differences, weighted) = yield from both(
        together({name: regress(name, own) for name, own in usable.items()}),
        _weigh(fitter, propensity, usable, exposed),
    )
    outcomes: dict[str, Regressions | Absent] = {
        n: own for n, own in prepared.items() if isinstance(own, Absent)
    }
    for name, (multivariate, *univariate) in fits.items():
        outcomes[name] = Regressions(usable[name], multivariate, univariate, weighted[name])
    return Adjusted(outcomes, differences, propensity.heads.patients)


def _weigh(
    fitter: Fitter, propensity: Prepared, outcomes: dict[str, Prepared], exposed: set[str]
) -> Program[tuple[list[Difference], dict[str, Fitted | Absent]]]:
    design, heads = propensity.problem.design, propensity.heads
    (fit,) = yield from fitter.fit(propensity, [design])
    faults = [own.estimate for own in fit.coefficients]
    weighting: Weighting | Absent = NO_OVERLAP if SEPARATION in faults else UNSETTLED
    if SEPARATION not in faults and UNSETTLED not in faults:
        weighting = Weighting(
            design=design, point=fit.point, treated_share=heads.events / heads.patients
        )

    def weighted(name: str, own: Prepared) -> Program[Fitted | Absent]:
        if isinstance(weighting, Absent):
            return weighting
        if own.sized.few_events.get((TREATMENT,), True):  # The sums would give those few weights.
            return TOO_FEW
        design = own.problem.design.only([TREATMENT])
        return (yield from fitter.fit(own, [design], weighting, name in exposed))[0]

    return (
        yield from both(
            balance.measure(
                fitter.plan, propensity, None if isinstance(weighting, Absent) else weighting
            ),
            together({name: weighted(name, own) for name, own in outcomes.items()}),
        )
    )
