"""One outcome of a finished model, for scikit-learn's scorers, displays and inspection tools."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin

from hepafed.scoring.intake import read_intake
from hepafed.scoring.predictor import Predictions, Predictor
from hepafed.scoring.risk_table import unscored_message
from hepafed_shared.arrays import Floats, Ints
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.declarations import suggestion


class OutcomeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Class 1 is the outcome. The model is frozen: `fit` changes nothing."""

    def __init__(self, predictor: Predictor, outcome: str) -> None:
        if outcome not in predictor.outcomes:
            hint = suggestion(outcome, predictor.outcomes)
            raise HepafedError(f"The model does not predict {outcome!r}. {hint}")
        self.predictor, self.outcome = predictor, outcome
        self.classes_ = np.array([0, 1])

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        return self

    def predict_proba(self, X: pd.DataFrame) -> Floats:
        risks = self._predict(X).risks[:, self.predictor.outcomes.index(self.outcome)]
        return np.column_stack([1 - risks, risks])

    def predict(self, X: pd.DataFrame) -> Ints:
        """1 for the high-risk group, which begins at the model's threshold and not at 0.5."""
        return self._predict(X).high[:, self.predictor.outcomes.index(self.outcome)].astype(int)

    def __sklearn_clone__(self) -> Self:
        return self

    def _predict(self, frame: pd.DataFrame) -> Predictions:
        if not isinstance(frame, pd.DataFrame):
            raise HepafedError("Pass a DataFrame: the model finds its inputs by their names.")
        intake = read_intake(self.predictor.bundle, frame)
        predictions = self.predictor.predict(intake.values, intake.units)
        message = unscored_message(intake, predictions)
        if (prior := predictions.prior[:, self.predictor.outcomes.index(self.outcome)]).any():
            message = f"{intake.name(int(prior.argmax()))} has already had {self.outcome!r}."
        if message:
            raise HepafedError(f"{message} A metric needs a risk for all, so leave such rows out.")
        return predictions
