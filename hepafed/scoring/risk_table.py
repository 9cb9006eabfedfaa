"""Predictions as a table with one row a patient."""

import numpy as np
import pandas as pd

from hepafed.scoring.intake import Intake
from hepafed.scoring.predictor import Predictions, Predictor
from hepafed_shared.data.spreadsheet import csv_text


def risk_table(predictor: Predictor, intake: Intake, predictions: Predictions) -> pd.DataFrame:
    table = pd.DataFrame(index=range(len(intake)))
    for position, outcome in enumerate(predictor.outcomes):
        risks = predictions.risks[:, position]
        groups = np.where(np.isnan(risks), -1, predictions.high[:, position])
        table[f"{outcome}_risk"] = risks
        table[f"{outcome}_group"] = pd.Categorical.from_codes(
            groups, pd.Index(["low", "high"]), ordered=True
        )
    names = np.array(predictor.inputs, object)
    table["imputed"] = ["; ".join(names[row]) for row in predictions.imputed]
    notes = np.full(len(intake), "", object)
    notes[list(predictions.cautions)] = list(predictions.cautions.values())
    for row, reason in predictions.refusals.items():
        notes[row] = f"not scored: {reason}"
    table["note"] = notes
    if predictor.study.synthetic:
        table["trained_on"] = "synthetic patients"
    if intake.ids is not None:
        name = str(intake.ids.name)
        table.insert(0, f"{name}_id" if name in table else name, intake.ids)
    return table


def unscored_message(intake: Intake, predictions: Predictions) -> str | None:
    if not predictions.refusals:
        return None
    first, reason = next(iter(predictions.refusals.items()))
    if len(predictions.refusals) == 1:
        return f"{intake.name(first)} was not scored: {reason}."
    return (
        f"{len(predictions.refusals):,} of {len(intake):,} patients were not scored. "
        f"{intake.name(first)} is the first: {reason}."
    )


def as_csv(table: pd.DataFrame) -> bytes:
    cells = table.astype(object).where(table.notna(), None)
    text = csv_text([table.columns, *cells.to_numpy().tolist()])
    # The byte order mark is for Excel's sake. Where it needs none, other programs are spared it.
    return (text[1:] if text[1:].isascii() else text).encode()
