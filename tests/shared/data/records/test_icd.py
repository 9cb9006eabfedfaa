import pytest
from pydantic import ValidationError

from hepafed_shared.study.codes import Codes
from tests.support.records import DIAGNOSES, present, problem, site


def coded(*codes):
    return DIAGNOSES + "".join(f'p1,2009-01-01,"{code}"\n' for code in codes)


@pytest.mark.parametrize(
    ("spellings", "conditions"),
    [
        (["250.40", "25040", "250,4", "E11.2", "e1121", " E11.2† ", "Ｅ１１.２", "E11.201+N08.3*"],
         {"complicated_diabetes"}),
        (["070.32", "07032", "B18.1", "B181"], {"hepatitis_b", "mild_liver", "prior_liver"}),
        (["172.9", "C43.9", "C26", "195.8", "C22.000x001"], {"malignancy"}),
        (["173.0", "C44.9", "I25.1", "V70.0", "E885.9", "426.0"], set()),
    ],
)  # fmt: skip
def test_every_spelling_of_a_code_gives_the_same_conditions(tmp_path, spellings, conditions):
    for code in spellings:
        assert present(site(tmp_path, diagnoses=coded(code))) == conditions, code


def test_a_shared_code_is_of_the_revision_that_the_table_uses(tmp_path):
    nine = site(tmp_path, diagnoses=coded("401.9", "V42.0", "E8311"))
    assert present(nine) == {"hypertension", "renal"}
    ten = site(tmp_path, diagnoses=coded("I10", "V42.0", "E8311"))
    assert present(ten) == {"hypertension", "haemochromatosis"}


@pytest.mark.parametrize("others", [(), ("401.9", "I10")])
@pytest.mark.parametrize("code", ["V42.0", "E8311"])
def test_a_shared_code_that_matters_is_never_guessed(tmp_path, code, others):
    found = problem(tmp_path, diagnoses=coded(code, "V70.0", *others))
    assert found.rows == (2,)
    assert "both ICD-9 and ICD-10" in found.message


def test_a_stated_revision_settles_it(tmp_path):
    rows = "patient_id,date,code,system\np1,-9,V420,{}\np1,-9,I10,ICD-10-CM\np1,-9,4280,9\n"
    assert "renal" in present(site(tmp_path, diagnoses=rows.format("ICD9CM")))
    assert "renal" not in present(site(tmp_path, diagnoses=rows.format("10")))
    assert "write 9, 10" in problem(tmp_path, diagnoses=rows.format("Read")).message


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("70.32", "leading zero"),
        ("42", "leading zero"),
        ("7032", "leading zero"),
        ("19943007", "not one code"),  # SNOMED's cirrhosis starts like a metastasis.
        ("K74.6; E11.9", "not one code"),
        ("E11", "next character"),
        ("250", "next character"),
    ],
)
def test_a_code_that_would_be_misread_is_a_problem(tmp_path, code, cause):
    found = problem(tmp_path, diagnoses=coded("401.9", code))
    assert found.rows == (3,)
    assert cause in found.message


def test_the_mapping_mends_such_codes(tmp_path):
    mapping = '[tables.diagnoses.columns]\ncode = { levels = { E11 = "E11.9" }, missing = ["XXX"] }'
    assert present(site(tmp_path, diagnoses=coded("E11", "XXX"), mapping=mapping)) == {"diabetes"}


def test_a_table_in_which_nothing_matches_is_a_problem(tmp_path):
    assert "no code is on" in problem(tmp_path, diagnoses=coded(*["J06.9"] * 200)).message


@pytest.mark.parametrize(
    "entries",
    [{"icd9": [70.3]}, {"icd9": ["K74"]}, {"icd10": ["571"]}, {"icd10": ["C26-C00"]},
     {"icd9": ["140-172.9"]}],
)  # fmt: skip
def test_a_faulty_list_is_refused(entries):
    with pytest.raises(ValidationError):
        Codes.model_validate(entries)
