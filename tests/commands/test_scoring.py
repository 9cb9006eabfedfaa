import csv
import re

import pandas as pd
import pytest
from typer.testing import CliRunner

from hepafed.api import load_model
from hepafed.commands.scoring import app
from hepafed_shared.errors import HepafedError
from tests.support.bedside import PATIENT, cohort, trained


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained().save(tmp_path / "model")
    return tmp_path


def run(command, frame, *more, out=None):
    frame.to_csv("data.csv", index=False)
    out = out or {"predict": "risks.csv", "explain": "page.html"}[command]
    arguments = [command, "model", "data.csv", "--out", out, *more]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def written(folder):
    with (folder / "risks.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_predict_writes_python_s_risks_in_order_from_the_inputs_alone(folder):
    frame = cohort(40)[::-1].drop(columns=["died", "icu", "creatinine"])
    assert "synthetic patients" in run("predict", frame).output
    rows = written(folder)
    assert [row["id"] for row in rows] == frame.id.tolist()
    expected = load_model("model").predict(frame).death_risk.tolist()
    assert [float(row["death_risk"]) for row in rows] == expected
    assert rows[0]["trained_on"] == "synthetic patients"


def test_ids_are_kept_as_typed_and_cannot_run_in_a_spreadsheet(folder):
    ids = ["007", "1e5", "张三", 'a,"b"', "007", "=1+1", "@x", "+44"]
    run("predict", pd.DataFrame([PATIENT | {"id": one} for one in ids]))
    assert [row["id"] for row in written(folder)] == [*ids[:5], "'=1+1", "'@x", "'+44"]


def test_without_ids_rows_are_numbered_and_another_column_can_be_named(folder):
    frame = pd.DataFrame([PATIENT | {"MRN": "0042"}])
    run("predict", frame)
    assert written(folder)[0]["row"] == "2"
    run("predict", frame, "--id", "mrn", "--overwrite")
    assert written(folder)[0]["mrn"] == "0042"


def test_one_patient_with_too_little_known_does_not_stop_the_rest(folder):
    patients = [PATIENT | {"inr": None, "age": 95}, {"age": 50}, PATIENT]
    result = run("predict", pd.DataFrame(patients))
    assert result.exit_code == 0 and "Row 3 was not scored" in result.stderr
    first, second, third = written(folder)
    assert first["imputed"] == "inr" and "outside the study's population" in first["note"]
    assert (second["death_risk"], second["death_group"]) == ("", "")
    assert second["note"].startswith("not scored: 5 of 6 inputs are missing, and the limit is 2 (b")
    assert third["death_group"] == "high" and not third["note"]


@pytest.mark.parametrize("command", ["predict", "explain"])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"age": 450}, "'age', row 2.*outside the range 0 to 110"),
        ({"ascites": "tense"}, "'ascites', row 2.*'tense'"),
        (dict.fromkeys(["age", "inr", "albumin"]), "3 of 6 inputs are missing"),
    ],
)
def test_a_bad_patient_gets_a_message_and_no_file(folder, command, changes, words):
    with pytest.raises(HepafedError, match=words):
        run(command, pd.DataFrame([PATIENT | changes]))
    assert sorted(path.name for path in folder.iterdir()) == ["data.csv", "model"]


def test_an_absent_input_column_is_an_error_and_not_imputed():
    with pytest.raises(HepafedError, match=r"'albumin'.*no such column"):
        run("predict", cohort(5).drop(columns="albumin"))


def test_neither_the_input_nor_an_earlier_output_is_replaced(folder):
    (folder / "link.csv").symlink_to("data.csv")
    for out in ("data.csv", "link.csv"):
        with pytest.raises(HepafedError, match="one of the inputs"):
            run("predict", cohort(5), "--overwrite", out=out)
    (folder / "risks.csv").write_text("earlier")
    with pytest.raises(HepafedError, match="--overwrite"):
        run("predict", cohort(5))
    with pytest.raises(HepafedError, match="outside the range"):
        run("predict", cohort(5).assign(age=450), "--overwrite")
    assert (folder / "risks.csv").read_text() == "earlier"


def test_explain_writes_an_offline_page_for_the_chosen_patients(folder):
    frame = cohort(60).assign(id=["<img src=x>", *map(str, range(59))])
    with pytest.raises(HepafedError, match="up to 50 patients"):
        run("explain", frame)
    with pytest.raises(HepafedError, match="No patient has the id '77'"):
        run("explain", frame, "--patient", "77")
    run("explain", frame, "--patient", "7", "--row", "2", "--background", "data.csv")
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert re.findall("<h2>Patient (.*)</h2>", page) == ["&lt;img src=x&gt;", "7"]
    for words in ("research software", "associations", "synthetic patients", "60 of this site"):
        assert words in page
    assert not re.search(r"<script|<img|https?://", page)


def test_explain_passes_over_another_patient_s_typo_but_not_a_column_of_them(folder):
    frame = cohort(30).astype({"age": object})
    frame.loc[3, "age"] = "6l"
    assert run("explain", frame, "--patient", "00002").exit_code == 0
    with pytest.raises(HepafedError, match="'6l'"):
        run("explain", frame, "--patient", "00003", "--overwrite")
    frame.loc[10:, "albumin"] /= 10
    with pytest.raises(HepafedError, match="'albumin'"):
        run("explain", frame, "--patient", "00002", "--overwrite")


def test_reasons_and_ranges_are_in_the_mapping_s_unit(folder):
    (folder / "data.mapping.toml").write_text('[columns]\nalbumin = { unit = "g/dL" }\n')
    run("explain", pd.DataFrame([PATIENT | {"albumin": 2.75}]))
    page = (folder / "page.html").read_text(encoding="utf-8")
    assert "2.75 g/dL" in page and "27.5 g/L" not in page
    with pytest.raises(HepafedError, match=r"0\.8 to 6\.5 g/dL"):
        run("predict", pd.DataFrame([PATIENT]))
