"""A study's regressions on made-up patients."""

import numpy as np
import pandas as pd
from scipy.special import expit

from hepafed_server.report.sections import regressions as section
from hepafed_shared.analyses.regression import analysis
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import drive
from hepafed_shared.protocol.query import RandomSource, Sum
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study
from tests.support.clinical import sites_of

PLANTED = {"age": 0.04, "marker": 0.02, "sex=M": -0.5, "cause=alcohol": 0.4}
"""In all three outcomes."""


def regression_study(outcome, covariates=("age", "marker", "sex", "cause"), privacy=None, **keys):
    event = {"positive": [1], "negative": [0]}
    return Study.model_validate(
        {
            "name": "regressions",
            "model": {"kind": "logistic"},
            "variables": {
                "age": {"type": "number", "range": [0, 120], "unit": "years"},
                "marker": {"type": "number", "range": [-200, 2000]},
                "sex": {"type": "category", "levels": ["F", "M"]},
                "cause": {"type": "category", "levels": ["viral", "alcohol", "other"]},
                "stay": {"type": "number", "range": [-50, 100], "input": False},
            },
            "outcomes": {
                "bleed": event | {"column": "bled"},
                "death": event | {"column": "died", "time": "days", "horizon": 300},
            },
            "regressions": {"main": {"outcome": outcome, "covariates": covariates, **keys}},
            "privacy": privacy or {},
        }
    )


def regression_table(seed=0, size=600, sites=4, lacking=0.0, outcome="bleed"):
    """About the share `lacking` lack the marker, and as many the sex. That is at random: likelier
    for the old, and for those with the `outcome` or more of it."""
    random = np.random.default_rng(seed)
    age, male = random.normal(60, 12, size).clip(18, 100).round(), random.random(size) < 0.5
    marker = (40 + 0.6 * (age - 60) + random.normal(0, 15, size)).round(1)
    cause = random.choice(["viral", "alcohol", "other"], size, p=[0.3, 0.45, 0.25])
    score = 0.04 * (age - 60) + 0.02 * (marker - 40) - 0.5 * male + 0.4 * (cause == "alcohol")
    death, lost = (
        600 * random.weibull(0.8, size) * np.exp(-score / 0.8),
        random.uniform(50, 1500, size),
    )
    table = pd.DataFrame(
        {
            "site": random.integers(sites, size=size).astype(str),
            "age": age,
            "marker": marker,
            "sex": np.where(male, "M", "F"),
            "cause": cause,
            "stay": 10 + score + random.normal(0, 1.5, size),
            "bled": (random.random(size) < expit(score - 0.7)).astype(int),
            "died": (death <= lost).astype(int),
            "days": np.ceil(np.minimum(death, lost)),
        }
    )
    worse = {
        "bleed": 2 * table.bled - 0.7,
        "death": 2 * table.died - 1.2,
        "stay": (table.stay - 10) / 1.5,
    }
    for name in ("marker", "sex"):
        chance = 2 * lacking * expit((age - 60) / 15 + worse[outcome])
        table[name] = table[name].mask(random.random(size) < chance)
    return table


def regressed(study, table, seed=0, seen=None):
    """The finding, from plain sums. Under differential privacy they get the plan's noise, with
    all of the budget going to the regressions. Each query and its sum are added to `seen`."""
    sites = {name: Rows(study, own) for name, own in sites_of(study, table).items()}
    roles = Roles(tuple(sorted(sites)), ())
    plan = Plan(study, roles, analysis.releases(study, roles))
    program, random = analysis.run(plan, None), np.random.default_rng(seed)

    def total(ask):
        noise, source = (
            plan.encoding(ask).site_noise * len(sites) ** 0.5,
            RandomSource(random, None),
        )
        values = np.sum([ask.query.answer(rows, source) for rows in sites.values()], axis=0)
        values = values + random.normal(0, noise, len(values)) if noise else values
        if seen is not None:
            seen.append((ask.query, values))
        return Sum(values, ask.sites, noise)

    found = drive(program, lambda asks: list(map(total, asks)))
    return section.write(study, roles, Gate.of(study).publish(found))[0]


def main_of(study, table, seed=0):
    return regressed(study, table, seed).results["regressions"]["main"]
