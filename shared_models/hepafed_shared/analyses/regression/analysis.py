"""The study's [regressions]: their results, and what of the fits may enter them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from hepafed_shared.analyses import timeline
from hepafed_shared.analyses.analysis import Analysis, Context
from hepafed_shared.analyses.regression import distributions, fitting, private
from hepafed_shared.analyses.regression.coefficients import Coefficient, Fitted
from hepafed_shared.analyses.regression.design import Factor, Numeric, cubic_spline
from hepafed_shared.analyses.regression.fitting import Fitter, Prepared
from hepafed_shared.analyses.regression.heads import Heads
from hepafed_shared.analyses.regression.neighbours import imputes, sample_of
from hepafed_shared.analyses.regression.sample import family_of
from hepafed_shared.analyses.regression.terms import Term, level_term
from hepafed_shared.disclosure.gate import Count, Gate, Label, Measure, Measures
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, both, together
from hepafed_shared.protocol.release import Release
from hepafed_shared.stats.estimate import Z95, Absent, Estimate
from hepafed_shared.stats.quantiles import Histogram
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.regressions import Regression
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

_NAME = "regression"


@dataclass(frozen=True)
class Spline:
    """A curve's effect against its value at `reference`, between the outer knots."""

    reference: Measure
    values: Measures
    effects: Measures
    """The estimate, and then the ends of its 95% interval."""


@dataclass(frozen=True)
class Patients:
    """A number that could be subtracted from another table's is given only roughly."""

    analysed: Count | Absent
    about: Measure
    events_about: Measure | None
    left_out_under: Measure | None = None
    """A bound on the eligible patients who lack the outcome, or with complete rows a covariate."""
    imputed_under: Measure | None = None
    imputed: list[Label] = field(default_factory=list)
    filled: list[Label] = field(default_factory=list)
    """Covariates that too few patients lack to be modelled. They get the usual value."""


@dataclass(frozen=True)
class RegressionResult:
    patients: Patients
    intercept: Estimate | Absent | None
    coefficients: list[Coefficient]
    merged: dict[str, Label]
    """For a level's term that is not there, the term or the reference that took it in."""
    tests: dict[str, Measure]
    """The P value for each covariate or interaction of several terms."""
    proportional: Measure | None
    splines: dict[str, Spline]
    knots: dict[str, Measures]


Results = dict[str, RegressionResult | Absent]


def _timed(study: Study) -> list[tuple[str, float | None]]:
    own = (m for m in study.regressions.values() if family_of(study, m.outcome) == "cox")
    return list(dict.fromkeys((model.outcome, model.follow_up) for model in own))


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    if study.private:
        return private.releases(study, roles)
    count, imputed = (
        len(study.regressions),
        sum(imputes(study, m) for m in study.regressions.values()),
    )
    return fitting.releases(_NAME, roles, count, count, len(_timed(study)), imputed)


def run(plan: Plan, context: Context) -> Program[Results]:
    study, models = plan.study, plan.study.regressions
    if study.private:
        return (yield from together({name: _private(plan, own) for name, own in models.items()}))
    names = dict.fromkeys(
        name for own in models.values() for name in (*own.covariates, own.outcome)
    )
    timelines, numbers = yield from both(
        together(
            {key: timeline.choose(plan, f"{_NAME} event times", *key) for key in _timed(study)}
        ),
        distributions.measure(plan, f"{_NAME} scales", names),
    )
    fitter = Fitter(plan, _NAME, numbers, {key: own.cuts for key, own in timelines.items()})
    found = yield from together(
        {name: fitter.prepare(sample_of(study, own), own) for name, own in models.items()}
    )
    prepared = {name: own for name, own in found.items() if isinstance(own, Prepared)}

    def regress(name: str, own: Prepared) -> Program[RegressionResult]:
        others = [each.heads for other, each in prepared.items() if other != name]
        close = _close_to_another(Gate.of(study), own.heads, others)
        if family_of(study, models[name].outcome) == "cox":
            exposed = Gate.of(study).small(*own.heads.apart)
        else:
            # Less the training sites' counts, a level's could be one or two held-out sites' own.
            levels = any(isinstance(each, Factor) for each in own.sized.design.covariates)
            exposed = close or (levels and 0 < len(plan.roles.held_out) < FEWEST_SITES)
        (fit,) = yield from fitter.fit(own, [own.problem.design], exposed=exposed)
        result = _result(study, fit, _patients(study, models[name], own, close), numbers)
        lost = [
            Coefficient(Term.whole(study, *key), why) for key, why in own.sized.left_out.items()
        ]
        return replace(result, coefficients=result.coefficients + lost)

    results = yield from together({name: regress(name, own) for name, own in prepared.items()})
    return {name: own if isinstance(own, Absent) else results[name] for name, own in found.items()}


