import csv
import re

import pytest
from typer.testing import CliRunner

from hepafed.commands.preparing import app, template
from hepafed_shared.data.loading import load_site
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import load_study
from tests.support.tables import CLEAN, STUDY_TEXT, assert_clean, saved


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def study(tmp_path):
    return saved(tmp_path, STUDY_TEXT, name="study.toml")


def test_check_passes_clean_data(tmp_path, study):
    result = run("check", study, "--data", saved(tmp_path, CLEAN))
    assert (result.exit_code, result.output) == (
        0,
        "3 patients at 1 site: 0 problems, 0 warnings.\n",
    )


def test_check_lists_every_sites_problems_at_once(tmp_path, study):
    saved(tmp_path, CLEAN.replace("45,M", "4,X").replace("010", "007"), name="sites/a.csv")
    saved(tmp_path, CLEAN.replace("bili", "Bilirubin"), name="sites/b.csv")
    saved(tmp_path, "", name="sites/c.csv")
    saved(tmp_path, CLEAN, "decimal = 3", name="sites/d.csv")
    result = run("check", study, "--data", tmp_path / "sites")
    assert result.exit_code == 1
    assert re.findall(r"\w\.csv|column '.*|d\.mapping.toml", result.output) == [
        *("a.csv", "column 'id', rows 2, 4", "column 'age', row 3", "column 'sex', row 3"),
        *("b.csv", "column 'bili'", "c.csv", "d.mapping.toml"),
    ]
    assert 'bili = "Bilirubin"' in result.output


def test_check_hints_at_a_unit_that_the_range_lets_through(tmp_path, study):
    text = CLEAN.splitlines()[0] + "".join(f"\n{at},50,F,1.{at},0,400" for at in range(6))
    result = run("check", study, "--data", saved(tmp_path, text))
    assert result.exit_code == 0
    assert "It looks like mg/dL" in result.output


def test_init_never_overwrites_unasked(tmp_path, study):
    data = saved(tmp_path, CLEAN)
    with pytest.raises(HepafedError, match="--overwrite"):
        run("init", data, "--out", study)
    assert study.read_text(encoding="utf-8") == STUDY_TEXT
    run("init", data, "--out", study, "--outcome", "died", "--overwrite")
    assert "age" in load_study(study).variables


def test_a_filled_template_loads_with_or_without_its_mapping(tmp_path, study):
    folder = tmp_path / "blank"
    run("template", study, "--out", folder)
    with (folder / "patients.csv").open("a") as table:
        table.write(CLEAN.partition("\n")[2])
    assert_clean(load_site(load_study(study), folder))
    mapping = folder / "mapping.toml"
    head, _, columns = mapping.read_text(encoding="utf-8").partition("\n[columns]")
    mapping.write_text(f"{head}\n[columns]{columns.replace('# ', '')}", encoding="utf-8")
    assert_clean(load_site(load_study(study), folder))
    with pytest.raises(HepafedError, match="exists"):
        run("template", study, "--out", folder)


def test_the_templates_text_stays_text_in_a_spreadsheet(tmp_path):
    text = STUDY_TEXT.replace("sex = {", '"=sex" = { label = "@SUM(A1)",').replace('"F"', '"-F"')
    study = saved(tmp_path, text, name="study.toml")
    run("template", study, "--out", tmp_path / "blank")
    for path in (tmp_path / "blank").glob("*.csv"):
        rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]
    with (tmp_path / "blank" / "patients.csv").open("a") as table:
        table.write("1,50,'-F,3,0,400\n")
    assert load_site(load_study(study), tmp_path / "blank").values["=sex"].tolist() == [0]


def test_a_template_that_has_been_filled_in_is_never_replaced(tmp_path, pytestconfig):
    study = pytestconfig.rootpath / "examples" / "pbc3.toml"
    template(study, tmp_path)
    template(study, tmp_path, overwrite=True)
    filled = (tmp_path / "patients.csv").read_text() + "1,2,3\n"
    (tmp_path / "patients.csv").write_text(filled)
    with pytest.raises(HepafedError, match="has rows"):
        template(study, tmp_path, overwrite=True)
    assert (tmp_path / "patients.csv").read_text() == filled
