"""Every number that whole studies publish, against their pooled patients."""

from dataclasses import replace

import numpy as np
import pytest

from hepafed_server.report.drawing import GUIDE, band
from hepafed_server.report.findings import Figure, Finding, Table
from tests.support import truth
from tests.support.truth.drawn import ShownFigure
from tests.support.truth.shown import Cell, Tally
from tests.support.truth.studies import DEMOS, FINISHED, REAL, pooled

MISSES = {
    "pbc3": ["results.metrics.logistic.internal.death_2y.c_index: shows 0.7214", "table c-index"]
}
"""One figure is past its tolerance, as docs/report.md says: the pooled rows give 0.7273."""


@pytest.mark.slow
@pytest.mark.parametrize("name", [*REAL, *FINISHED, *DEMOS])
def test_all_that_is_published_is_true(name, request):
    study = pooled(name, request.getfixturevalue("real_data")) if name in REAL else pooled(name)
    tally = truth.compare(study, study.completed.results, study.findings)
    missed = [line.partition(",")[0] for line in tally.wrong]
    assert missed == MISSES.get(name, []), "\n".join(tally.wrong[:30])
    assert not tally.unchecked, "Without a truth:\n" + "\n".join(tally.unchecked[:30])


@pytest.mark.slow
def test_the_privacy_section_of_a_private_study_is_true(real_data):
    study = pooled("pbc3", real_data, "privacy.epsilon=3")
    section = [own for own in study.findings if own.title == "Privacy"]
    tally = truth.compare(study, {"privacy": study.completed.results["privacy"]}, section)
    assert tally.items and tally.wrong == tally.unchecked == []


@pytest.mark.slow
def test_a_new_number_has_no_truth_and_a_changed_one_is_wrong():
    study = pooled("avb")
    sites = next(p for f in study.findings for p in f.parts if getattr(p, "name", "") == "sites")
    changed = replace(sites, rows=[[role, f"{int(n) + 1}", names] for role, n, names in sites.rows])
    table = Table("new", "New", ["Outcome", "Risk"], [["Death at 1 year", "12%"]])
    figure = Figure("new", "New", lambda figure: figure.subplots().plot([0.1, 0.2]))
    findings = [Finding("New", [changed, table, figure])]
    tally = truth.compare(study, {"new": {"risks": [0.5, None]}}, findings)
    assert len(tally.wrong) == 2
    places = [line.split(",")[0] for line in tally.unchecked]
    assert places == ["results.new.risks.0: 0.5", "table new", "figure new"]


@pytest.mark.parametrize(
    ("text", "truths", "wrong"),
    [
        ("1,227 (21.4%)", (1227, 0.2144), 0),
        ("1,227 (21.4%)", (1228, 0.2146), 2),
        ("−5.4 (-8.3 to 2.6)¹", (-5.4, -8.3, 2.6), 0),
        ("< 0.001", (1e-9,), 0),
        ("< 0.001", (0.01,), 1),
        ("0.5", (np.nan,), 1),
    ],
)
def test_a_cell_is_read_to_its_last_digit(text, truths, wrong):
    tally = Tally()
    Cell(tally, "", text).near(*truths)
    assert (len(tally.wrong), tally.unchecked) == (wrong, [])


def test_a_figure_is_read_back_as_it_was_drawn():
    def draw(figure):
        axes = figure.subplots()
        axes.axhline(0.5, **GUIDE)
        band(axes, [0, 1, 2], [1, 2, 3], [4, 5, 6], 1)
        axes.hlines([7, 8], [0.1, 0.2], [0.3, 0.4])
        axes.text(1, 2, "221")

    tally = Tally()
    (panel,) = ShownFigure(tally, Figure("f", "f", draw)).panels
    assert len(tally.unchecked) == 3 and panel.bands[0].series == 1
    panel.bands[0].near(x=[0, 1, 2], low=[1, 2, 3], high=[4, 5, 6.02], within=0.01)
    panel.segments[0].near(at=[7, 8], low=[0.1, 0.2], high=[0.3, 0.4])
    panel.texts[0].near(221)
    assert len(tally.wrong) == 1 and "high[2]" in tally.wrong[0] and not tally.unchecked
