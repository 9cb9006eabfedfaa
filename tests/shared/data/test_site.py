"""A site with dated records: several tables, each saved in its own way."""

import io
import re

import pandas as pd
import pytest

from hepafed.drafting.template import template_files
from hepafed_shared.data.checking import check
from hepafed_shared.data.loading import load_site
from hepafed_shared.errors import HepafedError
from tests.support.tables import saved, study_with

STUDY = study_with(
    variables={"age": {"type": "number", "range": [18, 90]}},
    records={"conditions": {"hbv": {"icd9": ["070.3"], "icd10": ["B18.1"]}}},
    outcomes={"ascites": {"icd9": ["789.5"], "icd10": ["R18"], "horizon": 365}},
)
PATIENTS = """\
id,age,index_date,follow_up_end,death_date
007,61,2020-01-01,2022-01-01,
008,45,2020-01-01,2022-01-01,
"""
DIAGNOSES = """\
id,date,code
007,2019-12-02,070.32
007,2021-03-14,789.59
008,2020-02-03,R18.8
008,2020-01-13,B18.1
"""
FRAME = pd.read_csv(io.StringIO(DIAGNOSES), dtype={"id": str, "code": str}, parse_dates=["date"])


def dated(spelling):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)", spelling, DIAGNOSES)


def site(folder, diagnoses=DIAGNOSES, name="diagnoses.csv", mapping=None):
    saved(folder, PATIENTS, name="patients.csv")
    saved(folder, diagnoses, name=name)
    if mapping:
        saved(folder, mapping, name="mapping.toml")
    return folder


def assert_read(path):
    patients = load_site(STUDY, path)
    assert patients.values.hbv.tolist() == [1, 0]
    assert patients.values.hbv_years[0] == pytest.approx(30 / 365.25)
    assert patients.labels.ascites.tolist() == [0, 1]
    assert patients.times.ascites.tolist() == [438, 33]


RESAVINGS = {
    "clean": DIAGNOSES,
    "day first, semicolons": dated(r"\3.\2.\1").replace(",", ";"),
    "month first, with times": dated(r"\2/\3/\1 9:30 AM"),
    "Chinese": ("诊断记录\n" + dated(r"\1年\2月\3日")).encode("gb18030"),
    "UTF-16, tabs": DIAGNOSES.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": f"Diagnostics de l’hôpital\n\n{DIAGNOSES}\n,,\n".encode("cp1252"),
    "no dots, other case": DIAGNOSES.replace(".", "").lower().replace("id,date", "ID, Date"),
}


@pytest.mark.parametrize("form", RESAVINGS)
def test_resaved_diagnoses(tmp_path, form):
    assert_read(site(tmp_path, RESAVINGS[form]))


def test_parquet_beside_csv(tmp_path):
    assert_read(site(tmp_path, FRAME.to_parquet(), "Diagnoses.parquet"))


def test_sheets_of_one_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "site.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Diagnoses", index=False)
        pd.read_csv(io.StringIO(PATIENTS), dtype=str).to_excel(book, sheet_name="Patients")
    assert_read(tmp_path / "site.xlsx")


def test_the_mapping_covers_every_table(tmp_path):
    mapping = """
        dates = "day-first"
        [tables.diagnoses]
        name = "dx"
        columns = { id = "pat", date = "Datum", code = "ICD" }
    """
    text = dated(r"\3/\2/\1").replace("id,date,code", "pat,Datum,ICD")
    assert_read(site(tmp_path, text, "dx.csv", mapping))


@pytest.mark.parametrize(
    ("diagnoses", "mapping", "cause"),
    [
        (DIAGNOSES.replace("070.32", "70.32"), None, "row 2: '70.32'.* leading zero"),
        (DIAGNOSES.replace("007", "7"), None, "spells this id differently"),
        ("id,date,code\n007,02/12/2019,B18.1", None, "row 2: .* dates ="),
        (DIAGNOSES, "[tables.diagnosis]\nmissing = [9]", "Call it .tables.diagnoses"),
        (DIAGNOSES, "[tables.patients]\nmissing = [9]", "at the top"),
        (DIAGNOSES, 'columns.dide = "age"', "no column 'dide'"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, diagnoses, mapping, cause):
    with pytest.raises(HepafedError, match=cause):
        load_site(STUDY, site(tmp_path, diagnoses, mapping=mapping))


def test_a_misspelt_optional_column_is_refused(tmp_path):
    site(tmp_path, mapping='columns.indexdate = "entry"')
    saved(tmp_path, PATIENTS.replace("index_date", "entry"), name="patients.csv")
    with pytest.raises(HepafedError, match="Did you mean 'index_date'"):
        load_site(STUDY, tmp_path)


def test_check_covers_every_table(tmp_path):
    site(tmp_path, DIAGNOSES.replace("2019-12-02", "winter"))
    saved(tmp_path, PATIENTS.replace("45", "4"), name="patients.csv")
    found = [(one.source[-12:], one.column, one.rows) for one in check(STUDY, tmp_path).problems]
    assert found == [("patients.csv", "age", (3,)), ("iagnoses.csv", "date", (2,))]


def test_the_filled_template_loads(tmp_path):
    files = template_files(STUDY)
    files["patients.csv"] += PATIENTS.partition("\n")[2]
    files["diagnoses.csv"] += DIAGNOSES.partition("\n")[2].replace("\n", ",\n")
    for name, text in files.items():
        saved(tmp_path, text, name=name)
    assert_read(tmp_path)
