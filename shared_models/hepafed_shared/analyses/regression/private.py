"""A regression under differential privacy, by a few noised steps of Newton's method.

One patient's effect is bounded without biasing the slopes. A patient with extreme covariates gets a
weight that depends on those alone. A linear residual is Huber's. In Cox regression the baseline
hazard is the whole sample's times a few steps, and a patient is followed until their predicted
cumulative hazard reaches a limit. The variance is the sandwich's, with the noise in its middle.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from hepafed_shared.analyses.regression.coefficients import Fitted, Solved, pooled
from hepafed_shared.analyses.regression.design import Covariate, Design, Factor, Numeric
from hepafed_shared.analyses.regression.rows import Problem
from hepafed_shared.analyses.regression.sample import Sample, family_of, variables_of
from hepafed_shared.analyses.regression.sizing import declared
from hepafed_shared.arrays import Array, Floats
from hepafed_shared.disclosure.sizing import symmetric
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats import glm
from hepafed_shared.stats.estimate import Absent
from hepafed_shared.stats.newton import Fit
from hepafed_shared.stats.quantiles import Histogram, between, first_noised_cuts
from hepafed_shared.study.columns import Category, Number
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.regressions import Regression
from hepafed_shared.study.schema import Study

TOO_NOISY = Absent.because("too few patients or events for the privacy noise")
_PASSES, _WARM_UP, _AVERAGED = 3, 3, 4
_LIMIT = 2.0
"""Of a linear residual, in the outcome's deviations, and of a cumulative hazard."""
_REASON = 2.0
_BOUNDS = {"logistic": (1.0, 0.25), "linear": (_LIMIT, 1.0), "cox": (math.hypot(1, _LIMIT), _LIMIT)}
"""Of a patient's residuals and of their variances."""
_WEIGHTS = 0.75, 0.6, 0.25
"""Of the gradient, the information and the dispersion in a step's sensitivity."""
_STEP_ENDS = np.array([0.22, 0.46, 0.71, 0.97])
"""The shares of the events that have come by the end of each step of the baseline hazard."""
_CLOCK = np.r_[0, 0.01, 0.02, np.arange(1, 20) / 20, 0.97, 0.99]
_LEAVING = "\N{NULL}time"


class SampleCounts(Statistic):
    """The sample in each variable's bins or levels. An outcome's name stands for the times of its
    events, and `_LEAVING` for everyone's."""

    sample: Sample
    cuts: dict[str, Array]
    """A category's lie between its levels."""

    def size(self, study: Study) -> int:
        self.sample.check(study)
        if self.cuts.keys() - {_LEAVING, self.sample.response, *self.sample.complete} or any(
            own.ndim != 1 or len(own) > 100 for own in self.cuts.values()
        ):
            raise ValueError("the cut points do not fit the regression")
        return 1 + sum(len(own) + 1 for own in self.cuts.values())

    def sensitivity(self, study: Study) -> float:
        return math.sqrt(1 + len(self.cuts))

    def tally(self, rows: Rows) -> Floats:
        own, parts = self.sample.of(rows), []
        columns = {
            self.sample.response: own.time[own.response == 1],
            _LEAVING: own.time,
            **own.values,
        }
        for name, cuts in self.cuts.items():
            values = columns[name]
            parts.append(
                np.bincount(np.searchsorted(np.sort(cuts), values), minlength=len(cuts) + 1)
            )
        return np.concatenate([[len(own.response)], *parts], dtype=float)


