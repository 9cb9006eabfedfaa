"""A regression's order of queries: count, size, impute, and then Newton's method."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from hepafed_shared.analyses import timeline
from hepafed_shared.analyses.regression import distributions, imputation, sizing
from hepafed_shared.analyses.regression.coefficients import Fitted, Solved, pooled
from hepafed_shared.analyses.regression.design import Design, Numeric
from hepafed_shared.analyses.regression.heads import Headcount, Heads, count_heads
from hepafed_shared.analyses.regression.likelihoods import (
    Candidate,
    Likelihoods,
    Sums,
    Weighting,
    leading_terms,
)
from hepafed_shared.analyses.regression.rows import Problem, RiskSets, SampleLifeCounts
from hepafed_shared.analyses.regression.sample import Sample, family_of, hiding
from hepafed_shared.analyses.regression.sizing import Sized
from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, known
from hepafed_shared.protocol.query import Query
from hepafed_shared.protocol.release import Release
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.stats.newton import SEPARATION, Fit, Likelihood, Newton, secant
from hepafed_shared.stats.quantiles import Histogram
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.regressions import Regression

NO_EVENTS = Absent.because("there are no events")
NO_PATIENTS = Absent.because("no such patient has all of the covariates")
_USUAL_STEPS, _MOST_STEPS = 9, 24
_STEEPEST = 4.0
"""A baseline's correction with this slope spans a factor of a million. The covariates then put the
events in order, and Cox's own likelihood has no peak."""


def releases(
    name: str, roles: Roles, samples: int, fits: int, timelines: int, imputed: int = 0
) -> Iterator[Release]:
    """For an analysis with so many of each. Its `name` begins each release's."""

    def release(what: str, query: type[Query], times: int, purpose: str) -> Release:
        return Release(f"{name} {what}", purpose, query, (roles.everyone,), times)

    times = timelines * timeline.QUERIES
    yield release("event times", timeline.EventTimes, times, "a histogram of event times")
    times = bool(samples) * distributions.QUERIES
    yield release("scales", distributions.ValueCounts, times, "a histogram of each covariate")
    purpose = "counts of patients, events and missing values"
    yield release("patients", Headcount, samples, purpose)
    purpose = "counts of events and censored patients by time"
    yield release("risk sets", SampleLifeCounts, samples * bool(timelines), purpose)
    purpose = "counts of each level and pair of levels, to merge rare ones"
    yield release("levels", sizing.CellCounts, samples * sizing.QUERIES, purpose)
    times = imputed * imputation.MOST_STEPS
    purpose = "sums of the products of the covariates and the outcome, to impute from"
    yield release("imputation", imputation.CompletedProducts, times, purpose)
    yield release("fits", Likelihoods, fits * _MOST_STEPS, "a regression's gradient and curvature")


@dataclass(frozen=True)
class Prepared:
    """A regression whose sums may now be asked. The counts are confidential."""

    problem: Problem
    sized: Sized
    heads: Heads


