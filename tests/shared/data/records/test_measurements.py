import pytest

from hepafed.drafting.template import template_files
from tests.support.records import PATIENT, preset, problem, site

BILIRUBIN = {"type": "number", "range": [1, 900], "unit": "umol/L", "detection_limits": "limit"}
TESTS = {"measurements": {"bili": {"codes": ["1975-2", "Bilirubin"], "window": 30}}}
STUDY = preset(variables={"bili": BILIRUBIN}, records=TESTS)


def results(*rows):
    return "patient_id,date,test,value,unit\n" + "".join(f"p1,{row}\n" for row in rows)


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        (["-30,1975-2,11,umol/L", "-31,1975-2,junk,umol/L", "1,1975-2,99,umol/L"], 11),
        (["-9,1975-2,11,µmol/L", "0,BILIRUBIN,2,mg/dL", "0,2160-0,junk,mg/dL"], 34.208),
        (["-9,1975-2,11,", "-2,1975-2,NA,", '-1,"Bilirubin, direct",5,'], 11),
        (["2009-12-30 9:05 PM,1975-2,12,", "2009-12-30 10:00,1975-2,14,"], 12),
        (["-1,1975-2,30,", "-1,1975-2,10,", "-1,1975-2,20,", "-5,1975-2,5000,"], 20),
        (["-1,1975-2,<0.2,mg/dL"], 3.4208),
        (["-31,1975-2,11,"], float("nan")),
    ],
)
def test_the_latest_value_in_the_window_counts_in_the_studys_unit(tmp_path, rows, value):
    for order in (rows, rows[::-1]):
        patients = site(tmp_path, STUDY, labs=results(*order))
        assert patients.values.bili[0] == pytest.approx(value, rel=1e-4, nan_ok=True)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["-1,1975-2,haemolysed,"], "not a number"),
        (["-1,1975-2,3,kPa"], "no conversion from kPa"),
        (["-1,1975-2,3,", "-2,1975-2,1,mg/dL"], "here in no unit"),
        (["-1,1975-2,99,mg/dL"], "outside the range 1 to 900 umol/L"),
        ([",1975-2,9,"], "the date is missing"),
    ],
)
def test_a_result_that_would_be_misread_is_named(tmp_path, rows, cause):
    found = problem(tmp_path, study=STUDY, measurements=results(*rows))
    assert cause in found.message
    assert found.rows in ((2,), ())


def test_the_mapping_gives_a_unit_that_the_table_lacks(tmp_path):
    labs, mapping = "patient_id,date,test,value\np1,-1,1975-2,2\n", 'columns.bili.unit = "mg/dL"'
    found = site(tmp_path, STUDY, labs=labs, mapping=mapping)
    assert found.values.bili[0] == pytest.approx(34.208, rel=1e-4)


def test_a_bound_among_results_does_not_decide_eligibility(tmp_path):
    study = preset(
        variables={"bili": BILIRUBIN}, records=TESTS, eligibility={"bili": {"range": [1, 600]}}
    )
    found = problem(tmp_path, study=study, labs=results("-2,1975-2,>500,", "-1,1975-2,>400,"))
    assert (found.rows, "does not tell" in found.message) == ((3,), True)


def test_a_site_may_give_the_value_in_its_patients_table_instead(tmp_path):
    patients = f"{PATIENT.strip()},bili\np1,50,male,0,2000,,17\n"
    assert site(tmp_path, STUDY, patients=patients).values.bili[0] == 17


def test_the_template_asks_for_the_table():
    files = template_files(STUDY)
    assert files["measurements.csv"].strip("\ufeff\r\n") == "patient_id,date,test,value,unit"
    assert "bili" not in files["patients.csv"] and "1975-2 | Bilirubin" in files["dictionary.csv"]