class BoundedStep(Statistic):
    """The gradient, the information's upper triangle and the gradients' squared lengths, each over
    its own bound. `point` has an intercept, or one for each of `ends`, and then the design's."""

    problem: Problem
    ends: Array
    """Of the baseline's steps, on the clock."""
    clock: Array
    """Some times, and the whole sample's cumulative hazard by each. It takes the place of time."""
    whitening: Array
    """Turns 1 and the design's columns into uncorrelated ones, in which the sums are taken."""
    point: Array

    def size(self, study: Study) -> int:
        self.problem.check(study)
        size = len(self.ends) + len(self.problem.design.owners)
        if self.point.shape != (size,) or self.ends.shape not in ((1,), _STEP_ENDS.shape):
            raise ValueError("the coefficients do not fit the regression")
        # With a NaN in the clock, one patient's place on it would depend on the one before.
        if self.clock.shape != (2, len(_CLOCK)) or not np.isfinite(self.clock).all():
            raise ValueError("the clock is malformed")
        if self.whitening.shape != (1 + size - len(self.ends), size - len(self.ends)):
            raise ValueError("the whitening does not fit the regression")
        if (family_of(study, self.problem.sample.response) == "cox") != (len(self.ends) > 1):
            raise ValueError("only Cox regression has a baseline hazard")
        return size + math.comb(size + 1, 2) + 1

    def sensitivity(self, study: Study) -> float:
        return math.hypot(*_WEIGHTS)

    @property
    def radius(self) -> float:
        """A patient whose whitened row is longer has a weight under 1."""
        return math.sqrt(len(self.ends) + 1.25 * self.whitening.shape[1])

    def units(self, study: Study) -> Floats:
        """What turns the words back into sums."""
        residual, variance = _BOUNDS[family_of(study, self.problem.sample.response)]
        bounds = residual * self.radius, variance * self.radius**2, (residual * self.radius) ** 2
        size = len(self.point)
        return np.repeat(np.divide(bounds, _WEIGHTS), [size, math.comb(size + 1, 2), 1])

    @np.errstate(all="ignore")
    def tally(self, rows: Rows) -> Floats:
        problem, count = self.problem, len(self.ends)
        own, family = problem.sample.of(rows), family_of(rows.study, problem.sample.response)
        x, y = problem.design.columns(own.values), (own.response - problem.centre) / problem.scale
        predictor = (x * self.point[count:]).sum(axis=1, keepdims=True) + self.point[:count]
        if family == "cox":
            ends = np.sort(np.abs(self.ends))
            time = np.interp(own.time, *np.sort(np.abs(self.clock)))
            spent = np.diff(np.minimum(time[:, None], ends), prepend=0)
            expected = (spent * np.exp(predictor)).cumsum(axis=1)
            events = np.searchsorted(ends, time)[:, None] == np.arange(count)
            variances = np.diff(np.minimum(expected, _LIMIT), prepend=0)
            residuals = events * (own.response * (expected[:, -1] <= _LIMIT))[:, None] - variances
        else:
            residuals = glm.terms(
                family, predictor[:, 0], y if family == "linear" else own.response
            )[1][:, None]
            variances = glm.terms(family, predictor[:, 0], y)[2][:, None] * (
                abs(residuals) < _LIMIT
            )
            residuals = residuals.clip(-_LIMIT, _LIMIT)
        x = np.einsum("ij,jk->ik", x, self.whitening[1:]) + self.whitening[0]
        weights = np.minimum(1, self.radius**2 / (count + (x**2).sum(axis=1, keepdims=True)))
        finite = np.isfinite(np.hstack([x**2, predictor, residuals, variances])).all(axis=1)
        x, residuals, variances = (
            x[finite],
            (weights * residuals)[finite],
            (weights * variances)[finite],
        )
        # Each of several intercepts rests on a part of the events, so its column is made longer.
        scores = np.hstack([count**0.5 * residuals, residuals.sum(axis=1, keepdims=True) * x])
        cross, square = count**0.5 * variances.T @ x, (x.T * variances.sum(axis=1)) @ x
        information = np.block([[np.diag(count * variances.sum(axis=0)), cross], [cross.T, square]])
        upper = information[np.triu_indices(len(information))]
        words = np.concatenate([scores.sum(axis=0), upper, [(scores**2).sum()]])
        return np.asarray(words / self.units(rows.study))


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    count, everyone = len(study.regressions), (roles.everyone,)
    purpose = "a histogram of each variable of a regression"
    yield Release(
        "regression scales", purpose, SampleCounts, everyone, _PASSES * count, share=8 * count
    )
    purpose = "a regression's gradient and curvature"
    first = f"{purpose}, in its first rough steps"
    yield Release(
        "regression warm-up", first, BoundedStep, everyone, _WARM_UP * count, share=10 * count
    )
    yield Release(
        "regression fits", purpose, BoundedStep, everyone, _AVERAGED * count, share=44 * count
    )


