"""Lets a rare outcome's regression borrow from those of the other outcomes.

What raises the risk of a stroke mostly raises that of an infarction too. So each regression is
given one more covariate: the score that the other outcomes' models have in common. Its own terms
are then shrunk towards a multiple of that score, and not towards zero. An unrelated outcome's
multiple comes out near zero. It takes the likelihoods to be quadratic, and asks the sites nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.models.regression.prior import Prior
from hepafed_shared.stats.newton import Fit, Likelihood

Correlations = Mapping[frozenset[str], float]
"""Of each two outcomes' labels."""

_MULTIPLE_SD = 1.0
_MOST_ALIKE = 0.5
"""Outcomes that correlate by more, such as death at two horizons, share their patients' luck. The
one's score would seem to predict the other, and so would undo its shrinkage."""


@dataclass(frozen=True)
class Posterior(Fit):
    """A fit that keeps what it was made from."""

    places: Ints
    """Of the coefficients that were fitted, intercepts first. The rest cover these alone."""
    point: Floats
    likelihood: Likelihood
    """At `point`, which is near the peak."""
    prior: Prior


def borrowed(fits: Mapping[str, Fit], correlations: Correlations) -> dict[str, Fit]:
    """For regressions on one intercept and the same columns. Covariances stay as they were.

    An outcome that has more information than its lenders together would only gain their noise.
    """
    posteriors = {name: own for name, own in fits.items() if isinstance(own, Posterior)}
    found = dict(fits)
    for name, own in posteriors.items():
        lenders = [
            fit
            for other, fit in posteriors.items()
            if other != name and abs(correlations[frozenset((name, other))]) < _MOST_ALIKE
        ]
        theirs = sum(fit.likelihood.information[0, 0] for fit in lenders)
        if 0 < own.likelihood.information[0, 0] < theirs:
            found[name] = _towards(own, [fit.coefficients for fit in lenders])
    return found


def _towards(own: Posterior, others: list[Floats]) -> Fit:
    information, size = own.likelihood.information, len(own.places)
    scores = np.array(others).T[own.places]
    scores[0] -= information[0] @ scores / information[0, 0]  # Centred among this one's patients.
    _, components = np.linalg.eigh(scores.T @ information @ scores)
    widened = np.column_stack([np.eye(size), scores @ components[:, -1] / len(others) ** 0.5])

    gradient = widened.T @ (own.likelihood.gradient + information @ own.point)
    information = widened.T @ information @ widened
    information[-1, -1] += _MULTIPLE_SD**-2
    prior = replace(own.prior, effects=np.pad(own.prior.effects, ((0, 0), (0, 1))))
    prior = prior.chosen(np.zeros(size + 1), Likelihood(0.0, gradient, information))
    coefficients = np.zeros_like(own.coefficients)
    coefficients[own.places] = widened @ np.linalg.lstsq(information + prior.penalty, gradient)[0]
    return Fit(coefficients, own.covariance, own.faults)
