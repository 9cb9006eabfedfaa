"""A small finished model of liver disease, and patients for it."""

import tomllib
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_shared.data.loading import from_frame
from hepafed_shared.models.state import Fitted
from hepafed_shared.study.schema import Study
from tests.support.direct import run_study

STUDY_TEXT = """\
name = "liver <b>"
synthetic = true
population = "Made-up adults with cirrhosis"
data = { patient_id = "id" }
training = { rounds = 8, max_missing = 0.2 }
model = { kind = "ai-avb", widths = [8, 8, 8], head = 8, normalize = true }
eligibility = { age = { range = [18, 80] } }

[variables]
age = { type = "number", range = [0, 110], unit = "years", label = "Age <script>" }
bilirubin = { type = "number", range = [1, 1000], unit = "umol/L", log = true }
albumin = { type = "number", range = [8, 65], unit = "g/L" }
inr = { type = "number", range = [0.5, 15] }
ascites = { type = "category", levels = ["none", "mild", "severe"] }
confused = { type = "category", levels = ["no", "yes"] }
creatinine = { type = "number", range = [10, 1500], unit = "umol/L" }

[outcomes]
death = { column = "died", positive = [1], negative = [0] }
icu = { column = "icu", positive = [1], negative = [0] }

[scores]
bilirubin = "bilirubin"
albumin = "albumin"
creatinine = "creatinine"
inr = "inr"
ascites = { variable = "ascites", absent = ["none"], mild = ["mild"], severe = ["severe"] }
encephalopathy = { variable = "confused", absent = ["no"], mild = ["yes"] }
"""
PATIENT = {
    "age": 61,
    "bilirubin": 68.4,
    "albumin": 27.5,
    "inr": 1.8,
    "ascites": "mild",
    "confused": "no",
    "creatinine": 132.6,
}


def cohort(size, seed=0):
    """Creatinine is missing so often that training drops it."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"{number:05d}" for number in range(size)],
            "age": random.integers(30, 80, size),
            "bilirubin": random.lognormal(3.3, 0.6, size).round(1),
            "albumin": random.uniform(20, 45, size).round(1),
            "inr": random.uniform(0.9, 2.6, size).round(2),
            "ascites": random.choice(["none", "mild", "severe"], size, p=[0.5, 0.3, 0.2]),
            "confused": random.choice(["no", "yes"], size, p=[0.75, 0.25]),
            "creatinine": np.where(random.random(size) < 0.5, np.nan, 90),
        }
    )
    severity = (frame.age - 55) / 15 - (frame.albumin - 32) / 7 + (frame.ascites == "severe") - 1
    return frame.assign(
        died=(random.random(size) < expit(severity)).astype(int),
        icu=(random.random(size) < expit(2 * frame.inr - 4)).astype(int),
    )


@cache
def trained():
    study = Study.model_validate(tomllib.loads(STUDY_TEXT))
    sites = {f"site{seed}": from_frame(study, cohort(200, seed)) for seed in range(3)}
    return run_study(study, sites).bundle


def shaken(bundle):
    """With noise on the network's weights. A short training leaves it all but linear, and
    a test of explanations would then pass for the wrong reason."""
    kind = bundle.study.model.kind
    own = bundle.model.fitted[kind]
    noise = np.random.default_rng(0).normal(0, 0.15, own.weights.shape).astype(own.weights.dtype)
    fitted = bundle.model.fitted | {kind: Fitted(weights=own.weights + noise, heads=own.heads)}
    return bundle.model_copy(update={"model": bundle.model.model_copy(update={"fitted": fitted})})
