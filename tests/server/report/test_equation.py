"""A risk computed from the printed equation alone, as a reader would, against `predict`."""

import math
import re

import numpy as np
import pytest
from scipy.special import expit

import hepafed
from hepafed_server.report.findings import Table
from tests.support.direct import run_study
from tests.support.fitting import BINARY, TIMED, frame_of, study_of
from tests.support.studies import sites_of

VARIABLES = {
    "age": {"type": "number", "range": [18, 110], "unit": "years"},
    "bilirubin": {"type": "number", "range": [1, 1000], "log": True, "unit": "µmol/L"},
    "lactate": {"type": "number", "range": [0, 30]},
    "ascites": {"type": "category", "levels": ["none", "mild", "severe"]},
}
FIGURE = r"(−?[\d.]+)"


def patients(size, seed):
    random = np.random.default_rng(seed)
    age, log, grade = (
        random.uniform(25, 85, size),
        random.normal(3.2, 0.7, size),
        random.integers(3, size=size),
    )
    lactate = np.where(random.random(size) < 0.3, np.nan, random.gamma(2, size=size).clip(0, 30))
    hazard = 0.1 * np.exp(
        ((age - 50) / 25) ** 2 + 0.5 * (log - 3.2) + 0.3 * grade - np.isnan(lactate)
    )
    times = random.exponential(size=(3, size)) / [np.full(size, 0.1), hazard, age / 600]
    columns = {"age": age, "bilirubin": np.exp(log).clip(1, 1000), "lactate": lactate}
    ascites = np.array(VARIABLES["ascites"]["levels"])[grade]
    return frame_of(**columns, ascites=ascites, time=times.min(axis=0), status=times.argmin(axis=0))


def number(text):
    return float(text.replace("−", "-"))


def term(rows, value):
    """`rows` has each printed term of one predictor, with its coefficient."""
    if isinstance(value, str):
        return rows[value]
    if math.isnan(value):
        return rows.get("missing", 0)
    words = [own for own in rows if own != "missing"]
    scale = np.log if "ln(value" in words[0] else np.asarray
    if words[0].startswith("knot"):
        knots = [number(re.match(f"knot at {FIGURE}", own)[1]) for own in words]
        return np.interp(scale(value), scale(knots), [rows[own] for own in words])
    start, *limits = map(number, re.findall(FIGURE, words[0].partition(" from ")[2]))
    low, high = limits or (-math.inf, math.inf)
    return rows[words[0]] * (np.clip(scale(value), low, high) - start)


def total(table, patient):
    printed = {}
    for predictor, words, coefficient, *_ in table.rows:
        printed.setdefault(predictor.lower(), {})[words] = number(coefficient)
    intercept = printed.pop("intercept", {"": 0})[""]
    return intercept + sum(term(rows, patient[name]) for name, rows in printed.items())


def by_hand(tables, patient):
    first = total(tables["equation-event"], patient)
    if "baseline-hazard-event" not in tables:
        return expit(first)
    baseline = np.array([list(map(number, row)) for row in tables["baseline-hazard-event"].rows])
    if "equation-event-competing" not in tables:
        return 1 - math.exp(-baseline[-1, 1] * math.exp(first))
    hazards = baseline[:, 1:] * np.exp([first, total(tables["equation-event-competing"], patient)])
    risk, before = 0.0, np.zeros(2)
    for row in hazards:
        if (rise := row - before).any():
            risk += math.exp(-before.sum()) * (1 - math.exp(-rise.sum())) * rise[0] / rise.sum()
        before = row
    return risk


@pytest.mark.parametrize(
    ("kind", "outcome", "privacy"),
    [
        ("logistic", BINARY | {"negative": [0, 2]}, {}),
        ("spline", TIMED | {"competing": [2]}, {}),
        ("spline", BINARY | {"negative": [0, 2]}, {"epsilon": 3}),
        ("cox", TIMED | {"negative": [0, 2]}, {}),
        ("cox", TIMED | {"competing": [2]}, {}),
    ],
)
def test_the_printed_equation_gives_the_risk_that_predict_does(kind, outcome, privacy, tmp_path):
    study = study_of(kind, VARIABLES, outcome, privacy=privacy)
    completed = run_study(study, sites_of(study, patients(1500, 0)))
    parts = (part for finding in completed.findings for part in finding.parts)
    tables = {part.name: part for part in parts if isinstance(part, Table)}
    completed.bundle.save(tmp_path / "model")
    fresh = patients(30, 1)[list(VARIABLES)]
    predicted = hepafed.load_model(tmp_path / "model").predict(fresh)["event_risk"]
    assert [by_hand(tables, own) for _, own in fresh.iterrows()] == pytest.approx(
        list(predicted), abs=1e-4
    )
