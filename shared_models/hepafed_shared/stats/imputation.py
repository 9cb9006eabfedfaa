"""Multiple imputation from a joint normal model, and Rubin's rules.

Schafer's data augmentation alternates two draws. Missing values are drawn given the model, which
takes a patient's own row alone. The model is drawn given the completed rows, which takes only
their sums of products.
"""

import numpy as np
import scipy

from hepafed_shared.arrays import Floats


def completed(
    table: Floats, means: Floats, precisions: Floats, random: np.random.Generator
) -> Floats:
    """A copy of the table for each of several models, with each NaN drawn given its row."""
    lacks = np.isnan(table)
    copies = np.repeat(table[None], len(means), axis=0)
    for count in np.unique(lacks.sum(axis=1))[int(not lacks.any(axis=1).all()) :]:
        rows = np.flatnonzero(lacks.sum(axis=1) == count)
        where = np.nonzero(lacks[rows])[1].reshape(len(rows), count)
        patterns, pattern = np.unique(where, axis=0, return_inverse=True)
        own = precisions[:, patterns[:, :, None], patterns[:, None, :]]
        roots = np.linalg.inv(np.linalg.cholesky(own))
        for copy, mean, precision, root in zip(copies, means, precisions, roots, strict=True):
            pull = np.take_along_axis(np.nan_to_num(table[rows] - mean) @ precision, where, axis=1)
            root = root[pattern.ravel()]
            noise = random.standard_normal(where.shape) - np.einsum("nij,nj->ni", root, pull)
            copy[rows[:, None], where] = mean[where] + np.einsum("nji,nj->ni", root, noise)
    return copies


def drawn_model(products: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """A mean and a precision from their posterior, given Σ[1, x][1, x]ᵀ at unit scale."""
    size, mean = products[0, 0], products[0, 1:] / products[0, 0]
    values, axes = np.linalg.eigh(products[1:, 1:] - size * np.outer(mean, mean))
    inverse = axes / (np.maximum(values, 0) + 1e-6 * size) @ axes.T
    degrees = max(size - 1, len(mean) + 2)
    precision = np.atleast_2d(
        scipy.stats.wishart.rvs(degrees, (inverse + inverse.T) / 2, random_state=random)
    )
    root = np.linalg.cholesky(precision * size)
    return mean + np.linalg.solve(root.T, random.standard_normal(len(mean))), precision


def rubin(values: Floats, covariances: Floats, degrees: float) -> tuple[Floats, Floats, Floats]:
    """The mean over imputations, its covariance, and each estimate's degrees of freedom.

    Those are Barnard and Rubin's, from the `degrees` that complete rows would give.
    """
    count, mean, within = len(values), values.mean(axis=0), covariances.mean(axis=0)
    if count == 1:
        return mean, within, np.full(len(mean), degrees)
    between = (1 + 1 / count) * (values - mean).T @ (values - mean) / (count - 1)
    missing = np.diag(between) / np.maximum(np.diag(within + between), 1e-300)
    degrees = min(degrees, 1e9)
    observed = (1 - 2 / (degrees + 3)) * degrees * np.maximum(1 - missing, 1e-3)
    return mean, within + between, 1 / np.maximum(missing**2 / (count - 1) + 1 / observed, 1e-9)