@dataclass(frozen=True)
class Fitter:
    plan: Plan
    name: str
    """As in `releases`."""
    numbers: Mapping[str, Histogram]
    cuts: Mapping[tuple[str, float | None], Floats]
    """The timeline for each outcome and end of follow-up."""

    def prepare(self, sample: Sample, model: Regression) -> Program[Prepared | Absent]:
        plan, gate = self.plan, Gate.of(self.plan.study)
        family = family_of(plan.study, sample.response)
        numeric = (sample.response,) if family == "linear" else ()
        heads, risk_sets = yield from both(
            count_heads(plan, f"{self.name} patients", sample, model.covariates + numeric),
            self._risk_sets(sample) if family == "cox" else known(None),
        )
        if not heads.patients:
            return NO_PATIENTS
        events, others = np.floor([heads.events, heads.patients - heads.events])
        if risk_sets:
            events, others = risk_sets.counts.reshape(2, -1)[0].sum(), heads.patients
        if family != "linear" and not heads.events:
            return NO_EVENTS
        if heads.patients < 2 * gate.min_cell or (
            family != "linear" and min(events, others) < gate.min_cell
        ):
            return sizing.TOO_FEW
        if risk_sets and (first := np.flatnonzero(risk_sets.table.events)[0]):
            sample = sample.model_copy(update={"since": float(risk_sets.cuts[first - 1])})

        early = None
        if risk_sets and not model.adjust_for_site:
            early = float(np.r_[-1, risk_sets.cuts][np.flatnonzero(risk_sets.table.events)[-1]])
        release = f"{self.name} levels"
        sized = yield from sizing.size(plan, release, sample, model, self.numbers, early)
        response = Numeric.of(numeric[0], self.numbers[numeric[0]]) if numeric else None
        lone = sized.lone & (not model.adjust_for_site)  # A site's own means blur its products.
        problem = Problem(
            sample=sample,
            design=sized.design,
            by_site=model.adjust_for_site,
            centre=response.centre if response else 0.0,
            scale=response.scale if response else 1.0,
            risk_sets=risk_sets,
            time_terms=tuple(sized.time_terms.tolist()) if risk_sets else (),
            lone=_pairs(sized.lone),
            blurred=_pairs(sized.blurred),
            blur=hiding(heads.patients),
        )
        unfilled = [own.variable for own in sized.design.covariates if own.fill is None]
        if lacking := {n: heads.lacking[n] / heads.patients for n in unfilled if heads.lacking[n]}:
            release = f"{self.name} imputation"
            problem = yield from imputation.impute(
                plan, release, problem, sized, model.imputations, lacking
            )
        if model.adjust_for_site:
            problem = problem.model_copy(update={"lone": (), "blurred": ()})
        return Prepared(problem, replace(sized, lone=lone), heads)

    def _risk_sets(self, sample: Sample) -> Program[RiskSets | None]:
        query = SampleLifeCounts(sample=sample, cuts=self.cuts[sample.response, sample.until])
        total = yield from self.plan.ask(f"{self.name} risk sets", query)
        return RiskSets(cuts=query.cuts, counts=total.values)

    def fit(
        self,
        prepared: Prepared,
        designs: Sequence[Design],
        weighting: Weighting | None = None,
        exposed: bool = False,
    ) -> Program[list[Fitted]]:
        """Each design is the prepared one, or one of its covariates. They share their exchanges.

        A linear regression gives the exact total of each number over its patients, and a Cox model
        over its events. If another table has that total but for a few patients, the regression is
        `exposed`, and its sums are jittered.
        """
        study, problem = self.plan.study, prepared.problem
        linear = family_of(study, problem.sample.response) == "linear"
        imputations = range(len(problem.imputations.means) if problem.imputations else 1)
        solvers = [_Solver(self.plan, prepared, own, i) for own in designs for i in imputations]
        if linear and not (exposed or problem.imputations):
            # Its products of levels are plain counts, and the rest repeat other tables' sums.
            levels = np.array([problem.design.blocks[b].indicators for b in problem.design.owners])
            lone = prepared.sized.lone & ~np.outer(levels, levels)
            problem = problem.model_copy(update={"lone": tuple(p for p in problem.lone if lone[p])})
            prepared = replace(prepared, sized=replace(prepared.sized, lone=lone))
        jitter = linear and (exposed or problem.imputations)
        if problem.risk_sets and not problem.by_site:
            valued = {own.variables for own in designs[0].blocks if weighting or not own.indicators}
            jitter = exposed or bool(valued & prepared.sized.few_spared)
        while active := [solver for solver in solvers if not solver.newton.fit]:
            query = Likelihoods(
                problem=problem,
                candidates=tuple(solver.candidate for solver in active),
                weighting=weighting,
                spread=problem.hiding(prepared.heads.patients) if jitter else 0,
            )
            total = yield from self.plan.ask(f"{self.name} fits", query)
            for solver, sums in zip(active, query.read(total.values), strict=True):
                solver.update(sums, prepared.sized)
        solved = iter(solver.solved(prepared.heads.patients) for solver in solvers)
        return [
            pooled(study, problem, prepared.sized, own, [next(solved) for _ in imputations])
            for own in designs
        ]


