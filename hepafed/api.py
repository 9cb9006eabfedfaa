"""A finished model in Python.

>>> model = load_model("run")
>>> model.predict(frame)["death_risk"]
>>> get_scorer("roc_auc")(model.classifier("death"), frame, died)
"""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from hepafed.scoring.intake import Intake, as_written, read_intake
from hepafed.scoring.predictor import Predictor
from hepafed.scoring.risk_table import risk_table, unscored_message
from hepafed_shared.models.bundle import load_bundle
from hepafed_shared.models.card import ModelCard

if TYPE_CHECKING:
    from hepafed.scoring.classifier import OutcomeClassifier
    from hepafed.scoring.explanation import Explanation

AnyPath = str | PathLike[str]
Data = pd.DataFrame | Mapping[str, pd.DataFrame] | AnyPath
"""A table, the tables of dated records by name, or the file or folder that holds either."""


class UnscoredWarning(UserWarning):
    """Some patients got no risk. Their `note` says why."""


class Model:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    @property
    def inputs(self) -> list[str]:
        return list(self._predictor.inputs)

    @property
    def outcomes(self) -> list[str]:
        return list(self._predictor.outcomes)

    @property
    def thresholds(self) -> dict[str, float]:
        """The risk of each outcome from which a patient is in its high-risk group."""
        return dict(zip(self.outcomes, self._predictor.thresholds.tolist(), strict=True))

    @property
    def card(self) -> ModelCard:
        return self._predictor.card

    def read(self, data: Data, *, mapping: AnyPath | None = None) -> pd.DataFrame:
        """The checked variables, a row a patient. For dated records, it is a classifier's X."""
        return as_written(self._read(data, mapping))

    def predict(self, data: Data, *, mapping: AnyPath | None = None) -> pd.DataFrame:
        """The table that `hepafed predict` writes, under a DataFrame's own index."""
        intake = self._read(data, mapping)
        predictions = self._predictor.predict(intake.values, intake.units)
        if message := unscored_message(intake, predictions):
            warnings.warn(message, UnscoredWarning, stacklevel=2)
        table = risk_table(self._predictor, intake, predictions)
        return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table

    def explain(
        self, data: Data, *, background: Data | None = None, mapping: AnyPath | None = None
    ) -> "Explanation":
        """SHAP values and their page, against pooled summaries or a site's own `background`."""
        from hepafed.scoring.assessor import Assessor
        from hepafed.scoring.explanation import Explanation

        intake = self._read(data, mapping)
        own = None if background is None else self._read(background, mapping).values
        index = data.index if isinstance(data, pd.DataFrame) else intake.values.index
        return Explanation(Assessor(self._predictor, own), intake, index)

    def classifier(self, outcome: str | None = None) -> "OutcomeClassifier":
        """One outcome, by default the first, as a fitted scikit-learn classifier."""
        from hepafed.scoring.classifier import OutcomeClassifier

        return OutcomeClassifier(self._predictor, outcome or self.outcomes[0])

    def __repr__(self) -> str:
        study = self._predictor.study
        synthetic = ", trained on synthetic patients" if study.synthetic else ""
        return f"<{self._predictor.function.title} of {study.name}: {self.outcomes}{synthetic}>"

    def _read(self, data: Data, mapping: AnyPath | None) -> Intake:
        source = Path(data) if isinstance(data, str | PathLike) else data
        return read_intake(
            self._predictor.bundle, source, mapping=Path(mapping) if mapping else None
        )


def load_model(path: AnyPath, kind: str | None = None) -> Model:
    """From a run's output folder or its model/ folder. `kind="logistic"` gives the yardstick."""
    return Model(Predictor(load_bundle(Path(path)), kind))
