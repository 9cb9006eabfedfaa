"""What a coordinator receives from a comparison or a regression describes no small group.

Each study here takes every one of its sums apart by patient, beside the baseline tables' sums.
"""

import numpy as np
import pytest

from tests.support.awkward import awkward_study, awkward_table
from tests.support.clinical import sites_of
from tests.support.terms import TRACER, Terms, recorded

pytestmark = pytest.mark.slow
OURS = ("comparison's", "regression ", "life table", "balance")
TABLES = ("eligible", "training levels")
CLEAN = {
    "marker": lambda t: t.marker.fillna(20.0),
    "cause": lambda t: t.cause.replace("fluke", "viral"),
}


def faults(table, **sections):
    study = awkward_study(validation={"held_out": []}, **sections)
    sites = sites_of(study, table)
    plan, seen = recorded(study, sites)
    asks, count = [], {}
    for ask, _ in seen:  # Of an iteration, the first two steps.
        sample = getattr(getattr(ask.query, "problem", None), "sample", None)
        key = ask.release, ask.query.size(study), sample and (sample.response, sample.group)
        count[key] = count.get(key, 0) + 1
        ours = ask.release.startswith(OURS)
        if (ours and not (sample and count[key] > 2)) or ask.release.startswith(TABLES):
            asks.append(ask)
    assert sum(ask.release.startswith(OURS) for ask in asks) > 5
    return [
        line
        for line in Terms(plan, asks, sites).faults()
        if any(f"({name}" in line for name in OURS)
    ]


def clean(size=70, **settings):
    table = awkward_table(size=size, **settings).assign(**CLEAN)
    return table.assign(drug=table.drug.fillna("usual"), died=table.died.fillna(0))


def test_a_lone_censored_patient_is_in_no_sum_of_their_own():
    table = clean().assign(died=1, days=lambda t: t.days % 450 + 1)
    table.loc[20, "died"] = 0
    assert not faults(table, comparison={"adjust_for": ["age", TRACER]})


def test_one_empty_treatment_cell_and_two_incomplete_rows():
    table = clean()
    table.loc[11, "drug"], table.loc[3:4, "marker"] = None, np.nan
    assert not faults(table, comparison={"adjust_for": ["age", "marker", TRACER]})


def test_a_small_arm_in_a_risk_group():
    assert not faults(clean(treated=0.08), comparison={"adjust_for": ["age", TRACER]})


def test_rare_levels_near_constant_numbers_and_an_outcome_without_a_time():
    keys = {"adjust_for": ["age", "dose", "cause", "b", "c"], "outcomes": ["death", "rash"]}
    assert not faults(awkward_table(size=90), comparison=keys)


@pytest.mark.parametrize("missing", ["impute", "complete"])
def test_regressions(missing):
    keys = {"covariates": ["marker", "dose", "cause", "a", "b", TRACER], "missing": missing}
    keys |= {"interactions": [["marker", "a"]], "imputations": 5}
    models = {outcome: keys | {"outcome": outcome} for outcome in ("death", "rash", "age")}
    table = awkward_table(size=60).assign(b=lambda t: t.b.mask(t.index > 51))
    assert not faults(table, regressions=models, comparison={"adjust_for": []})


def test_a_regression_whose_events_are_the_comparisons_but_for_a_few():
    table = clean()
    table.loc[table.query("died == 1 and days < 500").index[:2], "drug"] = None
    models = {"r": {"outcome": "death", "covariates": ["age"], "follow_up": 500}}
    assert not faults(table, regressions=models, comparison={"adjust_for": ["age"]})


def test_two_compared_outcomes_that_differ_by_a_few_events():
    table = clean().assign(failed=lambda t: t.died)
    table.loc[table.query("died == 0 and days < 500").index[:2], "failed"] = 1
    failure = {"column": "failed", "time": "days", "horizon": 300, "role": "report"}
    outcomes = {"failure": failure | {"positive": [1], "negative": [0]}}
    keys = {"adjust_for": ["age"], "outcomes": ["death", "failure"]}
    assert not faults(table, outcomes=outcomes, comparison=keys)


@pytest.mark.parametrize("outcome", ["death", "rash", "marker"])
def test_a_level_with_one_patient_in_a_splines_tail(outcome):
    keys = {"outcome": outcome, "covariates": ["age", "cause"], "splines": {"age": 4}}
    table = clean(size=100).assign(cause=awkward_table(size=100, in_a_tail=True).cause)
    assert not faults(table, regressions={"r": keys}, comparison=None, model={"kind": "none"})


def test_cox_regression_on_one_category_with_a_level_that_few_leave_early():
    table = clean(size=90, followed=1e9)
    level = [*table.query("days > 500").index[:12], *table.query("days < 400").index[:2]]
    table.loc[level, "cause"] = "fluke"
    models = {"r": {"outcome": "death", "covariates": ["cause"], "follow_up": 500}}
    assert not faults(table, regressions=models, comparison=None, model={"kind": "none"})
