"""From the solver's coefficients to the published ones: in own units, pooled over imputations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from hepafed_shared.analyses.regression.design import Design, Factor
from hepafed_shared.analyses.regression.rows import Problem
from hepafed_shared.analyses.regression.sample import family_of
from hepafed_shared.analyses.regression.sizing import TOO_FEW, Sized
from hepafed_shared.analyses.regression.terms import Term, terms_of
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Measure
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.imputation import rubin
from hepafed_shared.stats.newton import COLLINEAR, CONSTANT, Fit
from hepafed_shared.study.schema import Study


@dataclass(frozen=True)
class Solved:
    """One imputation's fit, on the sites' columns."""

    fit: Fit
    leading: int
    """How many coefficients come before the design's."""
    trend: Floats | None
    """For the test of proportional hazards."""
    degrees: float


@dataclass(frozen=True)
class Coefficient:
    term: Term
    estimate: Estimate | Absent
    proportional: Measure | None = None
    """In Cox regression, the P value for a hazard ratio that is the same at all times."""


@dataclass(frozen=True)
class Fitted:
    """Only its coefficients and tests may be published. The intercept comes first in the arrays."""

    design: Design
    intercept: Estimate | Absent | None
    coefficients: list[Coefficient]
    proportional: float | None
    """The P value of Grambsch and Therneau's test, for all coefficients together."""
    values: Floats
    covariance: Floats
    degrees: Floats
    point: Floats
    """On the sites' columns."""

    def joint_p(self, columns: Sequence[int]) -> float | None:
        """Wald's test that these coefficients are all zero."""
        if not columns or any(isinstance(self.coefficients[at].estimate, Absent) for at in columns):
            return None
        places = 1 + np.array(columns)
        errors = np.sqrt(np.diag(self.covariance)[places])
        scores, among = self.values[places] / errors, self.covariance[np.ix_(places, places)]
        statistic = (
            scores @ np.linalg.lstsq(among / np.outer(errors, errors), scores, rcond=None)[0]
        )
        return float(
            scipy.stats.f.sf(
                statistic / len(places), len(places), min(self.degrees[places].mean(), 1e9)
            )
        )


def pooled(
    study: Study, problem: Problem, sized: Sized | None, design: Design, fits: Sequence[Solved]
) -> Fitted:
    """Under differential privacy nothing is `sized`, as the noise covers small groups."""
    family, size, leading = (
        family_of(study, problem.sample.response),
        len(design.owners),
        fits[0].leading,
    )
    has_intercept = family != "cox" and not problem.by_site
    pick = np.eye(1 + size, leading + size, leading - 1)
    pick[0] *= has_intercept
    convert = problem.scale * design.to_own_units() @ pick
    covariances = np.array([convert @ own.fit.covariance @ convert.T for own in fits])
    points = np.array([own.fit.coefficients for own in fits])
    values, covariance, degrees = rubin(points @ convert.T, covariances, max(fits[0].degrees, 1))
    values[0] += problem.centre

    owners, blocks = np.r_[-1, design.owners], np.r_[np.full(leading, -1), design.owners]
    faults = {column: why for own in fits for column, why in own.fit.faults.items()}

    def estimate(row: int) -> Estimate | Absent:
        for column, why in faults.items():
            # A dropped column costs only its own block. One that runs off takes all with it.
            if convert[row, column] and (
                why not in (COLLINEAR, CONSTANT) or blocks[column] == owners[row]
            ):
                return why
        if not covariance[row, row] > 0 or fits[0].degrees < 1:
            return Absent.because("the covariates explain the outcome exactly")
        return Estimate.tested(float(values[row]), float(covariance[row, row]), float(degrees[row]))

    few = _few_events(sized, design) if sized else [False] * (1 + size)
    found = [
        TOO_FEW if thin and isinstance(estimate(row), Estimate) else estimate(row)
        for row, thin in enumerate(few)
    ]
    tests: list[float | None] = [None] * (1 + size)
    if sized and (trends := [own.trend for own in fits if own.trend is not None and size]):
        # Grambsch and Therneau: the trend gives each coefficient's drift with the rank of the time.
        pairs = zip(fits, trends, strict=True)
        drifts = np.mean([own.fit.covariance[:, leading:] @ trend for own, trend in pairs], axis=0)
        scores = (convert @ drifts) ** 2 / np.maximum(np.diag(covariances.mean(axis=0)), 1e-300)
        tested = np.r_[False, trends[0] != 0]
        for row in np.flatnonzero(tested & [isinstance(own, Estimate) for own in found]):
            tests[row] = float(scipy.stats.chi2.sf(scores[row], 1))
        if any(own is not None for own in tests) and {*faults.values()} <= {COLLINEAR, CONSTANT}:
            free = sum(column + leading not in faults for column in np.flatnonzero(trends[0]))
            tests[0] = float(scipy.stats.chi2.sf(np.mean(trends, axis=0) @ drifts[leading:], free))
    coefficients = list(map(Coefficient, terms_of(study, design), found[1:], tests[1:]))
    intercept = found[0] if has_intercept else None
    return Fitted(
        design, intercept, coefficients, tests[0], values, covariance, degrees, points.mean(axis=0)
    )


def _few_events(sized: Sized, design: Design) -> list[bool]:
    """A level's standard error would give back a few events, in it or in its reference. The
    intercept comes first, and rests on the references."""
    few = [False]
    for block in design.blocks:
        first, own = block.parts[0], sized.few_events[block.variables]
        if len(block.parts) > 1:
            few += [
                bool(own) or any(sized.few_events[name,] for name in block.variables)
            ] * block.width
        elif isinstance(first, Factor):
            few += [bool(own & {code, first.reference}) for code in first.compared]
            few[0] |= first.reference in own
        else:
            few += [False] * block.width
    return few
