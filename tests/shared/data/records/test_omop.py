import pandas as pd
import pytest

from hepafed_shared.data.checking import check
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.schema import Study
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
from tests.support.sources import DOCUMENT

CONDITIONS = """\
condition_occurrence_id,person_id,condition_start_date,condition_source_value
1,1,2010-06-01,K74.6
2,1,2008-06-01,E11.9
3,1,2011-02-01,R18
4,2,2012-03-10,571.5
5,3,2009-01-01,I10
6,4,2012-01-01,K74.6
"""
EXPORT = {
    "patients": None,
    "diagnoses": None,
    "prescriptions": None,
    "PERSON": "person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth\n"
    "1,8507,1950,6,2\n2,8532,1970,,\n3,8507,1980,1,1\n4,0,1960,1,1\n",
    "condition_occurrence": CONDITIONS,
    "drug_exposure": "person_id,drug_concept_id,drug_exposure_start_date,drug_exposure_end_date,"
    "drug_source_value\n1,11,2010-05-01,2010-07-01,Metformin 500 MG\n",
    "death": "person_id,death_date\n2,2013-01-01\n",
    "observation_period": "person_id,observation_period_start_date,observation_period_end_date\n"
    "1,2000-01-01,2016-01-01\n2,2000-01-01,2013-01-01\n"
    "4,2011-01-01,2012-06-01\n4,2014-01-01,2020-01-01\n",
}


def test_an_export_reads_as_the_same_plain_tables_do(tmp_path_factory):
    omop = site(tmp_path_factory.mktemp("omop"), **EXPORT)
    plain = site(
        tmp_path_factory.mktemp("plain"),
        patients=PATIENT + "1,59,male,2010-06-01,2016-01-01,\n"
        "2,41,female,2012-03-10,2013-01-01,2013-01-01\n4,52,,2012-01-01,2012-06-01,\n",
        diagnoses=DIAGNOSES + "1,2008-06-01,E11.9\n1,2011-02-01,R18\n",
        prescriptions=PRESCRIPTIONS + "1,metformin,2010-05-01,2010-07-01,\n",
    )
    assert list(omop.ids) == ["1", "2", "4"]
    for part in ("values", "labels", "times"):
        pd.testing.assert_frame_equal(getattr(omop, part), getattr(plain, part))
    assert omop.labels["ascites"].tolist() == pytest.approx([1, 0, float("nan")], nan_ok=True)


def test_prediction_needs_neither_death_nor_observation_period(tmp_path):
    export = EXPORT | {"death": None, "observation_period": None}
    assert present(site(tmp_path, outcomes=False, **export)) == {"diabetes"}


def test_a_cohort_table_gives_the_patients_and_their_index_dates(tmp_path):
    cohort = "cohort_definition_id,subject_id,cohort_start_date\n7,3,2010-01-01\n7,1,2007-01-01\n"
    loaded = site(tmp_path, cohort=cohort, **EXPORT)
    assert list(loaded.ids) == ["1", "3"]
    assert [present(loaded, row) for row in (0, 1)] == [set(), {"hypertension"}]
    assert "several" in problem(tmp_path, cohort=cohort + "8,2,2010-01-01\n", **EXPORT).message


def test_the_concept_table_settles_revisions_and_names_drugs(tmp_path):
    export = EXPORT | {
        "condition_occurrence": "person_id,condition_start_date,condition_source_value,"
        "condition_source_concept_id\n1,2010-06-01,K74.6,0\n1,2009-01-01,V42.0,21\n"
        "1,2009-01-01,local-17,22\n",
        "drug_exposure": EXPORT["drug_exposure"].replace("Metformin 500 MG", "00093104801"),
        "concept": "concept_id,concept_name,vocabulary_id,concept_code\n"
        "0,No matching concept,None,No matching concept\n11,metformin 500 MG,RxNorm,861007\n"
        "21,Kidney transplant,ICD9CM,V42.0\n22,Hypertension,ICD9CM,401.9\n",
    }
    loaded = site(tmp_path, **export)
    assert present(loaded) == {"renal", "hypertension"}
    assert loaded.values["metformin"].tolist() == [1]


