import csv
import html
import json
import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import docx
import pytest

from hepafed_server.report.drawing import (
    PHONE_WIDTH,
    labelled,
    panels,
    points,
    series,
    stacked_panels,
)
from hepafed_server.report.findings import Figure, Finding, Table
from hepafed_server.report.page import write_page
from hepafed_server.report.rendering import drawn
from hepafed_server.report.sections.tripod import checklist
from hepafed_server.report.study import study_file
from hepafed_shared.study.file import load_study
from hepafed_shared.study.proposal import resolved
from hepafed_shared.study.schema import Study


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_no_cell_is_a_formula(awkward_report, awkward_names):
    cells = {
        c for path in awkward_report.glob("tables/*.csv") for row in rows_of(path) for c in row
    }
    assert not [c for c in cells if re.match(r"\s*[=+@-]", c) and not re.fullmatch(r"-[\d.]+", c)]
    assert set(awkward_names) <= {cell.removeprefix("'") for cell in cells}


def test_figures_hold_names_as_text(awkward_report):
    texts = {
        path.stem: " ".join(ElementTree.parse(path).getroot().itertext())
        for path in awkward_report.glob("figures/*.svg")
    }
    for name in ("<script>alert(1)</script>", "$x$", "_leading", "北京大学第一医院肝病中心"):
        assert name in texts["forest"]
    assert all("Synthetic patients" in text for text in texts.values())


def test_the_recorded_study_file_is_the_study(awkward_report):
    page = (awkward_report / "report.html").read_text(encoding="utf-8")
    recorded = tomllib.loads(html.unescape(re.search("(?s)<pre>(.*)</pre>", page)[1]))
    bundle = json.loads((awkward_report / "model" / "model.json").read_bytes())
    assert Study.model_validate(recorded) == Study.model_validate(bundle["study"])


def test_a_study_of_dated_records_is_recorded_too():
    study = resolved(load_study(Path(__file__).parents[3] / "examples" / "nafld" / "study.toml"))
    assert resolved(Study.model_validate(tomllib.loads(study_file(study)))) == study


def test_files_stay_in_their_folders_and_apart(tmp_path):
    tables = [
        Table(name, name, ["a", "b"], [["heading"], [name, "−0.5"]]) for name in ("../A", "a", "/")
    ]
    write_page(tmp_path / "page.html", "title", [Finding("section", tables)])
    assert sorted(path.name for path in tmp_path.rglob("*.csv")) == [
        "a-2.csv",
        "a.csv",
        "tables.csv",
    ]
    assert rows_of(tmp_path / "tables" / "a.csv") == [["a", "b"], ["heading", ""], ["../A", "-0.5"]]


def test_a_figure_is_drawn_once_for_each_width_and_always_the_same(tmp_path):
    calls = []

    def draw(figure):
        calls.append(axes := figure.subplots())
        axes.plot([0, 1], label="_leading\x07")
        axes.plot([1, 0])
        axes.legend(*labelled(axes))

    for name in ("first.html", "second.html"):
        write_page(tmp_path / name, "title", [Finding("section", [Figure("f", "f", draw)])])
    assert [axes.figure.get_figwidth() for axes in calls] == [9, PHONE_WIDTH] * 2
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()
    text = " ".join(ElementTree.parse(tmp_path / "figures" / "f.svg").getroot().itertext())
    assert "_leading" in text
    assert "_child" not in text


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        ("-5.4 (-8.3 to -2.6)", "−5.4 (−8.3 to −2.6)"),
        ("-1.57 ± 0.66¹", "−1.57 ± 0.66¹"),
        ("+0.02 (-0.01 to +0.05)", "0.02 (−0.01 to +0.05)"),
        ("-1,250.5%", "−1,250.5%"),
        ("+0.02", "0.02"),
        ("18-40", "18-40"),
        ("-2+3", "'-2+3"),
        ("-1 (A1)", "'-1 (A1)"),
        ("+SUM(1)", "'+SUM(1)"),
    ],
)
def test_figures_need_no_apostrophe_and_text_keeps_it(tmp_path, cell, written):
    table = Table("t", "t", ["a", "b"], [["x", cell]], "=A note.\n¹ A footnote.")
    write_page(tmp_path / "page.html", "title", [Finding("section", [table])])
    notes = [["", ""], ["'=A note.", ""], ["¹ A footnote.", ""]]
    assert rows_of(tmp_path / "tables" / "t.csv") == [["a", "b"], ["x", written], *notes]


def test_the_word_file_holds_each_table_under_its_number_and_over_its_notes(tmp_path):
    rows = [["Internal", "Death", "<b>\x07", "-0.5"], ["Internal", "Death", "死亡", "1¹"]]
    first = Table("a", "First", ["Cohort", "Outcome", "Model", "AUC"], rows, "¹ Why.", keys=2)
    figure = Figure("f", "Between", lambda figure: figure.subplots().plot([0, 1]), size=(4, 3))
    wide = Table("b", "Wide", ["heading"] * 9, [])
    findings = [Finding("One", [first, figure]), Finding("Two", [wide])]
    write_page(tmp_path / "page.html", "title", findings, synthetic=True)
    word = docx.Document(tmp_path / "tables" / "page.docx")
    stamp = "Synthetic patients."
    texts = [paragraph.text for paragraph in word.paragraphs if paragraph.text]
    assert texts == ["Table 1. First", "¹ Why.", stamp, "Table 2. Wide", stamp]
    assert [[cell.text for cell in row.cells] for row in word.tables[0].rows] == [
        ["Model", "AUC"],
        ["Internal · Death"] * 2,
        ["<b> ", "−0.5"],
        ["死亡", "1¹"],
    ]
    assert [own.page_width > own.page_height for own in word.sections] == [False, True]
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall('class="number">(.*?)<', page) == ["Table 1.", "Figure 1.", "Table 2."]
    linked = re.findall('href="((?:tables|figures)/.*?)"', page)
    assert {tmp_path / file for file in linked} == set(tmp_path.glob("*/*"))
    pdf = (tmp_path / "figures" / "f.pdf").read_bytes()
    assert b"/CharProcs" in pdf and b"/Subtype /Image" not in pdf  # Its own fonts, and no pixels.


def test_panels_are_lettered_and_stand_under_one_another_on_a_phone():
    def draw(figure):
        stacked_panels(figure, ["one", "two", "three"], (6, 1))

    for width, shape, height in ((9, (2, 3), 3), (PHONE_WIDTH, (6, 1), 9)):
        with drawn(draw, (width, 3)) as figure:
            assert figure.axes[0].get_gridspec().get_geometry() == shape
            assert figure.get_figheight() == height
            titles = [axes.get_title("left") for axes in figure.axes[::2]]
            assert titles == ["(A) one", "(B) two", "(C) three"]
    with drawn(lambda figure: panels(figure, ["alone"]), (4, 3)) as figure:
        assert figure.axes[0].get_title("left") == "alone"


def test_series_differ_without_their_colours():
    assert len({series(index)["linestyle"] for index in range(8)}) == 8
    assert len({points(index)["marker"] for index in range(8)}) == 8


def test_the_checklist_claims_no_result_that_was_withheld():
    def section_of(item, cell):
        table = Table("t", "t", ["Outcome", "Site", "AUC"], [["Death", "3", cell]], keys=2)
        found = checklist([Finding("By site", ["Text.", table], tripod=("12e", "23b"))])
        return {row[0]: row[2] for row in found.parts[-1].rows}[item]

    assert section_of("23b", "0.81") == section_of("12e", "withheld") == "By site"
    assert section_of("23b", "withheld") == section_of("20a", "0.81") == "Not in this report"
