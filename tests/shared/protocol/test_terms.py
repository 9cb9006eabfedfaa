"""The harness for small groups finds the faults that are planted, and no others."""

from typing import Literal

import numpy as np
import pytest

from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.study.proposal import Roles
from tests.support.awkward import awkward_study, awkward_table
from tests.support.clinical import sites_of
from tests.support.terms import TRACER, Terms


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

    def blur(self, study, answer):
        return np.array([self.noise])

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
