import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepafed_shared.data.loading import from_frame
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.outcomes import FollowUp
from tests.support.records import (
    DIAGNOSES,
    PATIENT,
    PRESCRIPTIONS,
    PRESET,
    present,
    preset,
    problem,
    site,
)

NAN = np.nan


def day(offset):
    return "" if offset == "" else datetime.date(2010, 1, 1) + datetime.timedelta(offset)


@pytest.mark.parametrize("write", [day, str], ids=["dates", "offsets"])
def test_labels_follow_the_window_the_follow_up_and_death(tmp_path, write):
    cases = [  # The day of ascites, the end of follow-up and of death; then the two labels.
        (-5, 2000, "", NAN, 0),
        (0, 2000, "", NAN, 0),
        (1, 2000, "", 1, 0),
        (1095, 2000, "", 1, 0),
        (1096, 2000, "", 0, 0),
        ("", 1095, "", 0, 0),
        ("", 1094, "", NAN, NAN),
        (100, 200, "", 1, NAN),
        (300, 200, "", NAN, NAN),
        ("", 400, 400, 0, 1),
        ("", "", 400, 0, 1),
        (400, 400, 400, 1, 1),
        (500, 400, 400, 0, 1),
        ("", 1096, 1096, 0, 0),
        ("", 200, 2000, NAN, NAN),
        ("", 30, 1000, NAN, NAN),
        ("", 820, 1000, 0, 1),
    ]
    patients, diagnoses = PATIENT, DIAGNOSES
    for number, (ascites, end, death, *_) in enumerate(cases):
        patients += f"p{number},50,male,{write(0)},{write(end)},{write(death)}\n"
        if ascites != "":
            diagnoses += f"p{number},{write(ascites)},R18\np{number},{write(1500)},R18\n"
    loaded = site(tmp_path, patients=patients, diagnoses=diagnoses)
    np.testing.assert_equal(loaded.labels[["ascites", "death"]].values, [c[3:] for c in cases])
    assert (loaded.events["ascites"][4], loaded.times["ascites"][4]) == (1, 1096 / 365.25)


def test_death_competes_unless_it_comes_long_after_the_last_contact(tmp_path):
    rows = "p1,50,male,0,400,400\np2,50,male,0,30,1000\np3,50,male,0,30,\np4,50,male,0,900,\n"
    study = preset(data={"time_unit": "days"})
    loaded = site(tmp_path, study, patients=PATIENT + rows, diagnoses=DIAGNOSES + "p4,-1,R18\n")
    np.testing.assert_equal(loaded.events.ascites.to_numpy(), [2, 0, 0, NAN])
    np.testing.assert_equal(loaded.times.ascites.to_numpy(), [400, 30, 30, NAN])
    assert loaded.events.death.tolist() == [1, 0, 0, 0]
    assert loaded.times.death.tolist() == [400, 30, 30, 900]


@pytest.mark.parametrize("competing", [{"icd10": ["Z94.4"]}, ["transplant"]])
def test_a_transplant_competes_by_its_codes_or_by_name(tmp_path, competing):
    outcomes = {
        "ascites": {"icd10": ["R18"], "horizon": 500, "competing": competing},
        "death": {"death": True, "horizon": 500, "competing": competing},
        "transplant": {"icd10": ["Z94.4"], "horizon": 500, "role": "report"},
    }
    days = [(100, 200), (200, 100), (100, 100), (300, -5), (800, 600)]  # Ascites, transplant.
    patients = PATIENT + "".join(f"p{at},50,male,0,900,900\n" for at in range(len(days)))
    rows = "".join(f"p{at},{a},R18\np{at},{t},Z94.4\n" for at, (a, t) in enumerate(days))
    study = preset(data={"time_unit": "days"}, outcomes=outcomes)
    loaded = site(tmp_path, study, patients=patients, diagnoses=DIAGNOSES + rows)
    assert loaded.events.ascites.tolist() == [1, 2, 1, 1, 2]
    assert loaded.times.ascites.tolist() == [100, 100, 100, 300, 600]
    assert loaded.labels.ascites.tolist() == [1, 0, 1, 1, 0]
    assert loaded.events.death.tolist() == [2, 2, 2, 1, 2]


def test_a_competing_outcome_must_be_another_one():
    with pytest.raises(ValueError, match=r"competing: 'deaht' is not known.*'death'"):
        preset(outcomes={"ascites": {"icd10": ["R18"], "horizon": 3, "competing": ["deaht"]}})