@dataclass(frozen=True)
class Noised:
    fitted: Fitted
    patients: float
    events: float
    numbers: Mapping[str, Histogram]


def fit(plan: Plan, sample: Sample, model: Regression) -> Program[Noised | Absent]:
    study, family = plan.study, family_of(plan.study, sample.response)
    patients, counts, numbers, noise = yield from _summaries(plan, sample, model)
    events = float(counts[sample.response].sum()) if family != "linear" else patients / 2
    if min(events, patients - events * (family != "cox")) < max(
        8 * noise, 2 * study.privacy.min_cell
    ):
        return TOO_NOISY
    trimmed = {name: _trimmed(own) for name, own in numbers.items()}
    covariates = [
        _usual_first(declared(study, model, name, trimmed), counts[name])
        for name in model.covariates
    ]
    design = Design(covariates=tuple(covariates), interactions=model.interactions)
    problem, ends, start = Problem(sample=sample, design=design), np.ones(1), np.zeros(1)
    clock = np.zeros((2, len(_CLOCK)))
    if family == "linear":
        response = Numeric.of(sample.response, trimmed[sample.response])
        problem = Problem(
            sample=sample, design=design, centre=response.centre, scale=response.scale
        )
    elif family == "logistic":
        start += logit(events / patients)
    else:
        clock[0] = numbers[sample.response].quantiles(_CLOCK)
        stay = (numbers[_LEAVING].points >= between(clock[0])[:, None]).mean(axis=1)
        at_risk = np.maximum(patients * stay, events * (1 - between(_CLOCK)))
        clock[1, 1:] = (events * np.diff(_CLOCK) / at_risk).cumsum()
        ends, start = np.interp(_STEP_ENDS, _CLOCK, clock[1]), np.zeros(len(_STEP_ENDS))
    query = BoundedStep(
        problem=problem,
        ends=ends,
        clock=clock,
        whitening=np.eye(1 + len(design.owners))[:, 1:],
        point=np.r_[start, np.zeros(len(design.owners))],
    )
    solved = Solved((yield from _steps(plan, query)), len(ends), None, math.inf)
    return Noised(pooled(study, problem, None, design, [solved]), patients, events, numbers)


def _summaries(
    plan: Plan, sample: Sample, model: Regression
) -> Program[tuple[float, dict[str, Floats], dict[str, Histogram], float]]:
    """The patients, each variable's counts, each number's distribution, and the counts' noise."""
    study, response = plan.study, sample.response
    variables = {name: variables_of(study).get(name) for name in (*model.covariates, response)}
    ranges = {name: own.range for name, own in variables.items() if isinstance(own, Number)}
    if family_of(study, response) == "cox":
        end = sample.until or 16 * (study.outcomes[response].horizon or 1000)
        ranges |= dict.fromkeys((response, _LEAVING), (0, end))
    levels = {
        name: len(own.levels) if isinstance(own, Category) else 1 for name, own in variables.items()
    }
    cuts = {name: between(np.arange(float(count))) for name, count in levels.items()}
    cuts |= {name: first_noised_cuts(*ends) for name, ends in ranges.items()}
    passes: dict[str, list[tuple[Floats, Floats]]] = {name: [] for name in ranges}
    sizes = []
    for _ in range(_PASSES):
        total = yield from plan.ask("regression scales", SampleCounts(sample=sample, cuts=cuts))
        ends = np.cumsum([1, *(len(own) + 1 for own in cuts.values())])
        size, *parts = np.split(total.values, ends[:-1])
        counts = dict(zip(cuts, parts, strict=True))
        sizes.append(size[0])
        passes = {name: [*own, (cuts[name], counts[name])] for name, own in passes.items()}
        numbers = {
            name: Histogram.from_noised(*ranges[name], own, total.noise)
            for name, own in passes.items()
        }
        cuts = cuts | {name: own.noised_cuts() for name, own in numbers.items()}
    return float(np.mean(sizes)), counts, numbers, total.noise