def _close_to_another(gate: Gate, heads: Heads, others: list[Heads]) -> bool:
    """Whether the sample is, but for a few patients, a set that another table sums over."""
    gaps = [heads.eligible - heads.patients, *heads.others, *heads.cohorts]
    gaps += [abs(heads.patients - other.patients) for other in others]
    return gate.small(*np.round(gaps, 1))


def _rounded(study: Study, count: float) -> float:
    grain = 2 * study.privacy.min_cell
    return float(max(1, round(count / grain)) * grain)


def _patients(study: Study, model: Regression, prepared: Prepared, close: bool) -> Patients:
    heads, grain = prepared.heads, 2 * study.privacy.min_cell
    lacking = [own for own in prepared.sized.design.covariates if heads.lacking[own.variable]]

    def bound(count: float) -> float | None:
        return float((count // grain + 1) * grain) if count else None

    return Patients(
        Gate.of(study).withheld if close else round(heads.patients),
        _rounded(study, heads.patients),
        None if family_of(study, model.outcome) == "linear" else _rounded(study, heads.events),
        bound(heads.eligible - heads.patients),
        bound(heads.incomplete),
        [own.variable for own in lacking if own.fill is None],
        [own.variable for own in lacking if own.fill is not None],
    )


def _private(plan: Plan, model: Regression) -> Program[RegressionResult | Absent]:
    study = plan.study
    found = yield from private.fit(plan, sample_of(study, model), model)
    if isinstance(found, Absent):
        return found
    events = None if family_of(study, model.outcome) == "linear" else _rounded(study, found.events)
    unknown = Absent.because("the count carries privacy noise")
    return _result(
        study,
        found.fitted,
        Patients(unknown, _rounded(study, found.patients), events),
        found.numbers,
    )


def _result(
    study: Study, fit: Fitted, patients: Patients, numbers: Mapping[str, Histogram]
) -> RegressionResult:
    design, merged, tests, splines, knots = fit.design, dict[str, str](), {}, {}, {}
    for at, block in enumerate(design.blocks):
        columns, (first, *second) = np.flatnonzero(design.owners == at).tolist(), block.parts
        if len(columns) > 1 and (p := fit.joint_p(columns)) is not None:
            tests[":".join(block.variables)] = p
        if isinstance(first, Factor) and not second:
            merged |= {
                level_term(study, first.variable, level): level_term(
                    study, first.variable, first.leads[code]
                )
                for level, code in enumerate(first.codes)
                if level != first.leads[code]
            }
        elif isinstance(first, Numeric) and first.knots and not second:
            knots[first.variable] = np.array(first.knots)
            # With an interaction, the curve would hold for one level only.
            if first.variable in tests and not any(
                first.variable in own for own in design.interactions
            ):
                splines[first.variable] = _spline(fit, first, columns, numbers[first.variable])
    return RegressionResult(
        patients, fit.intercept, fit.coefficients, merged, tests, fit.proportional, splines, knots
    )


def _spline(fit: Fitted, number: Numeric, columns: list[int], histogram: Histogram) -> Spline:
    reference = float(f"{histogram.quantiles(np.array([0.5]))[0]:.3g}")
    values, places = np.linspace(number.knots[0], number.knots[-1], 60), 1 + np.array(columns)
    terms = cubic_spline(values, number.knots) - cubic_spline(np.array([reference]), number.knots)
    errors = np.sqrt(np.abs((terms @ fit.covariance[np.ix_(places, places)] * terms).sum(axis=1)))
    effects = terms @ fit.values[places] + np.outer([0, -Z95, Z95], errors)
    return Spline(reference, values, effects)


ANALYSIS = Analysis(releases, run, applies=lambda study: bool(study.regressions))
