"""A regression without differential privacy, by Newton's method on the pooled likelihood."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hepafed_shared.arrays import Bools, Floats, Ints
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.disclosure.sizing import Overlaps, symmetric
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.regression import uncounted
from hepafed_shared.models.regression.borrowing import Posterior
from hepafed_shared.models.regression.design import Design
from hepafed_shared.models.regression.prior import Prior
from hepafed_shared.models.regression.sums import TargetRegression, Wanted
from hepafed_shared.models.regression.table import Target
from hepafed_shared.models.regression.uncounted import UncountedRegression
from hepafed_shared.protocol.held_out import uncounted_share
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both
from hepafed_shared.stats.newton import Fit, Likelihood, Newton, secant
from hepafed_shared.study.proposal import Sites

RELEASE = "regression"
MOST_STEPS = 25
MOST_QUERIES = MOST_STEPS + 3
MOST_UNCOUNTED_QUERIES = MOST_STEPS + 2
_DAMPING = 4.0
"""A ridge on the first step alone, so that its noise cannot throw a rare column far."""
_MOVED = 0.1
"""The information is asked again once patients' predictors have moved by about this much."""
_STRIDE = 1.0
_WITH_INFORMATION = 5
"""It is asked at no more points than this, but for those that a step is taken back from."""
_FIRST_SLACK = 10.0
"""Five times the blur in the first log likelihood."""
_NEAR_ENOUGH = 0.1
"""In standard errors. A fit that is further from its peak when its steps run out is an error."""
_SMALL_FIT = 30
"""In smallest cells. With fewer patients, many cells of three columns are empty, and a few exact
cross products together could leave one of the others."""
_CHOICES = 3
"""A prior that the data choose is chosen anew in these first steps."""


def solve(
    plan: Plan, sites: Sites, target: Target, intercepts: Floats, errors: float, covariance: bool
) -> Program[Fit]:
    """From starts for the intercepts, to within so many standard `errors`. The result has the
    intercepts first, and then a coefficient for each of the target's columns. Its covariance is
    only a rough one unless it is asked for."""
    gate, design = Gate.of(plan.study), Design.of(target.encoding.preprocessing, target.form)
    count, asking = len(intercepts), _Asking(plan, sites, target, np.flatnonzero(design.free))
    start = np.r_[intercepts, np.zeros(len(asking.columns))]
    sized, found = yield from both(
        plan.ask(RELEASE, asking.query("overlaps", start), sites), asking.likelihood("first", start)
    )
    overlaps, indicators = Overlaps.read(sized.values), design.indicators[asking.columns]
    usable = overlaps.usable(gate, indicators)
    kept = np.r_[np.ones(count, bool), usable]
    lone = _lone(gate, overlaps, indicators, target)[np.ix_(kept, kept)]
    asking = replace(asking, columns=asking.columns[usable], lone=_places(lone))

    smooth, ridge = target.form == "knots", plan.study.training.ridge
    prior = Prior.smooth(design) if smooth else Prior.ridge(design.effects, ridge)
    prior = prior.on(count, asking.columns)
    damping = np.diag(_DAMPING * (np.arange(kept.sum()) >= count))
    first = Newton(start[kept], prior.penalty + damping)
    first.update(Likelihood(found.value, found.gradient[kept], found.information[kept][:, kept]))
    point = _held_back(start[kept], first.point, found.information[kept][:, kept], count)
    least = found.value - _FIRST_SLACK
    fit, point, found, prior = yield from _converge(
        asking, start[kept], least, point, prior, errors
    )
    if covariance:
        if target.cause and uncounted_share(plan.study):
            fit = yield from _with_uncounted(asking, fit, prior, indicators[usable])
        else:
            observed = yield from asking.observed(fit.coefficients, prior)
            fit = _with_covariance(fit, observed, prior)

    own = np.r_[np.arange(count), count + asking.columns]
    spread = np.eye(count + len(design.free))[:, own]
    faults = {int(own[column]): why for column, why in fit.faults.items()}
    covariances = spread @ fit.covariance @ spread.T
    return Posterior(spread @ fit.coefficients, covariances, faults, own, point, found, prior)