def _pairs(marked: Bools) -> tuple[tuple[int, int], ...]:
    return tuple((row, column) for row, column in np.argwhere(np.triu(marked)).tolist())


class _Solver:
    def __init__(self, plan: Plan, prepared: Prepared, design: Design, imputation: int) -> None:
        problem, study, heads = prepared.problem, plan.study, prepared.heads
        self.imputation, self._steps = imputation, 0
        self.sums: Sums | None = None
        self._last: tuple[Floats, Floats, Floats] | None = None
        self._repair: Floats = np.zeros((1, 1))
        names = [block.variables for block in design.blocks]
        chosen = [problem.design.blocks[at].variables in names for at in problem.design.owners]
        self.columns = tuple(np.flatnonzero(chosen).tolist())
        self.family = family = family_of(study, problem.sample.response)
        self.leading = leading_terms(study, problem)
        # At zero all patients would weigh alike, and the sums could be subtracted from others.
        label = repr([problem.sample.response, problem.sample.group, names, imputation])
        signs = np.random.default_rng(zlib.crc32(label.encode())).normal(size=len(self.columns))
        reach = {"logistic": 0.5, "cox": 0.2, "linear": 0.0}[family]
        start = np.r_[np.zeros(self.leading), reach * signs / (np.linalg.norm(signs) or 1)]
        if family == "logistic" and self.leading:
            start[0] = logit(heads.events / heads.patients)
        self.newton = Newton(start, tolerance=1e-5, most_steps=_MOST_STEPS)

    @property
    def candidate(self) -> Candidate:
        return Candidate(columns=self.columns, point=self.newton.point, imputation=self.imputation)

    def update(self, sums: Sums | None, sized: Sized) -> None:
        if sums is None:
            self.newton.update(None)
            return
        value, gradient, information = sums.likelihood
        point, rose = self.newton.point, self.sums and value > self.sums.likelihood.value
        if self.leading > 1 and self._steps > 3 and rose and abs(point[1]) > _STEEPEST:
            faults = dict.fromkeys(range(len(point)), SEPARATION)
            self.newton.fit = Fit(point, np.zeros_like(information), faults)
            return
        if len(self.columns) == len(sized.lone) and sized.lone.any():
            information = sized.restored(information)
        if len(self.columns) == len(sized.lone) and self.leading and sized.blurred.any():
            information = sized.steadied(information)

        def quadratic(point: Floats) -> Likelihood:
            pull = information @ point
            return Likelihood(
                value + float((gradient - pull / 2) @ point), gradient - pull, information
            )

        if self.family == "linear":  # The sums at zero give the likelihood everywhere.
            found = quadratic(self.newton.run(quadratic).coefficients)
        else:
            self.newton.update(
                found := Likelihood(value, gradient, self._mended(gradient, information))
            )
        self.sums = replace(sums, likelihood=found)

    def _mended(self, gradient: Floats, information: Floats) -> Floats:
        """Products that were not sent can leave the information well off in a small sample, and
        the fit slow. The gradient is exact, so its fall over a short step shows by how much."""
        self._steps += 1
        if self._last and self._steps > _USUAL_STEPS:
            point, before, earlier = self._last
            step, fall = self.newton.point - point, before - gradient
            between = (information + earlier) / 2 + self._repair
            if 1e-4 < np.abs(step).max() < 0.7 and abs(step @ (fall - between @ step)) > 0.1 * (
                step @ fall
            ):
                self._repair = self._repair + secant(between, step, fall) - between
        self._last = self.newton.point, gradient, information
        return information + self._repair

    def solved(self, patients: float) -> Solved:
        fit, sums, degrees = self.newton.fit, self.sums, np.inf
        assert fit
        covariance = fit.covariance
        if sums and sums.spread.size:
            covariance = covariance @ sums.spread @ covariance
        if sums and self.family == "linear":
            degrees = (
                patients - np.count_nonzero(np.diag(covariance)) - sums.sites * (not self.leading)
            )
            covariance = covariance * max(-2 * sums.likelihood.value, 0) / max(degrees, 1)
        trend = sums.trend if sums and self.family == "cox" else None
        return Solved(replace(fit, covariance=covariance), self.leading, trend, degrees)
