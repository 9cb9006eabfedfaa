import csv
import html
import json
import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

from hepafed_server.report.drawing import labelled
from hepafed_server.report.findings import Figure, Finding, Table
from hepafed_server.report.page import write_page
from hepafed_server.report.study import study_file
from hepafed_shared.study.file import load_study
from hepafed_shared.study.proposal import resolved
from hepafed_shared.study.schema import Study


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_no_cell_is_a_formula(awkward_report, awkward_names):
    cells = {c for path in awkward_report.glob("tables/*") for row in rows_of(path) for c in row}
    assert not [c for c in cells if re.match(r"\s*[=+@-]", c) and not re.fullmatch(r"-[\d.]+", c)]
    assert set(awkward_names) <= {cell.removeprefix("'") for cell in cells}


def test_figures_hold_names_as_text(awkward_report):
    texts = {
        path.stem: " ".join(ElementTree.parse(path).getroot().itertext())
        for path in awkward_report.glob("figures/*")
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


def test_a_figure_is_drawn_once_and_always_the_same(tmp_path):
    calls = []

    def draw(figure):
        calls.append(axes := figure.subplots())
        axes.plot([0, 1], label="_leading\x07")
        axes.plot([1, 0])
        axes.legend(*labelled(axes))

    for name in ("first.html", "second.html"):
        write_page(tmp_path / name, "title", [Finding("section", [Figure("f", "f", draw)])])
    assert len(calls) == 2
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()
    text = " ".join(ElementTree.parse(tmp_path / "figures" / "f.svg").getroot().itertext())
    assert "_leading" in text
    assert "_child" not in text
