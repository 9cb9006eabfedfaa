"""Small made-up cohorts that hold every kind of small group, and studies of them.

A patient's id says what is rare about them, so that a fault names its cause.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_shared.study.schema import Study
from tests.support.terms import TRACER

_BINARY = {"type": "category", "levels": [0, 1]}
_EVENT = {"positive": [1], "negative": [0]}


def awkward_study(**sections):
    """A section's keys are added to the study's own. None removes the section."""
    document = {
        "name": "awkward",
        "data": {"site_column": "site", "patient_id": "id"},
        "validation": {"held_out": ["0"]},
        "model": {"kind": "logistic"},
        "training": {"rounds": 5},
        "variables": {
            "age": {"type": "number", "range": [18, 110]},
            "marker": {"type": "number", "range": [0.1, 2000], "log": True},
            "dose": {"type": "number", "range": [0, 100]},
            "sex": {"type": "category", "levels": ["F", "M"]},
            "cause": {"type": "category", "levels": ["viral", "alcohol", "fluke"]},
            "a": _BINARY,
            "b": _BINARY,
            "c": _BINARY,
            TRACER: _BINARY | {"input": False},
        },
        "outcomes": {
            "death": _EVENT | {"column": "died", "time": "days", "horizon": 300},
            "rash": _EVENT | {"column": "rash", "role": "report"},
        },
        "comparison": {
            "treatment": {"column": "drug", "treated": ["novel"], "reference": ["usual"]},
            "outcomes": ["death"],
            "follow_up": 500,
            "adjust_for": ["age", "marker", "cause", TRACER],
        },
    }
    changed = {name: keys and document.get(name, {}) | keys for name, keys in sections.items()}
    return Study.model_validate(document | changed)


def awkward_table(
    seed=0, size=120, sites=4, treated=0.5, followed=1500, held_out_deaths=None, in_a_tail=False
):
    """Site 0 is held out by default, and has at most `held_out_deaths`. `treated` is the novel
    drug's share among the older half. With `in_a_tail`, the rare cause goes to the 15 youngest
    patients, and to the oldest outside site 0."""
    random = np.random.default_rng(seed)
    age = random.normal(60, 12, size).clip(20, 100)
    death = random.exponential(450 * np.exp((60 - age) / 12))
    lost = random.exponential(followed, size)
    table = pd.DataFrame(
        {
            "id": [f"patient {i}" for i in range(size)],
            "site": (np.arange(size) % sites).astype(str),
            "age": age,
            "marker": random.lognormal(3, 1, size).clip(0.2, 1900),
            "dose": 20.0,
            "sex": random.choice(["F", "M"], size),
            "cause": random.choice(["viral", "alcohol"], size),
            "a": random.integers(2, size=size),
            "b": (random.random(size) < expit((age - 70) / 10)).astype(int),
            "c": 0,
            TRACER: random.integers(2, size=size),
            "drug": np.where(
                random.random(size) < np.where(age > 60, treated, 0.5), "novel", "usual"
            ),
            "died": (death <= lost).astype(int),
            "days": np.minimum(death, lost),
            "rash": (random.random(size) < 0.3).astype(int),
        }
    )
    if held_out_deaths is not None:
        deaths = table.query("site == '0' and died == 1").sort_values("days").index
        table.loc[deaths[held_out_deaths:], ["died", "days"]] = 0, 600.0
    rare = {
        "rare level": ("cause", "fluke", [1, 6]),
        "rare condition": ("c", 1, [2, 7, 9]),
        "rare missing number": ("marker", np.nan, [3, 4]),
        "rare missing level": ("sex", None, [5, 8]),
        "odd dose": ("dose", 37.3, [10, 13]),
        "unknown arm": ("drug", None, [11]),
        "unknown outcome": ("died", np.nan, [14]),
    }
    for why, (column, value, rows) in rare.items():
        table[column] = table[column].mask(table.index.isin(rows), value)
        table.loc[rows, "id"] = [f"{why} {row}" for row in rows]
    if in_a_tail:
        level = [*table.age.nsmallest(15).index, table.query("site != '0'").age.idxmax()]
        table["cause"] = table.cause.replace("fluke", "viral")
        table.loc[level, "cause"] = "fluke"
    return table
