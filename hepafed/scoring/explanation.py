"""Explanations for Python: SHAP values as tables, and the page, which a notebook shows."""

from functools import cached_property
from html import escape

import numpy as np
import pandas as pd

from hepafed.scoring.assessor import Assessor
from hepafed.scoring.attribution import attribute
from hepafed.scoring.history import as_in_training
from hepafed.scoring.intake import Intake
from hepafed.scoring.page import explanation_page


class Explanation:
    """`base[outcome] + shap[outcome].sum(axis=1)` is each patient's log odds.

    Each part is worked out when it is first used.
    """

    def __init__(self, assessor: Assessor, intake: Intake, index: pd.Index) -> None:
        self._assessor, self._intake, self._index = assessor, intake, index
        self.base = assessor.base

    @property
    def background(self) -> pd.DataFrame:
        """Numbers in the model's units, and categories as the position of their level."""
        return self._assessor.background.values[self._assessor.predictor.inputs]

    @cached_property
    def shap(self) -> dict[str, pd.DataFrame]:
        """For each outcome, a row a patient and a column a variable. NaN where there is no risk."""
        predictor, factors = self._assessor.predictor, self._assessor.factors
        values, background = self._intake.values, self._assessor.background.values
        predictions, values = predictor.predict(values), as_in_training(predictor.study, values)
        found = np.full((len(predictor.outcomes), len(values), len(factors)), np.nan)
        for row in set(range(len(values))) - predictions.faults.keys():
            found[:, row] = attribute(predictor, factors, values.iloc[row], background)
        found[predictions.prior.T] = np.nan
        names = [factor.name for factor in factors]
        return {
            outcome: pd.DataFrame(table, self._index, names)
            for outcome, table in zip(predictor.outcomes, found, strict=True)
        }

    @cached_property
    def html(self) -> str:
        """The page that `hepafed explain` writes."""
        return explanation_page(self._assessor, self._intake)

    def _repr_html_(self) -> str:
        """In a frame, so that the page's style leaves the notebook's alone."""
        style = "width: 100%; height: 45rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.html)}"></iframe>'