def _trimmed(histogram: Histogram) -> Histogram:
    """Noise puts a few patients anywhere in the declared range, which would set the scale."""
    low, high = histogram.quantiles(np.array([0.05, 0.95]))
    points = histogram.points.clip(low, high) if low < high else histogram.points
    points, counts = np.unique(points, return_counts=True)
    return Histogram(points, counts.astype(float))


def _usual_first(covariate: Covariate, counts: Floats) -> Covariate:
    if isinstance(covariate, Numeric):
        return covariate
    leads = tuple(np.argsort(-counts).tolist())
    codes = tuple(map(leads.index, covariate.codes))
    return Factor(
        variable=covariate.variable, codes=codes, leads=leads, reference=codes[covariate.reference]
    )


def _steps(plan: Plan, query: BoundedStep) -> Program[Fit]:
    """Each step of the warm-up improves the whitening. After it the sums are averaged, so that
    their noise falls."""
    size, count, units = len(query.point), len(query.ends), query.units(plan.study)
    points, sums = list[Floats](), list[Floats]()
    for step in range(_WARM_UP + _AVERAGED):
        total = yield from plan.ask(
            "regression warm-up" if step < _WARM_UP else "regression fits", query
        )
        kept = slice(None) if step > _WARM_UP else slice(0)
        points, sums = [*points[kept], query.point], [*sums[kept], total.values * units]
        gradient, upper, squares = np.split(np.mean(sums, axis=0), [size, -1])
        of_gradient, of_information = total.noise * units[[0, size]] / math.sqrt(len(sums))
        curvature, axes = np.linalg.eigh(symmetric(upper))
        edge = 2 * of_information * math.sqrt(size)  # Noise alone gives eigenvalues up to this.
        move = axes / np.maximum(curvature, edge) @ axes.T @ gradient
        move /= max(1, np.abs(move).max() / 1.5)
        back, whitening = count**0.5 * np.eye(size), query.whitening
        back[:count, count:], back[count:, count:] = whitening[0], whitening[1:]
        if step < _WARM_UP:
            whitening = _whitened(whitening, symmetric(upper), edge)
        query = query.model_copy(
            update={"point": np.mean(points, axis=0) + back @ move, "whitening": whitening}
        )
    # No weight exceeds 1, so the sandwich's middle is at most the information, times the variance
    # of a linear residual.
    dispersion = 1.0
    if family_of(plan.study, query.problem.sample.response) == "linear":
        dispersion = (
            max(squares[0], total.noise * units[-1] / 2) / np.maximum(curvature, edge).sum()
        )
    noise = of_gradient**2 + of_information**2 * (move @ move)
    sure, weak = np.maximum(curvature, edge / 10), curvature < edge
    variances = (dispersion * sure + noise) / sure**2
    # Where the sums say nothing, a coefficient on a column of unit scale is still within reason.
    reason = _REASON**2 * (np.linalg.solve(back.T, axes)) ** 2
    variances[weak] = np.minimum(variances, reason.sum(axis=0))[weak]
    axes = back @ axes
    doubtful = axes**2 @ (variances * weak) > 0.5 * (axes**2 @ variances)
    faults = dict.fromkeys(np.flatnonzero(doubtful).tolist(), TOO_NOISY)
    return Fit(query.point, axes * variances @ axes.T, faults)


def _whitened(whitening: Floats, information: Floats, edge: float) -> Floats:
    """Centres and scales further, by as much as the noise lets the information be known."""
    count = len(information) - whitening.shape[1]
    total = max(np.diag(information)[:count].mean(), 2 * edge)
    mean = information[:count, count:].sum(axis=0) / count**0.5 / total
    variances, axes = np.linalg.eigh(information[count:, count:] / total - np.outer(mean, mean))
    variances = (np.maximum(variances, 0) + edge / total) / (1 + edge / total)
    shifted = whitening - np.eye(len(whitening))[:, :1] * mean
    return np.asarray(shifted @ axes / np.sqrt(np.maximum(variances, 0.01)))