def _lone(gate: Gate, overlaps: Overlaps, indicators: Bools, target: Target) -> Bools:
    """The cross products of the intercepts and the columns that may rest on a few patients."""
    count = target.intercepts
    sparse = np.pad(overlaps.sparse(indicators), (count, 0))
    lone = np.pad(overlaps.lone(gate), (count, 0)) | sparse | sparse[:, None]
    if overlaps.patients < _SMALL_FIT * gate.min_cell:
        lone[count:, count:] |= np.triu(overlaps.both > 0, 1)
    # Few patients of a level may be at risk in an interval.
    lone[:count, count:] |= indicators & (target.cause is not None)
    return np.asarray(lone & (gate.min_cell > 1))


def _places(lone: Bools) -> tuple[int, ...]:
    """In the upper triangle."""
    return tuple(np.flatnonzero(lone[np.triu_indices(len(lone))]).tolist())


@dataclass(frozen=True)
class _Asking:
    plan: Plan
    sites: Sites
    target: Target
    columns: Ints
    lone: tuple[int, ...] = ()

    def query(self, wanted: Wanted, point: Floats) -> TargetRegression:
        columns, lone = tuple(self.columns.tolist()), self.lone * (wanted != "gradient")
        return TargetRegression(
            target=self.target, wanted=wanted, columns=columns, point=point, lone=lone
        )

    def likelihood(self, wanted: Wanted, point: Floats) -> Program[Likelihood]:
        """An information that steers has no eigenvalue that its noise could have made small."""
        query = self.query(wanted, point)
        found = query.read((yield from self.plan.ask(RELEASE, query, self.sites)).values)
        if wanted in ("gradient", "observed"):
            return found
        least = _least_eigenvalue(query.noise(), len(point))
        return found._replace(information=_positive(found.information, least))

    def observed(self, point: Floats, prior: Prior) -> Program[Likelihood]:
        """With what noise in a column's products would take from its own information."""
        found = yield from self.likelihood("observed", point)
        noises = np.triu(symmetric(self.query("observed", point).noise()), 1) ** 2
        taken = 1 / np.diag(found.information + prior.penalty).clip(1) @ noises
        return found._replace(information=found.information + np.diag(taken))


def _converge(
    asking: _Asking, before: Floats, least: float, point: Floats, prior: Prior, errors: float
) -> Program[tuple[Fit, Floats, Likelihood, Prior]]:
    """From a first step, from `before` to `point`, which should reach a likelihood of `least`.

    Near the peak only gradients are asked, and they mend the information by BFGS. That is quicker,
    and a blurred word that is asked again and again would average out.
    """
    newton, count = Newton(point, prior.penalty, 0, MOST_QUERIES, errors), asking.target.intercepts
    last: Likelihood | None = None
    asked_at, done, informed = point, 0, 0
    for _ in range(MOST_STEPS):
        anew = last is None or (
            informed < _WITH_INFORMATION
            and _moved(point - asked_at, last.information, count) > _MOVED
        )
        found = yield from asking.likelihood("information" if anew else "gradient", point)
        if prior.penalized(found.value, point) < least:
            # One outlier's hazard can swamp the sums here, so nothing is learnt from them.
            point = newton.point = (before + point) / 2
            continue
        if last and not anew:
            mended = secant(last.information, point - before, last.gradient - found.gradient)
            found = found._replace(information=mended)
        else:
            asked_at, informed = point, informed + 1
        if (done := done + 1) <= _CHOICES and prior.groups is not None:
            prior = prior.chosen(point, found)
            newton = Newton(point, prior.penalty, 0, MOST_QUERIES, errors * (done == _CHOICES))
        newton.update(found)
        if newton.fit:
            return newton.fit, point, found, prior
        last, before, least = found, point, prior.penalized(found.value, point) - 1e-3
        point = newton.point = _held_back(before, newton.point, last.information, count)
    newton = Newton(before, prior.penalty, 0, MOST_QUERIES, _NEAR_ENOUGH)
    newton.update(last)
    if not (newton.fit and last):
        raise _unsettled(asking.target)
    return newton.fit, before, last, prior


def _unsettled(target: Target) -> HepafedError:
    return HepafedError(
        f"The regression for the outcome {target.outcome} did not converge in the steps that the "
        "sites approved, so there is no model. Usually an input has extreme values, or nearly "
        "decides the outcome. Set log = true on a skewed number, or raise training.ridge."
    )


def _moved(step: Floats, information: Floats, intercepts: int) -> float:
    """How far a step moves a typical patient's predictor."""
    return math.sqrt(step @ information @ step / max(np.diag(information)[:intercepts].sum(), 1e-9))


def _held_back(point: Floats, aim: Floats, information: Floats, intercepts: int) -> Floats:
    """A hazard grows exponentially, so a full step from afar can overshoot by a long way."""
    return point + (aim - point) / max(1, _moved(aim - point, information, intercepts) / _STRIDE)


