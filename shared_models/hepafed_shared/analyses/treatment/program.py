"""The comparison without differential privacy: what it releases, and its order of queries."""

from collections.abc import Iterator
from dataclasses import dataclass

from hepafed_shared.analyses.patients.strata import GROUPS, Group
from hepafed_shared.analyses.treatment import balance, cox, intervals, propensity
from hepafed_shared.analyses.treatment.balance import Spread, Weighting
from hepafed_shared.analyses.treatment.cox import Regression
from hepafed_shared.analyses.treatment.intervals import Timeline
from hepafed_shared.analyses.treatment.life_table import LifeCounts, LifeTable
from hepafed_shared.analyses.treatment.population import (
    NO_EVENTS,
    Population,
    comparison_of,
    incomparable,
    terms_of,
)
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.newton import (
    MOST_STEPS,
)
from hepafed_shared.study.columns import ColumnOutcome
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study

UNADJUSTED = Absent.because("comparison.adjust_for is empty")


@dataclass(frozen=True)
class Adjusted:
    """One risk group's complete rows, for the outcomes that have a time."""

    spread: Spread | None
    weighted: Spread | None
    regressions: dict[str, Regression]
    weighted_ratios: dict[str, Estimate | Absent]


@dataclass(frozen=True)
class Compared:
    """The estimates may be published; the counts are confidential."""

    timelines: dict[str, Timeline]
    tables: dict[str, LifeTable]
    groups: dict[Group, Adjusted]


def timed_outcomes(study: Study) -> list[str]:
    outcomes = {name: study.outcomes[name] for name in comparison_of(study).outcomes}
    return [name for name, o in outcomes.items() if not isinstance(o, ColumnOutcome) or o.time]


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    outcomes = len(timed_outcomes(study))
    groups = len(GROUPS) * bool(outcomes and terms_of(study))
    for name, query, times, purpose in (
        (
            "event times",
            intervals.EventTimes,
            2 * outcomes,
            "a histogram of event times by risk group, to choose time intervals by",
        ),
        (
            "life table",
            LifeCounts,
            outcomes,
            "events and censored patients by time interval, treatment and risk group",
        ),
        (
            "risk sets",
            cox.RiskSets,
            outcomes * groups * MOST_STEPS,
            "sums of the covariates and their products by time interval, for Cox regression",
        ),
        (
            "balance",
            balance.Moments,
            2 * groups,
            "sums of the covariates and their squares by treatment, also weighted",
        ),
        (
            "propensity",
            propensity.PropensityStep,
            groups * MOST_STEPS,
            "the gradient and curvature of a logistic regression of the treatment",
        ),
        (
            "weighted life table",
            propensity.WeightedCounts,
            outcomes * groups,
            "sums of propensity weights by time interval and treatment",
        ),
    ):
        yield Release(name, purpose, query, (roles.everyone,), times)


def compare(plan: Plan, model: RiskModel) -> Program[Compared]:
    outcomes = timed_outcomes(plan.study)
    timelines = yield from together({o: intervals.choose(plan, model, o) for o in outcomes})
    tables, groups = yield from both(
        together({o: _life_table(plan, model, o, timelines[o]) for o in outcomes}),
        together({group: _adjust(plan, model, group, timelines) for group in GROUPS}),
    )
    return Compared(timelines, tables, groups)


def _life_table(
    plan: Plan, model: RiskModel, outcome: str, timeline: Timeline
) -> Program[LifeTable]:
    query = LifeCounts(by_arm=True, model=model, outcome=outcome, intervals=timeline.intervals)
    return query.read((yield from plan.ask("life table", query)).values)


def _adjust(
    plan: Plan, model: RiskModel, group: Group, timelines: dict[str, Timeline]
) -> Program[Adjusted]:
    gate, terms = Gate.of(plan.study), len(terms_of(plan.study))
    population = Population(group=group, model=None if group == "all" else model)
    spread = (yield from balance.measure(plan, population)) if terms and timelines else None
    fault = incomparable(gate, spread.patients, spread.patients) if spread else UNADJUSTED
    if spread and not any(spread.patients):
        fault = Absent.because("no such patient has all of the covariates")
    faults = {}
    for outcome, timeline in timelines.items():
        events = timeline.complete_events[group]
        if fault or events < gate.min_cell:
            faults[outcome] = fault or (gate.withheld if events else NO_EVENTS)
    regressions = {o: Regression.absent(why, terms) for o, why in faults.items()}
    if fault or not spread:
        return Adjusted(spread, None, regressions, dict(faults))

    usable = {o: own.of_complete_rows[group] for o, own in timelines.items() if o not in faults}
    fitted, (weighted, found) = yield from both(
        together({o: cox.regress(plan, o, population, own, spread) for o, own in usable.items()}),
        _weigh(plan, population, spread, usable),
    )
    return Adjusted(spread, weighted, regressions | fitted, found | faults)


def _weigh(
    plan: Plan, population: Population, spread: Spread, usable: dict[str, intervals.Intervals]
) -> Program[tuple[Spread | None, dict[str, Estimate | Absent]]]:
    weighting = yield from propensity.fit_weighting(plan, population, spread)
    if not isinstance(weighting, Weighting):
        return None, dict.fromkeys(usable, weighting)
    queries = {
        outcome: propensity.WeightedCounts(
            outcome=outcome, population=population, weighting=weighting, intervals=own
        )
        for outcome, own in usable.items()
    }
    return (
        yield from both(
            balance.measure(plan, population, weighting),
            together({o: propensity.weighted_ratio(plan, q, spread) for o, q in queries.items()}),
        )
    )
