"""Estimates from noised counts of patients in a few bins of a score.

`scores` is a fine row of scores, and `starts` the position in it at which each bin begins.
"""

import numpy as np
import scipy
from scipy.special import expit, ndtr

from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.stats.newton import Fit, Likelihood, Newton
from hepafed_shared.stats.survival import at_risk


def reweighted(
    events: Floats, competing: Floats, censored: Floats, followed: Floats, noise: float
) -> Floats:
    """The weight of a patient who leaves each interval uncensored, and last of one who reaches
    the horizon. The tables have a row for each interval, and a column for each bin.

    Each bin has its own actuarial estimate of censoring, drawn towards that of all bins as far as
    chance and noise could explain the difference.
    """
    ended = events + competing
    exposed = np.maximum(at_risk(ended + censored) + followed - ended / 2, 1)
    overall = np.clip(censored.sum(1) / exposed.sum(1), 1e-6, 0.9)[:, None]
    prior, error = (overall / 2) ** 2, (overall * exposed + noise**2) / exposed**2
    shares = (overall + (censored / exposed - overall) * prior / (prior + error)).clip(0, 0.9)
    staying = np.cumprod(1 - shares, axis=0)
    return np.asarray(1 / np.vstack([staying / (1 - shares) * (1 - shares / 2), staying[-1]]))


def spread_of_scores(scores: Floats, starts: Ints, counts: Floats, variances: Floats) -> Floats:
    """The share of the patients at each score.

    Its shape is a normal curve that may be skewed, or have heavier or lighter tails (Jones and
    Pewsey, 2009). Each bin is then moved towards its own count, as far as that is reliable.
    """
    edges, total = (scores[1:] + scores[:-1]) / 2, counts.sum()

    def shares(shape: Floats) -> Floats:
        centre, log_scale, skew, log_tails = shape
        bent = np.exp(log_tails) * np.arcsinh((edges - centre) / np.exp(log_scale)) - skew
        return np.asarray(np.diff(ndtr(np.sinh(bent.clip(-9, 9))), prepend=0, append=1) + 1e-12)

    def misfit(shape: Floats) -> Floats:
        gaps = (total * np.add.reduceat(shares(shape), starts) - counts) / np.sqrt(variances)
        return np.concatenate([gaps, shape[1:] / [1.5, 0.4, 0.2]])

    middle = np.searchsorted(np.maximum(counts, 0).cumsum(), total / 2)
    start = np.array([scores[starts[np.clip(middle, 1, len(starts) - 1)]], 0, 0, 0])
    smooth = shares(scipy.optimize.least_squares(misfit, start, bounds=(-20, 20), ftol=1e-4).x)
    fitted = total * np.add.reduceat(smooth, starts)
    trust = (prior := (0.2 * fitted) ** 2) / (prior + variances)
    ratios = np.maximum(1 + trust * (counts / fitted - 1), 0.01)
    moved = smooth * np.repeat(ratios, np.diff([*starts, len(scores)]))
    return np.asarray(moved / moved.sum())


def logistic(
    design: Floats,
    offset: Floats,
    shares: Floats,
    starts: Ints,
    counts: Floats,
    excess: Floats,
    penalty: Floats | None = None,
) -> Fit:
    """The regression that the patients' own scores would give, by quasi-likelihood.

    `design`, `offset` and `shares` have a row for each score. `counts` has a row of those with the
    outcome and one of those without, and `excess` each count's variance beyond its own.
    """
    masses = np.add.reduceat(shares, starts)
    patients, within = (
        counts.sum() * masses,
        shares / np.repeat(masses, np.diff([*starts, len(shares)])),
    )

    def scored(point: Floats) -> Likelihood:
        risks = expit(design @ point + offset)
        mean = np.add.reduceat(within * risks, starts)
        slopes = np.add.reduceat((design.T * within * risks * (1 - risks)).T, starts).T * patients
        residuals = counts[0] * (1 - mean) - counts[1] * mean
        variances = patients * mean * (1 - mean) + excess[0] * (1 - mean) ** 2 + excess[1] * mean**2
        # A quasi-likelihood has no value, and one that never falls leaves every step whole.
        value = 0.0 if penalty is None else float(point @ penalty @ point / 2)
        return Likelihood(value, slopes @ (residuals / variances), slopes / variances @ slopes.T)

    start = np.zeros(design.shape[1])
    start[1:2] = 1
    return Newton(start, penalty, 1e-4, 40).run(scored)
