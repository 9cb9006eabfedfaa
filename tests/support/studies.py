"""A small study with a known truth, for tests that need any study at all."""

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_shared.data.loading import from_frame
from hepafed_shared.study.proposal import resolved
from hepafed_shared.study.schema import Study

TINY_NETWORK = {"kind": "ai-avb", "widths": [4, 4, 8], "head": 8}


def small_study(**sections):
    """Keyword arguments are merged into the sections of the same name."""
    document = {
        "name": "small",
        "data": {"site_column": "site", "patient_id": "id"},
        "model": {"kind": "logistic"},
        "training": {"rounds": 6, "check_every": 3},
        "variables": {
            "age": {"type": "number", "range": [18, 100]},
            "bilirubin": {"type": "number", "range": [1, 1000], "log": True},
            "sex": {"type": "category", "levels": ["F", "M"]},
            "ascites": {"type": "category", "levels": ["none", "mild", "severe"]},
        },
        "outcomes": {
            "death": {"column": "died", "positive": [1], "negative": [0]},
            "bleed": {"column": "bled", "positive": [1], "negative": [0]},
        },
    }
    for name, section in sections.items():
        document[name] = document.get(name, {}) | section if isinstance(section, dict) else section
    return resolved(Study.model_validate(document))


def network_study(**sections):
    """For tests of rounds and their sampling: a tiny network that learns from the first round."""
    model = TINY_NETWORK | {"linear_path": True} | sections.pop("model", {})
    training = {"start": "scratch"} | sections.pop("training", {})
    return small_study(model=model, training=training, **sections)


def small_frame(sizes=(60, 50, 40), seed=0):
    """Sites are named a, b, c and so on. Some bilirubins and some bleeds are unknown."""
    random, n = np.random.default_rng(seed), sum(sizes)
    age, bilirubin = random.uniform(25, 85, n).round(), random.lognormal(3.2, 0.7, n).round(1)
    ascites = random.integers(3, size=n)
    risk = (age - 55) / 20 + np.log(bilirubin) - 3.2 + 0.5 * ascites - 1.2
    return pd.DataFrame(
        {
            "id": [f"p{index}" for index in range(n)],
            "site": np.repeat([chr(97 + index) for index in range(len(sizes))], sizes),
            "age": age,
            "bilirubin": np.where(random.random(n) < 0.08, np.nan, bilirubin.clip(1, 1000)),
            "sex": random.choice(["F", "M"], n),
            "ascites": np.array(["none", "mild", "severe"])[ascites],
            "died": (random.random(n) < expit(risk)).astype(int),
            "bled": np.where(random.random(n) < 0.1, np.nan, random.random(n) < expit(risk / 2)),
        }
    )


def sites_of(study, frame):
    return {name: from_frame(study, rows) for name, rows in frame.groupby("site")}
