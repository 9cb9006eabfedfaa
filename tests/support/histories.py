"""A small finished graph model, and dated records for it, with times in days from the index."""

import tomllib
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_shared.data.loading import load_site
from hepafed_shared.study.schema import Study
from tests.support.bedside import shaken
from tests.support.direct import run_study

STUDY_TEXT = """\
name = "histories"
data = { patient_id = "id" }
training = { rounds = 4 }

[model]
kind = "graph"
nodes = ["hcv", "diabetes", "liver"]
groups = ["sex", "viral"]
widths = [8, 8]

[variables]
age = { type = "number", range = [0, 110], unit = "years" }
sex = { type = "category", levels = ["F", "M"] }

[outcomes]
ascites = { column = "ascites", positive = [1], negative = [0] }
varices = { column = "varices", positive = [1], negative = [0] }

[records.conditions]
hcv = { icd10 = ["B18.2"], label = "Hepatitis C" }
hiv = { icd10 = ["B20"] }
diabetes = { icd10 = ["E11"] }
liver = { icd10 = ["B18.1-B18.9", "K76"], label = "Liver disease" }
viral = { includes = ["hcv", "hiv"] }

[records.drugs]
statin = { names = ["simvastatin"], usual_dose = 20, max_dose = 80 }
"""


def tables(size, seed=0):
    random = np.random.default_rng(seed)
    ids = np.array([f"P{number}" for number in range(size)])
    has = {code: random.random(size) < 0.3 for code in ("B18.2", "B20", "E11.9", "K76.0")}
    diagnoses = pd.concat(
        pd.DataFrame({"id": ids[own], "code": code, "date": -random.integers(0, 4000, own.sum())})
        for code, own in has.items()
    )
    start = -random.integers(100, 900, len(ids[::4]))
    return {
        "patients": pd.DataFrame(
            {
                "id": ids,
                "age": random.integers(30, 80, size),
                "sex": random.choice(["F", "M"], size),
                "ascites": 1 * (random.random(size) < expit(2 * has["B18.2"] - 1)),
                "varices": 1 * (random.random(size) < expit(has["B18.2"] + 1.0 * has["E11.9"] - 1)),
            }
        ),
        "diagnoses": diagnoses,
        "prescriptions": pd.DataFrame(
            {"id": ids[::4], "drug": "simvastatin", "start": start, "end": start + 89, "dose": 40}
        ),
    }


def one_patient(**years):
    """A man of 58 with these codes, and a statin for 90 days that began 4 years ago."""
    days = [-365.25 * since for since in years.values()]
    return {
        "patients": pd.DataFrame({"id": ["A"], "age": 58, "sex": "M"}),
        "diagnoses": pd.DataFrame({"id": ["A"] * len(days), "code": list(years), "date": days}),
        "prescriptions": pd.DataFrame(
            {"id": ["A"], "drug": "simvastatin", "start": -1461, "end": -1372, "dose": 40}
        ),
    }


def saved(folder, frames):
    folder.mkdir()
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder


@cache
def graph_bundle():
    study = Study.model_validate(tomllib.loads(STUDY_TEXT))
    with TemporaryDirectory() as folder:
        paths = [saved(Path(folder, f"site{seed}"), tables(200, seed)) for seed in range(3)]
        sites = {path.name: load_site(study, path) for path in paths}
    return shaken(run_study(study, sites).bundle)
