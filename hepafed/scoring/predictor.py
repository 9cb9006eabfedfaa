"""Calibrated risks from a bundle, by the preprocessing and the risk function that training ran."""

from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed.scoring.history import histories, with_usual_doses
from hepafed.scoring.population import cautions
from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.models.card import ModelCard, model_card
from hepafed_shared.models.kind import risk_function
from hepafed_shared.study.declarations import suggestion


@dataclass(frozen=True)
class Predictions:
    """A row for each patient, and a column for each outcome or input."""

    risks: Floats
    """NaN for a patient who was not scored."""
    high: Bools
    imputed: Bools
    refusals: dict[int, str]
    """Why a patient was not scored, by position."""
    cautions: dict[int, str]
    """Why a patient's risk is an extrapolation, by position."""


class Predictor:
    """One of a bundle's models: the study's own, unless `kind` names the yardstick."""

    def __init__(self, bundle: Bundle, kind: str | None = None) -> None:
        self.bundle, self.study = bundle, bundle.study
        self.kind = kind or bundle.study.model.kind
        if self.kind not in bundle.model.fitted:
            hint = suggestion(self.kind, bundle.model.fitted)
            raise HepafedError(f"The model has no network of the kind {self.kind!r}. {hint}")
        self.fitted = bundle.model.fitted[self.kind]
        self.function = risk_function(self.study, bundle.model.encoding, self.kind)
        self.consulted = self.function.consulted
        self.preprocessing = bundle.model.encoding.preprocessing
        self.inputs = list(self.preprocessing.variables)
        self.outcomes = self.study.predicted
        self.thresholds = np.array([head.threshold for head in self.fitted.heads])

    def __reduce__(self) -> tuple[type["Predictor"], tuple[Bundle, str]]:
        """For scikit-learn's worker processes. A network need not pickle, so it is built again."""
        return Predictor, (self.bundle, self.kind)

    @cached_property
    def card(self) -> ModelCard:
        return model_card(self.study, self.bundle.model, self.bundle.results, self.kind)

    @cached_property
    def measured(self) -> list[str]:
        """The inputs from the patients' own table."""
        return [name for name in self.inputs if name in self.study.variables]

    def most_missing(self, names: Sized) -> int:
        """Past a third of the inputs, a risk says more of the median than of the patient.

        Of a mere two, such as age and sex beside a history, one may still be missing.
        """
        return max(len(names) // 3, int(len(self.inputs) > len(names) > 1))

    def too_sparse(self, values: pd.DataFrame) -> dict[int, str]:
        """Why a patient has too much missing to be scored, by position.

        Conditions and drugs are counted apart. No record reads as none, so among the other
        inputs they would make a patient of whom nothing is known look complete.
        """
        recorded = [name for name in histories(self.study) if name in self.inputs]
        reasons: dict[int, str] = {}
        for what, names in (("conditions and drugs", recorded), ("inputs", self.measured)):
            missing, most = values[names].isna().to_numpy().sum(axis=1), self.most_missing(names)
            for row in np.flatnonzero(missing > most).tolist():
                lacking = f"{missing[row]} of {len(names)} {what}"
                reasons[row] = f"{lacking} are missing, and the limit is {most}"
        return reasons

    def predict(self, values: pd.DataFrame) -> Predictions:
        risks = expit(self.log_odds(values))
        unusable = np.flatnonzero(np.isnan(risks).any(axis=1)).tolist()
        refusals = dict.fromkeys(unusable, "the model gives no finite risk for these values")
        refusals |= self.too_sparse(values)
        risks[list(refusals)] = np.nan
        imputed = values[self.inputs].isna().to_numpy()
        refusals, doubts = dict(sorted(refusals.items())), cautions(self.study, values)
        return Predictions(risks, risks >= self.thresholds, imputed, refusals, doubts)

    def log_odds(self, values: pd.DataFrame) -> Floats:
        """Calibrated, and with no limit on missing inputs."""
        values = with_usual_doses(self.study, values)
        return self.fitted.calibrated(self.function.predict(self.fitted, values))
