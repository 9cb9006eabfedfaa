"""No word of any sum, and no difference of two, describes fewer than `min_cell` patients.

Whole studies run on awkward cohorts, and `tests.support.terms` takes each sum apart by patient.
Every `Query` class must be among those asked, so a new kind fails here until a study asks it.
"""

from collections import defaultdict
from functools import cache
from typing import Literal

import numpy as np
import pytest

from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.study.proposal import Roles
from tests.support.awkward import awkward_study, awkward_table
from tests.support.clinical import sites_of
from tests.support.graphs import TINY
from tests.support.queries import query_kinds
from tests.support.terms import TRACER, Terms, recorded

GRAPH = {"kind": "graph", "nodes": ["a", "b", "c"], "smallest_group": 20, **TINY}
STUDIES = {
    "comparison": ({}, {}),
    "small arm": (
        {"validation": {"held_out": ["0", "1"], "internal_share": 0.0}},
        {"sites": 5, "size": 90, "treated": 0.05},
    ),
    "network": (
        {
            "model": {"kind": "ai-avb", "widths": [4, 4, 8], "head": 8},
            "training": {"sampling_rate": 0.5},
            "validation": {"held_out": [], "folds": 2},
            "eligibility": {"age": {"range": [18, 85]}},
            "comparison": None,
        },
        {"sites": 6, "size": 60},
    ),
    "graph": (
        {
            "model": GRAPH,
            "outcomes": {"rash": {"column": "rash", "positive": [1], "negative": [0]}},
            "validation": {"held_out": []},
            "comparison": None,
        },
        {"sites": 3, "size": 70},
    ),
}
"""The study's sections, and the cohort's settings."""


@cache
def asked(name):
    """The study's plan and sites, and of each release the first, second and last two asks of each
    set of sites. The ones in between are further steps of an iteration."""
    sections, cohort = STUDIES[name]
    study = awkward_study(**sections)
    sites = sites_of(study, awkward_table(**cohort))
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
def test_every_kind_of_query_is_asked_by_a_study_here():
    """But for those that only a study under differential privacy asks, which noise covers."""
    study = awkward_study(privacy={"epsilon": 30.0}, validation={"held_out": ["0", "1", "2"]})
    _, private = recorded(study, sites_of(study, awkward_table(size=600, sites=6)))
    exact = {type(ask.query) for name in STUDIES for ask in asked(name)[1]}
    assert query_kinds() - exact <= {type(ask.query) for ask, _ in private}


class Planted(Statistic):
    """Totals of one column over the patients whose ids do, or do not, begin with a text."""

    column: str
    who: str = ""
    but: str = "nobody"
    as_: Literal["values", "doubled", "ones"] = "values"
    noise: float = 0.0

    def size(self, study):
        return 1

    def sensitivity(self, study):
        return 1.0

    def blur(self, study):
        return self.noise

    def tally(self, rows):
        ids, values = rows.screened.ids.str, rows.screened.values[self.column].to_numpy()
        values = {"values": values, "doubled": 2 * values, "ones": values * 0 + 1}[self.as_]
        return np.array([np.nansum(values[ids.startswith(self.who) & ~ids.startswith(self.but)])])


@pytest.mark.parametrize(
    ("queries", "fault"),
    [
        ([Planted(column="age")], None),
        ([Planted(column="age", who="rare level", as_="ones")], None),
        ([Planted(column="age", who="rare level")], "carries the values of rare level"),
        ([Planted(column="age", who="rare level", noise=110)], None),
        ([Planted(column="age", who="rare level", noise=10)], "carries the values of rare level"),
        ([Planted(column=TRACER, who="rare condition")], "counts the levels of rare condition"),
        ([Planted(column="age"), Planted(column="age", but="rare")], None),
        ([Planted(column="age"), Planted(column="age", but="odd", as_="doubled")], "describes odd"),
        ([Planted(column=TRACER), Planted(column=TRACER, but="odd")], "describes odd"),
        ([Planted(column="dose"), Planted(column="dose", as_="ones")], "describes odd dose"),
    ],
)
def test_the_harness_finds_what_is_planted(queries, fault):
    study, names = awkward_study(), tuple("0123")
    sites = sites_of(study, awkward_table(size=24))
    asks = [Ask("planted", query, names) for query in queries]
    faults = Terms(Plan(study, Roles(names, ()), []), asks, sites).faults()
    assert [fault in line for line in faults] == ([True] if fault else [])


def test_the_harness_takes_the_training_sites_from_all_sites():
    study, roles = awkward_study(), Roles(tuple("123"), ("0",))
    query = Planted(column="age", as_="ones")
    asks = [Ask("planted", query, sites) for sites in (roles.everyone, roles.training)]
    (fault,) = Terms(Plan(study, roles, []), asks, sites_of(study, awkward_table(size=16))).faults()
    assert "held-out site's count" in fault
