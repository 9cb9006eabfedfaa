"""No word of any sum, and no difference of two, describes fewer than `min_cell` patients.

Whole studies run on awkward cohorts, and `tests.support.terms` takes each sum apart by patient.
Every `Query` class must be among those asked, so a new kind fails here until a study asks it.
"""

import re
from collections import defaultdict
from functools import cache

import pytest

from hepafed_shared.analyses.planning import plan_of
from tests.support.awkward import awkward_study, awkward_table
from tests.support.clinical import sites_of
from tests.support.graphs import TINY
from tests.support.queries import query_kinds
from tests.support.terms import Terms, recorded

GRAPH = {"kind": "graph", "nodes": ["a", "b", "c"], "smallest_group": 20, **TINY}
STUDIES = {
    "comparison": ({}, {}),
    "small arm": (
        {"validation": {"held_out": ["0", "1"], "internal_share": 0.0}},
        {"sites": 5, "size": 90, "treated": 0.05},
    ),
    "few held-out events": (
        {"validation": {"held_out": ["0", "1"]}, "comparison": {"adjust_for": []}},
        {"sites": 5, "size": 120, "held_out_deaths": 3},
    ),
    "few held-out events in a regression": (
        {"comparison": None, "regressions": {"r": {"outcome": "death", "covariates": ["age"]}}},
        {"size": 120, "held_out_deaths": 3},
    ),
    "network": (
        {
            "model": {"kind": "ai-avb", "widths": [4, 4, 8], "head": 8},
            "training": {"sampling_rate": 0.5},
            "validation": {"held_out": [], "folds": "sites"},
            "eligibility": {"age": {"range": [18, 85]}},
            "comparison": None,
        },
        {"sites": 6, "size": 60},
    ),
    "spline": (
        {"model": {"kind": "spline"}, "validation": {"internal_share": 0.0}, "comparison": None},
        {"size": 130, "in_a_tail": True},
    ),
    "boosted": (
        {
            "model": {"kind": "boosted", "trees": 2, "smallest_leaf": 25},
            "validation": {"held_out": [], "tuning_share": 0.25},
            "comparison": None,
        },
        {"sites": 3, "size": 170},
    ),
    "cox": (
        {"model": {"kind": "cox"}, "validation": {"internal_share": 0.6}, "comparison": None},
        {"size": 140, "followed": 300},
    ),
    "none": (
        {
            "model": {"kind": "none"},
            "comparison": None,
            "description": {"group_by": "cause"},
            "regressions": {
                "r": {"outcome": "death", "covariates": ["age", "b"], "imputations": 5}
            },
        },
        {"size": 70},
    ),
    "graph": (
        {
            "model": GRAPH,
            "training": {"start": "scratch"},
            "outcomes": {"rash": {"column": "rash", "positive": [1], "negative": [0]}},
            "validation": {"held_out": []},
            "comparison": None,
        },
        {"sites": 3, "size": 70},
    ),
}
"""The study's sections, and the cohort's settings."""
SUBTRACTED = {
    "few held-out events and a Cox model": (
        {"model": {"kind": "cox"}, "comparison": {"adjust_for": []}},
        {"size": 160, "held_out_deaths": 3},
    ),
    "uncounted events and a Cox model": (
        {
            "model": {"kind": "cox"},
            "validation": {"internal_share": 0.0},
            "comparison": None,
            "regressions": {"r": {"outcome": "death", "covariates": ["age"]}},
        },
        {"size": 260},
    ),
    "few held-out events and folds": (
        {
            "validation": {"folds": 2},
            "comparison": None,
            "regressions": {"r": {"outcome": "death", "covariates": ["age"]}},
        },
        {"sites": 7, "size": 126, "held_out_deaths": 3},
    ),
}
"""Their fits have under 200 patients for a dozen columns."""
LAST_INTERVAL = {
    "few held-out events and a Cox model": 0.41,
    "uncounted events and a Cox model": 0.32,
}
"""The blur there. As the docs' limits say, the hazards of the last few patients at risk pass it."""


@cache
def asked(name):
    """The study's plan and sites, and of each release the first, second and last two asks of each
    set of sites. The ones in between are further steps of an iteration."""
    sections, cohort = (STUDIES | SUBTRACTED)[name]
    study = awkward_study(**sections)
    table = awkward_table(**cohort)
    if study.regressions:  # Enough are missing to impute them.
        table["b"] = table.b.mask(table.index % 7 == 5)
    sites = sites_of(study, table)
    plan, seen = recorded(study, sites)
    steps = defaultdict(list)
    for ask, _ in seen:
        plain = [value for _, value in ask.query if isinstance(value, str | bool)]
        steps[ask.release, ask.sites, ask.query.size(plan.study), *plain].append(ask)
    asks = [ask for own in steps.values() for ask in own[:2] + own[2:][-2:]]
    return plan, asks, sites


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_no_sum_describes_a_few_patients(name):
    faults = Terms(*asked(name)).faults()
    assert not faults, "\n".join(["", *faults])


@pytest.mark.slow
@pytest.mark.parametrize("name", SUBTRACTED)
def test_no_subtraction_gives_a_held_out_sites_events(name):
    faults = Terms(*asked(name)).faults()
    if blur := LAST_INTERVAL.get(name):
        faults = [
            own for own in faults if not re.match(rf"TargetRegression.*\(noise {blur}\)", own)
        ]
    assert not faults, "\n".join(["", *faults])


@pytest.mark.slow
def test_every_kind_of_query_is_asked_by_a_study_here():
    """But for those that no study plans unless it is private, where noise covers every word."""
    planned = {False: set(), True: set()}
    for name in STUDIES | SUBTRACTED:
        plan = asked(name)[0]
        privacy = plan.study.privacy.model_copy(update={"epsilon": 3.0})
        private = plan_of(plan.study.model_copy(update={"privacy": privacy}), plan.roles)
        for own in plan, private:
            planned[own.study.private] |= {release.query for release in own.releases.values()}
    exact = {type(ask.query) for name in STUDIES | SUBTRACTED for ask in asked(name)[1]}
    assert query_kinds() - exact <= planned[True] - planned[False]