def _with_uncounted(asking: _Asking, fit: Fit, prior: Prior, indicators: Bools) -> Program[Fit]:
    """Moves a Cox model of the counted patients to that of the whole training cohort."""
    plan, sites, target = asking.plan, asking.sites, asking.target
    gate, count, point = Gate.of(plan.study), target.intercepts, fit.coefficients
    query = UncountedRegression(target=target, columns=tuple(asking.columns.tolist()), point=point)
    counted, sized = yield from both(
        asking.observed(point, prior), plan.ask(uncounted.RELEASE, query, sites)
    )
    overlaps, share = Overlaps.read(sized.values), uncounted_share(plan.study)
    information, expected = counted.information, np.diag(counted.information)[:count].clip(1e-9)
    events = expected * (share - target.encoding.aside) / (1 - share)
    if min(overlaps.patients, events.sum() / uncounted.FEWEST_EVENTS) < gate.min_cell:
        return _with_covariance(fit, counted, prior)
    described = np.flatnonzero(overlaps.usable(gate, indicators))
    lone = _lone(gate, overlaps, indicators, target)[count:, count:][np.ix_(described, described)]
    centres = information[:count, count:] / expected[:, None]
    query = query.model_copy(
        update={"described": tuple(described.tolist()), "lone": _places(lone), "centres": centres}
    )

    noises = np.r_[asking.query("observed", point).noise(), [uncounted.BLUR] * len(query.lone)]
    least = _least_eigenvalue(noises, len(point))
    typical = _positive(information)  # An uncounted outlier must not hold the steps back.

    def whole(point: Floats, counted: Program[Likelihood], intervals: int) -> Program[Likelihood]:
        own = query.model_copy(update={"point": point, "intervals": intervals})
        found, total = yield from both(counted, plan.ask(uncounted.RELEASE, own, sites))
        added = own.read(total.values, events)
        known = found.information if found.information.size else information
        return Likelihood(0.0, found.gradient + added.gradient, known + added.information)

    def stepped(point: Floats, found: Likelihood) -> tuple[Floats, bool]:
        inverse = _with_covariance(fit, found, prior).covariance
        step = inverse @ (found.gradient - prior.penalty @ point)
        near = (step**2 <= (2 * _NEAR_ENOUGH) ** 2 * np.diag(inverse) + 1e-12).all()
        return _held_back(point, point + step, typical, count), bool(near)

    before, last = point, None
    for _ in range(MOST_STEPS):
        found = yield from whole(point, asking.likelihood("gradient", point), 0)
        if last is None or _moved(point - before, last.information, count) > _STRIDE / 2:
            steering = _positive(found.information, least)
        else:
            steering = secant(last.information, point - before, last.gradient - found.gradient)
        before, last = point, found._replace(information=steering)
        point, near = stepped(point, last)
        if near:
            break
    else:
        raise _unsettled(target)
    # The blur in the level would average out over the folds, so only one fit asks it.
    intervals = _before_the_horizon(plan, target) * (sites == plan.roles.training)
    found = yield from whole(point, asking.observed(point, prior), intervals)
    point, _ = stepped(point, found._replace(information=_positive(found.information, least)))
    return _with_covariance(replace(fit, coefficients=point), found, prior)


def _before_the_horizon(plan: Plan, target: Target) -> int:
    """How many intervals begin before it."""
    horizon = plan.study.outcomes[target.outcome].horizon
    assert target.cause and horizon
    return 1 + int((target.cause.cuts < horizon * (1 - 1e-6)).sum())


def _with_covariance(fit: Fit, observed: Likelihood, prior: Prior) -> Fit:
    information = observed.information + prior.penalty
    free = np.diag(fit.covariance) > 0
    covariance, among = np.zeros_like(fit.covariance), np.ix_(free, free)
    covariance[among] = np.linalg.pinv(_positive(information)[among], hermitian=True)
    return Fit(fit.coefficients, covariance, fit.faults)


def _least_eigenvalue(noises: Floats, size: int) -> float:
    """That an information can be trusted to have, with these noises in its triangle."""
    return math.sqrt(2 * (noises**2).sum() / size)


def _positive(matrix: Floats, least: float = 0.0) -> Floats:
    """With no eigenvalue under `least`, as noise can leave."""
    values, vectors = np.linalg.eigh(matrix)
    return matrix if values[0] >= least else vectors * np.maximum(values, least) @ vectors.T
