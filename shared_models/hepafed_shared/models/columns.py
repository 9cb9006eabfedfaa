"""A site's patients as the columns of a regression, and their weighted sum."""

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.preprocessing import Form, Preprocessing
from hepafed_shared.protocol.rows import Cohort, Rows

MOST_COLUMNS = 4000
"""A site's sums for a regression grow with the square of this."""


def columns_of(rows: Rows, preprocessing: Preprocessing, form: Form, cohort: Cohort) -> Floats:
    return rows.cached(
        (preprocessing.digest, form, cohort),
        lambda: preprocessing.apply(rows.study, rows.of(cohort).values, form),
    )


def weighted(columns: Floats, coefficients: Floats) -> Floats:
    """Each row's sum. A matrix product would round a row by its place among the others."""
    with np.errstate(all="ignore"):
        return np.asarray(np.multiply(columns, coefficients, order="C").sum(axis=1))