def test_an_index_date_outside_every_observation_period_is_reported(tmp_path):
    periods = EXPORT["observation_period"].replace("2,2000-01-01,2013", "2,2000-01-01,2011")
    loaded = site(tmp_path, **EXPORT | {"observation_period": periods})
    (note,) = check(PRESET, tmp_path).sites[tmp_path.name].notes
    assert "row 3: the index date of 1 patient lies outside every observation period" in note
    assert note in check(PRESET, tmp_path).warnings
    assert (loaded.times.death[1], loaded.events.death[1]) == (0, 0)
    periods = periods.replace("1,2000", "1,2015")
    assert problem(tmp_path, **EXPORT | {"observation_period": periods}).rows == (2, 3)


STANDARD = EXPORT | {
    "cohort": "cohort_definition_id,subject_id,cohort_start_date\n7,1,2010-06-01\n8,2,2010-01-01\n",
    "condition_occurrence": "person_id,condition_concept_id,condition_start_date,"
    "condition_source_value\n1,11,2009-01-01,44054006\n",
    "concept_ancestor": "ancestor_concept_id,descendant_concept_id\n10,11\n20,21\n90,11\n",
    "concept": "concept_id,concept_name,vocabulary_id,concept_code\n11,Glucophage,RxNorm,151827\n"
    "90,Biguanides,ATC,A10BA\n",
}
OBSERVATION = "person_id,observation_concept_id,observation_date,value_as_concept_id,"
OBSERVATION += "observation_source_value\n"


def standard(folder, listed, mapping="", **tables):
    records = {"conditions": {"found": listed}, "drugs": {"biguanide": {"atc": ["A10BA"]}}}
    outcomes = {"death": {"death": True, "horizon": 365}}
    study = Study.model_validate(
        DOCUMENT | {"records": records, "outcomes": outcomes, "variables": {}}
    )
    return site(folder, study, mapping=f"cohort = 7\n{mapping}", **STANDARD | tables)


@pytest.mark.parametrize(
    ("listed", "observed", "found"),
    [
        ({"concepts": [10]}, "", 1),
        ({"codes": ["44054006"]}, "", 1),
        ({"concepts": [20]}, "", 0),
        ({"concepts": [20]}, "1,21,2009-01-01,0,", 1),
        ({"concepts": [20]}, "1,21,2009-01-01,4188540,", 0),  # The answer is no.
        ({"concepts": [20]}, "1,1340204,2009-01-01,21,", 1),  # A history of it.
        ({"concepts": [20]}, "1,4167217,2009-01-01,21,", 0),  # A family history of it.
        ({"concepts": [20], "icd10": ["Z94.4"]}, "1,5,2009-01-01,0,Z94.4\n1,6,2009-01-01,0,7-2", 1),
    ],
)
def test_a_list_takes_concepts_with_their_descendants_in_any_table(
    tmp_path, listed, observed, found
):
    loaded = standard(tmp_path, listed, observation=OBSERVATION + observed)
    assert loaded.values.found.tolist() == [found]
    assert ("records.conditions.found" in loaded.unmatched) == (not found)


def test_an_atc_class_takes_the_drugs_under_it(tmp_path):
    exposures = EXPORT["drug_exposure"].replace("Metformin 500 MG", "00087606005")
    assert standard(tmp_path, {"concepts": [10]}, drug_exposure=exposures).values.biguanide[0] == 1


def test_a_list_that_could_never_match_is_refused(tmp_path):
    with pytest.raises(HepafedError, match="lists its concept id, '11', as a code"):
        standard(tmp_path, {"codes": [11]})
    with pytest.raises(HepafedError, match="has no ICD code"):
        standard(tmp_path, {"icd10": ["E11"]})
    assert standard(tmp_path, {"icd10": ["E11"]}, 'other_codes = "skip"').values.found[0] == 0
    (tmp_path / "plain").mkdir()
    study = preset(records={"index": {"concepts": [4064161]}})
    assert "only OMOP concepts" in problem(tmp_path / "plain", study=study).message


def test_check_names_the_lists_that_match_nobody(tmp_path):
    site(tmp_path, **EXPORT)
    (warning,) = [one for one in check(PRESET, tmp_path).warnings if "no record is on" in one]
    assert "records.conditions.hiv" in warning and "outcomes.varices" in warning
    assert "conditions.diabetes" not in warning and "outcomes.ascites," not in warning