def test_the_last_whole_day_reaches_a_horizon_in_years(tmp_path):
    loaded = site(tmp_path, patients=PATIENT + "p1,50,male,0,1095,\np2,50,male,0,1094,\n")
    assert FollowUp.of(loaded, "ascites").censored_before(3).tolist() == [False, True]


def test_a_patient_who_is_only_scored_shows_the_outcomes_that_they_have_had(tmp_path):
    times = site(
        tmp_path, outcomes=False, diagnoses=DIAGNOSES + "p1,0,R18\np1,5,K76.7\n"
    ).times.loc[0]
    assert times.dropna().to_dict() == {"ascites": 0}


def test_a_condition_lasts_from_its_first_record(tmp_path):
    rows = "p1,2009-01-01,I10\np1,2006-01-01,401.9\np1,2010-01-01,E11.9\np1,2010-01-02,N18\n"
    loaded = site(tmp_path, diagnoses=DIAGNOSES + rows + "p1,1970-01-01,K25.9\nother,,N18\n")
    assert present(loaded) == {"hypertension", "diabetes", "peptic_ulcer"}
    names = ["hypertension_years", "diabetes_years", "peptic_ulcer_years", "renal_years"]
    assert loaded.values.loc[0, names].tolist() == [4, 0, 20, 0]


def test_the_index_diagnosis_dates_a_patient_and_is_no_comorbidity(tmp_path):
    rows = DIAGNOSES + "p1,2011-01-01,K74.6\np1,2010-01-01,K74.6\np1,2009-01-01,I10\n"
    dated = site(tmp_path, diagnoses=rows)
    assert present(dated) == {"hypertension"}
    patients = "patient_id,age,sex,follow_up_end,death_date\np1,50,male,2015-01-01,\n"
    assert site(tmp_path, patients=patients, diagnoses=rows).fingerprint() == dated.fingerprint()
    found = problem(tmp_path, patients=patients + "p2,50,male,2015-01-01,\n", diagnoses=rows)
    assert (found.rows, "no index diagnosis" in found.message) == ((3,), True)


def test_a_drug_counts_up_to_the_index_date(tmp_path):
    rows = """patient_id,drug,start,end,dose,dose_unit
p1,Furosemide 40mg tab,-100,-91,40,mg
p1,C03CA01,-95,-86,0.08,g
p1,SPIRONOLACTONE,-4,300,100,mg/day
p1,furosemide,1,5,500,mg
p1,Nystatin,-10,-5,1-2,mL
p1,Metformin,-9,,5,mL
p1,Omeprazole,-3,-4,20,mg
"""
    values = site(tmp_path, prescriptions=rows).values.loc[0]
    diuretics = values[PRESET.records.variables_of("diuretics")].tolist()
    assert diuretics == pytest.approx([1, 100 / 365.25, 15 + 5, (400 + 800 + 500) / 25])
    assert values[["metformin_days", "metformin_dose"]].tolist() == [10, 1000]  # The usual dose.
    assert values[["statins", "statins_dose", "proton_pump_inhibitors"]].tolist() == [0, 0, 0]


@pytest.mark.parametrize("supply", ["days_supply", "Days Supplied"])
def test_an_empty_end_with_a_supply_is_not_still_running(tmp_path, supply):
    rows = f"""patient_id,drug,start,end,{supply},dose
p1,furosemide,-900,,14,40
p1,metformin,-900,-891,30,500
p1,simvastatin,-99,,,20
p1,omeprazole,-50,,0,20
"""
    values = site(tmp_path, prescriptions=rows).values.loc[0]
    names = ["diuretics", "metformin", "statins", "proton_pump_inhibitors"]
    assert [values[f"{name}_days"] for name in names] == [14, 10, 100, 1]


CODES = st.sampled_from(["E11.9", "B18.1", "K74.6", "R18", "C78.0", "I85.9"])
IDS, DRUGS = st.sampled_from(["p1", "p2"]), st.sampled_from(["furosemide", "metformin"])


