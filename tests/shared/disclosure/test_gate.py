from dataclasses import make_dataclass
from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from hepafed_server.report.findings import Finding, Section
from hepafed_shared.analyses.analysis import Analysis
from hepafed_shared.arrays import Floats
from hepafed_shared.disclosure.gate import Count, Gate, Label, Measure, Measures
from hepafed_shared.protocol.program import known
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.study import extensions
from tests.support.clinical import sites_of, trial_study, trial_table
from tests.support.direct import run_study

counts = st.integers(0, 9)


def test_the_worked_example():
    assert Gate(5).merge(np.array([3, 2, 0, 6, 1.0])).tolist() == [0, 2]


@settings(max_examples=200)
@given(st.lists(st.tuples(counts, counts), min_size=1, max_size=30), st.integers(1, 11))
def test_no_merged_run_is_a_small_count_unless_the_total_is(rows, min_cell):
    table = np.array(rows, float)
    runs = np.add.reduceat(table, Gate(min_cell).merge(table))
    assert (runs.sum(0) == table.sum(0)).all()
    assert not Gate(min_cell).small(*runs.flat) or len(runs) == 1


@settings(max_examples=200)
@given(st.lists(counts, min_size=1, max_size=30), st.integers(1, 11))
def test_a_lone_sites_histogram_keeps_its_patients_and_shows_no_small_cell(bins, min_cell):
    gathered = Gate(min_cell).gathered(np.array(bins, float))
    if 0 < sum(bins) < min_cell:
        assert gathered is None
    else:
        assert gathered.sum() == sum(bins)
        assert not Gate(min_cell).small(*gathered)


def test_a_coarse_share_does_not_tell_small_counts_apart():
    assert {Gate(5).coarse_share(count, 200) for count in range(5)} == {0.0}
    assert {Gate(5).coarse_share(97, total) for total in range(196, 201)} == {0.5}


def result(hint, value):
    return make_dataclass("Result", [("field", hint)], frozen=True)(value)


class Pair(NamedTuple):
    deaths: Count | Absent
    day: Measure


class Document(BaseModel):
    pairs: dict[str, list[Pair]]


def test_a_small_count_is_withheld_at_any_depth():
    pairs = [Pair(0, 3.0), Pair(4, 3.0), Pair(5, 3.0)]
    published = Gate(5).publish(result(Document, Document(pairs={"arm": pairs})))
    assert published.field.pairs["arm"] == [(0, 3.0), (Gate(5).withheld, 3.0), (5, 3.0)]


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Measures, (3.0, 1.0)),
        (dict[Measure, Count], {3.0: 12}),
        (Label | None, "site 3"),
        (str, "no digits"),
        (Estimate, Estimate(3.0)),
    ],
)
def test_what_is_declared_to_be_no_small_count_passes(hint, value):
    assert Gate(5).publish(result(hint, value)).field == value


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (int, 3),
        (float, 3.0),
        (Floats, np.array([3.0])),
        (str, "3 deaths"),
        (Any, {"deaths": 3}),
        (dict[Label, int], {"site 1": 3}),
        (dict[Measure, int], {365.0: 3}),
        (tuple[Measure, int], (365.0, 3)),
        (set[int], {3}),
    ],
)
def test_a_number_of_an_undeclared_kind_is_refused(hint, value):
    with pytest.raises(TypeError, match=r"Result\.field could hold a count"):
        Gate(5).publish(result(hint, value))


def run_with_analysis(monkeypatch, found):
    """A whole study with one more analysis, whose section prints all that it is given."""
    new = {
        extensions.ANALYSES: Analysis(lambda *_: [], lambda *_: known(found)),
        extensions.SECTIONS: Section(lambda *given: [Finding("New", [], {"new": given[-1].field})]),
    }
    load, names = extensions.load, extensions.analyses_of
    monkeypatch.setattr(extensions, "load", lambda g, n: new[g] if n == "new" else load(g, n))
    monkeypatch.setattr(extensions, "analyses_of", lambda study: [*names(study), "new"])
    study = trial_study(comparison=None, training={"rounds": 1})
    return run_study(study, sites_of(study, trial_table(0, 200, sites=3))).results["new"]


def test_an_analysis_that_forgets_the_rule_publishes_no_small_count(monkeypatch):
    assert run_with_analysis(monkeypatch, result(Count, 3)) == Gate(5).withheld


@pytest.mark.parametrize("found", [result(int, 3), {"deaths": 3}])
def test_an_analysis_that_forgets_to_declare_a_count_publishes_nothing(monkeypatch, found):
    with pytest.raises(TypeError, match="disclosure gate"):
        run_with_analysis(monkeypatch, found)
