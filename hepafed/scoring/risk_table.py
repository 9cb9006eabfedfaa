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
    table["note"] = _notes(predictor, predictions)
    if predictor.study.synthetic_model:
        table["trained_on"] = "synthetic patients"
    limits = predictor.intervals(intake.values)
    for position, outcome in enumerate(predictor.outcomes):
        risks = predictions.risks[:, position]
        if limits is not None:
            low, high = np.where(np.isnan(risks), np.nan, limits[:, :, position])
            table[f"{outcome}_lower"], table[f"{outcome}_upper"] = low, high
        if not np.isnan(observed := predictor.observed(outcome, risks)).all():
            table[f"{outcome}_observed"] = observed.round(3)
    if intake.ids is not None:
        name = str(intake.ids.name)
        table.insert(0, f"{name}_id" if name in table else name, intake.ids)
    return table


def _notes(predictor: Predictor, predictions: Predictions) -> list[str]:
    notes = {row: [text] for row, text in predictions.cautions.items()}
    for row, doubts in predictions.queries.items():
        notes.setdefault(row, []).extend(f"check: {doubt.text}" for doubt in doubts)
    for row, outcome in np.argwhere(predictions.prior).tolist():
        label = predictor.study.label(predictor.outcomes[outcome])
        notes.setdefault(row, []).append(f"no risk is given for {label}, which the patient has had")
    notes |= {row: [f"not scored: {reason}"] for row, reason in predictions.refusals.items()}
    return ["; ".join(notes.get(row, ())) for row in range(len(predictions.risks))]


def remarks(predictions: Predictions) -> list[str]:
    """How many patients have each kind of note, besides those who were not scored."""
    counts = {
        "are outside the study's population": len(predictions.cautions),
        "have a value to check": len(predictions.queries),
        "have already had an outcome, and get no risk of it": predictions.prior.any(axis=1).sum(),
    }
    return [f"{count:,} of them {what}" for what, count in counts.items() if count]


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
