"""SHAP values of the calibrated log odds, for whole variables.

They are interventional Shapley values (Lundberg and Lee, 2017): exact where the model kind can give
them, and sampled elsewhere.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hepafed.scoring.factors import Factor
from hepafed.scoring.history import as_in_training
from hepafed.scoring.predictor import Predictor
from hepafed_shared.arrays import Floats


def attribute(
    predictor: Predictor, factors: Sequence[Factor], patient: pd.Series, background: pd.DataFrame
) -> Floats:
    """A row for each outcome, and a column for each factor."""
    rows = np.vstack([patient[background.columns].to_numpy(float), background.to_numpy(float)])
    values = as_in_training(predictor.study, pd.DataFrame(rows, columns=background.columns))
    players = {name: index for index, own in enumerate(factors) for name in own.columns}
    exact = predictor.function.shapley(predictor.fitted, values, players)
    if exact is not None:
        return np.asarray(exact * np.array([[head.slope] for head in predictor.fitted.heads]))
    from hepafed.scoring.walks import sampled  # It imports torch, which takes seconds.

    return sampled(predictor, factors, patient, background)
