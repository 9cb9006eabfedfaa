"""Made-up patients with the training rows' summaries, each input drawn on its own."""

import numpy as np
from scipy.special import ndtri

from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.preprocessing import Form, NumberSummary, Preprocessing, block

PATIENTS = 4000


def made_up_values(preprocessing: Preprocessing) -> dict[str, Floats]:
    """On the model's scale. They are the same for the same summaries."""
    random, found = np.random.default_rng(0), {}
    for name, summary in preprocessing.variables.items():
        shares, lacking = ((random.permutation(PATIENTS) + 0.5) / PATIENTS for _ in range(2))
        if isinstance(summary, NumberSummary):
            values = np.interp(ndtri(shares), summary.scores, summary.knots)
        else:
            reached = np.cumsum(summary.shares)
            values = np.searchsorted(reached[:-1], shares * reached[-1]).astype(float)
        found[name] = np.where(lacking < summary.missing, np.nan, values)
    return found


def made_up_columns(preprocessing: Preprocessing, form: Form) -> Floats:
    values = made_up_values(preprocessing)
    return np.hstack([block(s, values[name], form) for name, s in preprocessing.variables.items()])