@given(
    st.lists(st.tuples(IDS, st.integers(-900, 900), CODES), max_size=12),
    st.lists(st.tuples(IDS, DRUGS, st.integers(-300, 300), st.integers(0, 400)), max_size=8),
)
def test_what_follows_the_index_date_changes_no_input(tmp_path_factory, diagnoses, courses):
    """The export as it stood on the index date is all that a prediction needs."""

    def load(known, patients, outcomes):
        seen = [f"{who},{day(at)},{code}\n" for who, at, code in diagnoses if at <= known]
        taken = [
            f"{who},{drug},{day(at)},{day(at + days) if at + days <= known else ''},{at + 400}\n"
            for who, drug, at, days in courses
            if at <= known
        ]
        return site(
            tmp_path_factory.mktemp("site"),
            outcomes=outcomes,
            patients=patients,
            diagnoses=DIAGNOSES + "".join(seen),
            prescriptions=PRESCRIPTIONS + "".join(taken),
        ).values

    first, second = "p1,50,male,2010-01-01", "p2,70,female,2010-01-01"
    then = load(0, f"patient_id,age,sex,index_date\n{first}\n{second}\n", outcomes=False)
    now = load(9999, f"{PATIENT}{first},2015-01-01,\n{second},,2013-01-01\n", outcomes=True)
    pd.testing.assert_frame_equal(then, now, check_exact=True)
    days = {
        at + passed
        for who, drug, at, length in courses
        for passed in range(length + 1)
        if (who, drug) == ("p2", "metformin") and at + passed <= 0
    }
    assert now["metformin_days"][1] == len(days)


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"diagnoses": DIAGNOSES + "P1,-5,I10\n"}, "spells this id differently"),
        ({"diagnoses": DIAGNOSES + "77,-5,I10\n"}, "no id is in the patients' table"),
        ({"diagnoses": DIAGNOSES + "p1,,I10\np1,,J06.9\n"}, "the date is missing"),
        ({"diagnoses": DIAGNOSES + "p1,2009-01-01,I10\np1,soon,I10\n"}, "soon"),
        ({"diagnoses": DIAGNOSES + "p1,39814,I10\n"}, "spreadsheet"),
        ({"diagnoses": DIAGNOSES + "".join(f"p1,200{y},I10\n" for y in range(5))}, "like years"),
        ({"diagnoses": DIAGNOSES + "p1,1800-01-01,I10\n"}, "over 120 years"),
        ({"diagnoses": None}, "no table 'diagnoses'"),
        ({"patients": PATIENT + "p1,50,male,0,2015-01-01,\n"}, "needs an index_date"),
        ({"patients": PATIENT + "p1,50,male,2010-01-01,,\n"}, "end of follow-up"),
        ({"patients": PATIENT + "p1,50,male,2010-01-01,,2009-01-01\n"}, "before the index"),
        ({"prescriptions": PRESCRIPTIONS + "p1,metformin,-5,-9,500\n"}, "before the start"),
        ({"prescriptions": PRESCRIPTIONS + "p1,metformin,-5,-1,50000\n"}, "outside the range"),
        ({"prescriptions": PRESCRIPTIONS + "p1,860975,-5,-1,500\n"}, "generic names or ATC"),
        ({"prescriptions": PRESCRIPTIONS + "p1,,-5,-1,500\n"}, "most of the rows are empty"),
    ],
)
def test_a_fault_is_named_once(tmp_path, tables, cause):
    assert cause in problem(tmp_path, **tables).message


def test_an_empty_table_is_not_taken_for_a_healthy_cohort(tmp_path):
    patients = PATIENT + "".join(f"p{number},50,male,0,2000,\n" for number in range(50))
    prescriptions = PRESCRIPTIONS + "p1,metformin,-5,-1,500\n"
    assert "no rows" in problem(tmp_path, patients=patients, prescriptions=prescriptions).message


def test_a_skipped_undated_diagnosis_is_no_input_and_leaves_its_label_unknown(tmp_path):
    study = preset(records={"undated": "skip"})
    loaded = site(tmp_path, study, diagnoses=DIAGNOSES + "p1,,I10\np1,,R18\n")
    assert not present(loaded)
    np.testing.assert_equal(loaded.labels[["ascites", "varices"]].values, [[NAN, 0]])


def test_a_site_without_prescriptions_has_them_missing_not_absent(tmp_path):
    loaded = site(tmp_path, prescriptions=None, mapping='absent = ["prescriptions"]')
    assert loaded.values[PRESET.records.variables_of("statins")].isna().all(axis=None)


def test_one_table_is_not_enough():
    with pytest.raises(HepafedError, match="dated records"):
        from_frame(PRESET, pd.DataFrame({"patient_id": ["p1"], "age": [50], "sex": ["male"]}))
