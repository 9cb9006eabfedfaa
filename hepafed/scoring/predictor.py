"""Calibrated risks from a bundle, by the preprocessing and the risk function that training ran."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from hepafed.scoring.asked import asked_of, prior_outcomes
from hepafed.scoring.assessment import Doubt
from hepafed.scoring.doubts import by_row, contradictions, implausible
from hepafed.scoring.history import as_in_training, histories
from hepafed.scoring.population import cautions
from hepafed.scoring.units import Units
from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import Bundle
from hepafed_shared.models.card import ModelCard, model_card
from hepafed_shared.models.kind import risk_function
from hepafed_shared.study.declarations import suggestion
from hepafed_shared.study.given import PUBLISHED

_OFTEN = 0.2
"""An input that more of the training patients lacked is not held against one who lacks it."""
NOT_AT_RISK = "The patient has already had it, and the model predicts only a first occurrence."


@dataclass(frozen=True)
class Predictions:
    """A row for each patient, and a column for each outcome or input. Keys are positions."""

    risks: Floats
    """NaN for a patient who was not scored, and for an outcome that is `prior`."""
    high: Bools
    prior: Bools
    """Whether the patient has already had the outcome."""
    imputed: Bools
    faults: dict[int, list[Doubt]]
    """Why a patient was not scored."""
    queries: dict[int, list[Doubt]]
    """What to check in a patient who was."""
    cautions: dict[int, str]
    """Why a patient's risk is an extrapolation."""

    @cached_property
    def refusals(self) -> dict[int, str]:
        return {row: "; ".join(own.text for own in all_) for row, all_ in self.faults.items()}


class Predictor:
    """One of a bundle's models: the study's own, unless `kind` names the yardstick."""

    def __init__(self, bundle: Bundle, kind: str | None = None) -> None:
        self.bundle, self.study, self.asked = bundle, bundle.study, asked_of(bundle)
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
    def checksum(self) -> str:
        return self.bundle.model.checksum

    @cached_property
    def measured(self) -> list[str]:
        """The inputs from the patients' own table, but for those that were often missing."""
        own = [name for name in self.inputs if name in self.study.variables]
        return [name for name in own if self.preprocessing.variables[name].missing <= _OFTEN]

    def most_missing(self, names: Sized) -> int:
        """Past a third of the inputs, a risk says more of the median than of the patient.

        Of a mere two, such as age and sex beside a history, one may still be missing.
        """
        return max(len(names) // 3, int(len(self.inputs) > len(names) > 1))

    def too_sparse(self, values: pd.DataFrame) -> Iterator[tuple[int, Doubt]]:
        """The patients with too much missing to be scored, by position.

        Conditions and drugs are counted apart. No record reads as none, so among the other
        inputs they would make a patient of whom nothing is known look complete.
        """
        recorded = [name for name in histories(self.study) if name in self.inputs]
        for what, names in (("inputs", self.measured), ("conditions and drugs", recorded)):
            missing, most = values[names].isna().to_numpy(), self.most_missing(names)
            for row in np.flatnonzero(missing.sum(axis=1) > most).tolist():
                lacking = list(compress(names, missing[row]))
                text = f"{len(lacking)} of {len(names)} {what} are missing, and the limit is {most}"
                text += f" ({', '.join(map(self.study.label, lacking))})"
                yield row, Doubt(fields=lacking, text=text, advice="This is missing")

    def predict(self, values: pd.DataFrame, units: Units | None = None) -> Predictions:
        """`values` has a column for each of `asked`'s. Doubts are worded in the `units`."""
        risks, units = expit(self.log_odds(values)), units or Units(self.asked)
        faults = by_row(contradictions(units, values))
        for row, doubt in self.too_sparse(values):
            faults.setdefault(row, []).append(doubt)
        unusable = Doubt(fields=[], text="the model gives no finite risk for these values")
        faults = by_row([(unusable, np.isnan(risks).any(axis=1))]) | faults
        prior = np.zeros(risks.shape, bool)
        for outcome, condition in prior_outcomes(self.study).items():
            prior[:, self.outcomes.index(outcome)] = values[condition] == 1
        risks[list(faults)] = risks[prior] = np.nan
        # A published equation's summaries describe no patients.
        unusual = () if self.kind == PUBLISHED else implausible(units, self.preprocessing, values)
        queries = by_row(unusual)
        return Predictions(
            risks,
            high=risks >= self.thresholds,
            prior=prior,
            imputed=values[self.inputs].isna().to_numpy(),
            faults=dict(sorted(faults.items())),
            queries={row: own for row, own in queries.items() if row not in faults},
            cautions=cautions(units, as_in_training(self.study, values)),
        )

    def log_odds(self, values: pd.DataFrame) -> Floats:
        """Calibrated, and with no check of the values."""
        values = as_in_training(self.study, values)
        return self.fitted.calibrated(self.function.predict(self.fitted, values))

    def intervals(self, values: pd.DataFrame) -> Floats | None:
        """The 95% limits of each risk, on a first axis of two, where the model kind gives them."""
        errors = self.function.standard_errors(self.fitted, as_in_training(self.study, values))
        if errors is None:
            return None
        reach = ndtri(0.975) * errors * [abs(head.slope) for head in self.fitted.heads]
        return np.asarray(expit(self.log_odds(values) + np.array([-reach, reach])))

    def observed(self, outcome: str, risks: Floats) -> Floats:
        """The held-out sites' calibration curve at these risks. NaN beyond where it is drawn."""
        found = self.bundle.results.get("calibration", {}).get(self.kind, {}).get("external", {})
        if not (curve := (found.get(outcome) or {}).get("curve")):
            return np.full(len(risks), np.nan)
        return np.asarray(np.interp(risks, curve["predicted"], curve["observed"], np.nan, np.nan))
