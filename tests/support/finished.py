"""Finished models, and studies that validate them."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_shared.models.given import validating
from hepafed_shared.study.file import study_from
from tests.support.direct import run_study
from tests.support.studies import sites_of

HORIZON = 3
DECLARED = {
    "name": "published",
    "data": {"site_column": "site", "patient_id": "id", "time_unit": "years"},
    "variables": {
        "age": {"type": "number", "range": [18, 100], "unit": "years"},
        "bili": {"type": "number", "range": [1, 1000], "unit": "umol/L", "log": True},
        "sex": {"type": "category", "levels": ["F", "M"]},
    },
    "outcomes": {
        "death": {
            "column": "status",
            "positive": [1],
            "negative": [0],
            "competing": [2],
            "time": "years",
            "horizon": HORIZON,
        }
    },
}
TERMS = [
    {"variable": "age", "coefficient": 0.05, "add": -55},
    {"variable": "bili", "coefficient": 1.0, "per": 25, "log": "e"},
    {"variable": "sex", "coefficient": 0.4, "levels": ["M"]},
]
TYPICAL = {"age": 55, "bili": 25, "sex": "F"}


def published_document(typical=TYPICAL, **equation):
    """By default, the logistic equation by which `cohort` makes its patients."""
    form = {} if "baseline_survival" in equation else {"intercept": -1.5}
    equations = {"death": {"terms": TERMS} | form | equation}
    model = {"kind": "published", "source": "A journal", "typical": typical, "equations": equations}
    return DECLARED | {"model": model}


def published_study(equation=(), **sections):
    return study_from(published_document(**dict(equation)) | sections, "the study")


def cohort(size=900, sites=3, seed=0, intercept=0.0, slope=1.0, lost=0.0, competing=0.0):
    """`score` is the default equation's log odds, and the true ones are intercept + slope × score.
    `lost` is the hazard of censoring, and `competing` the share of the others who have such an
    event. `truth` is what follow-up to the horizon would have shown."""
    random = np.random.default_rng(seed)
    age, bili = random.uniform(25, 85, size).round(), random.lognormal(3.2, 0.8, size).clip(1, 999)
    men = random.random(size) < 0.5
    score = -1.5 + 0.05 * (age - 55) + np.log(bili / 25) + 0.4 * men
    died = random.random(size) < expit(intercept + slope * score)
    status = np.where(died, 1, 2 * (random.random(size) < competing))
    time = np.where(status, random.uniform(0.01, HORIZON, size), HORIZON + 1)
    censored = random.exponential(size=size) / (lost + 1e-12)
    return pd.DataFrame(
        {
            "id": [f"{seed}-{index}" for index in range(size)],
            "site": [f"s{seed}-{index % sites}" for index in range(size)],
            "age": age,
            "bili": bili,
            "sex": np.where(men, "M", "F"),
            "status": np.where(censored < time, 0, status),
            "years": np.minimum(time, censored),
            "score": score,
            "truth": died.astype(int),
        }
    )


def run(study, frame, given=None):
    return run_study(study, sites_of(study, frame), given)


@cache
def trained(kind="logistic"):
    """A bundle that was trained on a `cohort` at three sites of its own."""
    settings = {"ai-avb": {"widths": [4, 4, 8], "head": 8}, "boosted": {"trees": 3}}.get(kind, {})
    sections = {"name": "first", "model": {"kind": kind} | settings, "training": {"rounds": 3}}
    study = study_from(DECLARED | sections, "the study")
    return run(study, cohort(450, seed=99, competing=0.2)).bundle


def validated(bundle, frame, **sections):
    return run(validating({"name": "second"} | sections, bundle, "the study"), frame, bundle)
