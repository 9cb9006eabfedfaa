import numpy as np
import pytest
from pydantic import ValidationError

from hepafed_shared.data.records import icd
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


@pytest.mark.parametrize(
    "cell",
    ["I10 E119", "E11.9 I10", "I10,E11.9", "401.9, E11.9", "401,250.00", "I10; E11.9;", "I10|E119",
     "I10/E11.9", "I10\nE11.9", "I10、E11.9", "['I10', 'E11.9']", "I10 and E11.9", "I 10, E11 .9",
     "I10 G E11.9 Z", "I10 G, E11.9 G, I21.9 A", "I10 E11.9 I21.9 V L", "I10;E11.9;r/o I21.9",
     "I10 E11.9 I21.9?", "I10, E11.9, I21.9 (ruled out)", "I10, E11.9, V.a. I21.9",
     "I10,E119,?I21"],
)  # fmt: skip
def test_a_cell_may_hold_several_codes_and_deny_some(tmp_path, cell):
    assert present(site(tmp_path, diagnoses=coded(cell))) == {"hypertension", "diabetes"}


def test_certainty_may_be_attached_or_in_a_column(tmp_path):
    mapping = '[tables.diagnoses.columns]\ncode.last_letter = "{}"'
    cells = coded("I21.9A", "I10G")
    found = site(tmp_path, diagnoses=cells, mapping=mapping.format("certainty"))
    assert present(found) == {"hypertension"}
    found = site(tmp_path, diagnoses=cells, mapping=mapping.format("code"))
    assert present(found) == {"hypertension", "infarction"}
    rows = "patient_id,date,code,certainty\np1,-9,I21.9,A\np1,-9,I10,G\np1,-9,N18,\n"
    assert present(site(tmp_path, diagnoses=rows)) == {"hypertension", "renal"}


@pytest.mark.parametrize(
    ("listed", "taken", "left"),
    [
        ("C77-C80", ["C78.7", "C80"], ["C7A.00", "C7B.02"]),
        ("C45-C58", ["C50.9"], ["C4A.9"]),
        ("C43-C44", ["C4A.9"], ["C45.0"]),
        ("D37-D48", ["D48.9"], ["D3A.00"]),
        ("I30-I5A", ["I5A", "I52"], ["I60.9", "I1A.0"]),
        ("I09.9-I11.0", ["I10", "I11.0"], ["I11.9", "I09.89"]),
    ],
)
def test_a_range_follows_the_classification(listed, taken, left):
    codes = taken + left
    found = icd.match(codes, np.full(len(codes), icd.TEN), [Codes(icd10=[listed])])
    assert found.lists[:, 0].tolist() == [code in taken for code in codes]


def test_codes_stored_as_numbers_are_refused_where_a_zero_would_matter():
    lists, stated = [Codes(icd9=["155", "250.40"])], np.full(3, icd.UNSTATED)

    def refused(codes, **options):
        problems = icd.match(codes, stated, lists, **options).problems
        return np.any(list(problems.values()), axis=0).tolist()

    assert refused(["1550", "4019", "25040"]) == [False] * 3
    assert refused(["1550", "4019", "25040"], numeric=True) == [True, False, False]  # 015.50
    assert refused(["155.0", "401.9", "250.4"]) == [False, False, True]


def test_several_names_in_a_cell_each_count():
    lists = [Codes(codes=["heart failure"]), Codes(codes=[19943007])]
    cells = ["htn; Heart failure", "73211009 19943007", "no heart failure"]
    found = icd.match(cells, np.full(3, icd.UNSTATED), lists)
    assert found.lists.tolist() == [[True, False], [False, True], [False, False]]
    cells = ["gout, heart failure", "gout", "heart failure, family history"]
    found = icd.match(cells, np.full(3, icd.UNSTATED), lists)
    assert found.lists[:, 0].tolist() == [True, False, False]
    assert [marked.tolist() for marked in found.problems.values()] == [[False, False, True]]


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
        ("1672", "leading zero"),  # There is no 167.2, but there is 016.72.
        ("1190", "leading zero"),
        ("4104", "leading zero"),
        ("167.2", "not one code"),
        ("K74.6 cirrhosis", "not one code"),
        ("I21.9 X", "not one code"),
        ("I10 I21.9 ruled out", "not one code"),
        ("I20-I25", "not one code"),
        ("I21.9A", "last_letter"),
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
