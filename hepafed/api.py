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
from hepafed_shared import files
from hepafed_shared.errors import HepafedError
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

    @property
    def checksum(self) -> str:
        """By which a proposal, a recalibrated model and a printed risk name this one."""
        return self._predictor.checksum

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

    def recalibrate(
        self,
        data: pd.DataFrame | AnyPath,
        *,
        slope: bool = False,
        site: str = "this hospital",
        mapping: AnyPath | None = None,
    ) -> "Model":
        """A new model, with the intercept refitted to one hospital's patients and outcomes."""
        from hepafed_server.report.sections.recalibration import TITLE
        from hepafed_simulation.recalibration import recalibrate

        source = data if isinstance(data, pd.DataFrame) else Path(data)
        own = Path(mapping) if mapping else None
        done = recalibrate(
            self._predictor.bundle, source, None, slope=slope, site=site, mapping=own
        )
        (finding,) = (each for each in done.findings if each.title == TITLE)
        if "recalibration" not in done.results:
            raise HepafedError(finding.headline)
        lines = done.results["recalibration"]["models"][self._predictor.kind]
        if any(line["intercept"] is None for line in lines.values()):
            warnings.warn(finding.headline, stacklevel=2)
        return Model(Predictor(done.bundle, self._predictor.kind))

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> None:
        """As a folder that `load_model` and `--model` take."""
        files.claim([Path(folder, "model.json")], overwrite=overwrite)
        self._predictor.bundle.save(Path(folder))

    def __repr__(self) -> str:
        study = self._predictor.study
        synthetic = ", trained on synthetic patients" if study.synthetic_model else ""
        return f"<{self._predictor.function.title} of {study.name}: {self.outcomes}{synthetic}>"

    def _read(self, data: Data, mapping: AnyPath | None) -> Intake:
        source = Path(data) if isinstance(data, str | PathLike) else data
        return read_intake(
            self._predictor.bundle, source, mapping=Path(mapping) if mapping else None
        )


def load_model(path: AnyPath, kind: str | None = None) -> Model:
    """From a run's output folder or its model/ folder. `kind="logistic"` gives the yardstick."""
    return Model(Predictor(load_bundle(Path(path)), kind))
