"""Standardized differences and tests between two groups, from their sums."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from hepafed_shared.arrays import Floats


@dataclass(frozen=True)
class Contrast:
    """None where there is nothing to compare, as when all patients have one value."""

    smd: float | None = None
    p: float | None = None


def of_means(first: tuple[float, ...], second: tuple[float, ...]) -> Contrast:
    """Welch's t test, from each group's mean, standard deviation and size."""
    spread = math.sqrt((first[1] ** 2 + second[1] ** 2) / 2)
    if not spread:
        return Contrast()
    test = scipy.stats.ttest_ind_from_stats(*first, *second, equal_var=False)
    return Contrast(abs(second[0] - first[0]) / spread, float(test.pvalue))


def of_ranks(first: Floats, second: Floats) -> Contrast:
    """Mann-Whitney's test on two histograms, corrected for ties and for continuity."""
    pairs, tied = first.sum() * second.sum(), first + second
    size = tied.sum()
    if tied.max() == size:
        return Contrast()
    wins = first @ (second.cumsum() - second / 2)
    variance = pairs / 12 * (size + 1 - (tied**3 - tied).sum() / (size * (size - 1)))
    z = (abs(wins - pairs / 2) - 0.5) / math.sqrt(variance)
    return Contrast(None, min(1.0, 2 * float(scipy.stats.norm.sf(z))))


def of_counts(table: Floats) -> Contrast:
    """A row for each level and two columns. Pearson's χ², or Fisher's test where a 2 × 2 table
    expects fewer than 5 in a cell. Over two levels, the difference is a Mahalanobis distance."""
    table = table[table.any(axis=1)]
    if len(table) < 2 or not table.any(axis=0).all():
        return Contrast()
    test = scipy.stats.chi2_contingency(table, correction=False)
    if len(table) == 2 and test.expected_freq.min() < 5:
        test = scipy.stats.fisher_exact(table.astype(int))
    first, second = (table / table.sum(axis=0))[1:].T
    covariance = (np.diag(first + second) - np.outer(first, first) - np.outer(second, second)) / 2
    if np.linalg.matrix_rank(covariance) < len(covariance):  # The groups share no level.
        return Contrast(None, float(test.pvalue))
    distance = (second - first) @ np.linalg.solve(covariance, second - first)
    return Contrast(math.sqrt(distance), float(test.pvalue))


def of_risks(first: tuple[float, float], second: tuple[float, float]) -> Contrast:
    """Wald's test of the difference, from each group's risk and its variance."""
    gap, variance = abs(second[0] - first[0]), first[1] + second[1]
    if not variance > 1e-12:
        return Contrast()
    spread = math.sqrt(sum(risk * (1 - risk) for risk, _ in (first, second)) / 2)
    return Contrast(gap / spread, 2 * float(scipy.stats.norm.sf(gap / math.sqrt(variance))))
