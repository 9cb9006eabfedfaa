"""Exports and a dictionary laid out as REDCap writes them."""

import csv
import io

import pandas as pd
import pytest

from hepafed.drafting.draft import draft_study
from hepafed_shared.data.loading import data_files, from_frame, load_site, load_sites
from hepafed_shared.data.spreadsheet import csv_text
from hepafed_shared.study.file import load_study
from tests.support.tables import problems_of, saved, study_with

DICTIONARY = """\
"Variable / Field Name","Form Name","Section Header","Field Type","Field Label",\
"Choices, Calculations, OR Slider Labels","Field Note",\
"Text Validation Type OR Show Slider Number","Text Validation Min","Text Validation Max",Identifier?
record_id,entry,,text,"Record ID",,,,,,
initials,entry,,text,Who,,,,,,y
intro,entry,,descriptive,"Please fill in",,,,,,
age,entry,,text,"<b>Age</b> at entry",,years,integer,18,100,
sex,entry,,radio,Sex,"1, Female | 2, Male | 9, Unknown",,,,,
cause,entry,,checkbox,Cause,"1, Alcohol | 2, Hepatitis B, chronic",,,,,
weight,entry,,text,Weight,,kg,number,,,
bili,labs,,text,Value,,,number,0,900,
alb,labs,,text,Value,,,number,10,60,
died,end,,yesno,Died?,,,,,,
"""
RAW = """\
record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,age,sex,cause___1,\
cause___2,entry_complete,bili,alb,died
1,baseline_arm_1,,,61,1,1,0,2,,,0
1,month_6_arm_1,,,,,,,,,,1
1,baseline_arm_1,labs,2,,,,,,30,35,
1,baseline_arm_1,labs,1,,,,,,20,35,
2,baseline_arm_1,,,45,9,1,1,2,,,0
2,month_6_arm_1,labs,1,,,,,,50,28,
3,baseline_arm_1,,,70,2,0,0,2,,,0
"""
LABELLED = """\
Record ID,Event Name,Repeat Instrument,Repeat Instance,Age at entry,Sex,Cause (choice=Alcohol),\
"Cause (choice=Hepatitis B, chronic)",Complete?,Value,Value,Died?
1,Baseline,,,61,Female,Checked,Unchecked,Complete,,,No
1,Month 6,,,,,,,,,,Yes
1,Baseline,Labs,2,,,,,,30,35,
1,Baseline,Labs,1,,,,,,20,35,
2,Baseline,,,45,Unknown,Checked,Checked,Complete,,,No
2,Month 6,Labs,1,,,,,,50,28,
3,Baseline,,,70,Male,Unchecked,Unchecked,Complete,,,No
"""
MAPPING = """
[columns]
bili = { event = "baseline_arm_1", repeats = "first" }
died.repeats = "last"
"""
NAME = "Liver_DataDictionary_2024-03-05.csv"


def study(sexes=(1, 2), **data):
    number = {"type": "number", "range": [0, 900]}
    variables = dict.fromkeys(["age", "bili", "alb"], number)
    variables["sex"] = {"type": "category", "levels": sexes, "missing": [9]}
    variables["cause___2"] = {"type": "category", "levels": [0, 1]}
    outcomes = {"death": {"column": "died", "positive": [1], "negative": [0]}}
    return study_with(
        variables=variables, outcomes=outcomes, data={"patient_id": "record_id"} | data
    )


def assert_joined(patients):
    assert list(patients.ids) == ["1", "2", "3"]
    assert patients.values.fillna(-1).to_dict("list") == {
        "age": [61, 45, 70],
        "bili": [20, -1, -1],
        "alb": [35, 28, -1],
        "sex": [0, -1, 1],
        "cause___2": [0, 1, 0],
    }
    assert patients.labels.death.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "export", [RAW, LABELLED, RAW.split("\n")[0] + "\n" + LABELLED.partition("\n")[2]]
)
@pytest.mark.parametrize("sexes", [(1, 2), ("Female", "Male")])
def test_with_its_dictionary_every_kind_of_export_is_the_same(tmp_path, export, sexes):
    dictionary = saved(tmp_path, DICTIONARY, name=NAME)
    path = saved(tmp_path, export, MAPPING, "Liver_DATA_2024-03-05.csv")
    (patients,) = load_sites(study(sexes), tmp_path).values()
    assert_joined(patients)
    assert dictionary in data_files(path)


def test_fields_that_share_a_label_are_not_told_apart_in_another_order(tmp_path):
    saved(tmp_path, DICTIONARY, name=NAME)
    rows = [
        row[::-1]
        for row in csv.reader(LABELLED.upper().splitlines()[:1] + LABELLED.splitlines()[1:])
    ]
    found = problems_of(saved(tmp_path, csv_text(rows), 'columns.died.repeats = "last"'), study())
    assert [one.column for one in found] == ["bili", "alb"]


def test_a_raw_export_needs_no_dictionary(tmp_path):
    path = saved(tmp_path, RAW, MAPPING)
    assert_joined(load_site(study(), path))
    frame, mapping = pd.read_csv(io.StringIO(RAW)), tmp_path / "site.mapping.toml"
    assert_joined(from_frame(study(), frame, mapping=mapping))
    frame.to_csv(path, na_rep="NA")
    assert_joined(load_site(study(), path))


def test_several_values_are_never_chosen_among_unasked(tmp_path):
    found = problems_of(saved(tmp_path, RAW), study())
    assert [(one.column, one.rows) for one in found] == [("bili", (5,)), ("died", (2,))]
    assert load_site(study(repeats="last"), tmp_path / "site.csv").values.bili[0] == 30
    (problem,) = problems_of(saved(tmp_path, RAW, MAPPING.replace("baseline", "entry")), study())
    assert "no event 'entry_arm_1'" in problem.message


def test_a_record_that_is_there_twice_is_no_repeat(tmp_path):
    (problem,) = problems_of(saved(tmp_path, RAW + RAW.splitlines()[-1], MAPPING), study())
    assert problem.rows == (8, 9)


@pytest.mark.parametrize("export", [None, RAW, LABELLED])
def test_a_draft_follows_the_dictionary(tmp_path, export):
    dictionary = saved(tmp_path, DICTIONARY, name="elsewhere/fields.csv")
    if export:
        text = draft_study(saved(tmp_path, export), "died", dictionary=dictionary)
    else:
        text = draft_study(dictionary, "died")
    drafted = load_study(saved(tmp_path, text, name="study.toml"))
    age, sex = drafted.variables["age"], drafted.variables["sex"]
    assert (age.range, age.unit, age.label) == ((18, 100), "years", "Age at entry")
    assert (sex.levels, drafted.data.patient_id) == ((1, 2), "record_id")
    assert "1 (Female), 2 (Male)" in text
    assert drafted.variables.keys() - {"age", "sex", "cause___1", "cause___2"} == (
        set() if export else {"bili", "alb"}
    )
    patients = load_site(drafted, saved(tmp_path, RAW, MAPPING))
    assert patients.labels.died.tolist() == [1, 0, 0]
