import re

import pytest

from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import load_study
from hepafed_shared.study.proposal import resolved
from tests.support.tables import STUDY, STUDY_TEXT, saved


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_resaved_study_is_the_same_study(tmp_path, encoding, ending):
    content = STUDY_TEXT.replace("\n", ending).encode(encoding)
    assert load_study(saved(tmp_path, content, name="study.toml")) == STUDY


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bytes(range(256)), "is not text"),
        (STUDY_TEXT.replace('"liver"', "“liver”"), "line 1, column 8.*\n.*name = “liver”"),
        (STUDY_TEXT.replace("name =", "name\u00a0="), r"name\\xa0="),
        (f"{STUDY_TEXT}[privacy]\nepsilon = 0,5\n", "epsilon = 0,5"),
        (STUDY_TEXT.replace("[18, 90]", "[18,5, 90]"), "variables.age.range"),
        (STUDY_TEXT.replace("[1]", "[[1]]"), "each value should be .*a number, or text"),
        (STUDY_TEXT.replace("patient_id", "patientid"), "Did you mean 'patient_id'"),
        (f"privacy = 3\n{STUDY_TEXT}", "privacy: should be a section"),
        ("x = " + "[" * 5000, "not valid TOML"),
        ("#" * (10**7 + 1), "over 10,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_faulty_study_names_its_cause(tmp_path, content, cause):
    with pytest.raises(HepafedError, match=cause) as caught:
        load_study(saved(tmp_path, content, name="study.toml"))
    assert "study.toml" in str(caught.value)
    assert len(str(caught.value).splitlines()) <= 3


def test_a_study_in_gb18030_is_read(tmp_path):
    text = STUDY_TEXT.replace("liver", "肝硬化患者的预后研究").replace("µ", "u")
    study = load_study(saved(tmp_path, text.encode("gb18030"), name="study.toml"))
    assert study.name == "肝硬化患者的预后研究"


def test_quoted_numbers_and_another_letter_case_are_the_same_study(tmp_path):
    plain = f"""{STUDY_TEXT}
[model]
kind = "ai-avb"
head = 8
[eligibility]
age = {{ range = [18, 80], missing = "include" }}
[comparison]
treatment = {{ column = "arm", treated = [1], reference = [0] }}
outcomes = ["death"]
follow_up = 365
adjust_for = ["age", "bili"]
[privacy]
delta = 1e-6
"""
    typed = re.sub(r"\b(18|80|90|365|8|1e-6)\b", r'"\1"', plain).replace(
        "\nage = { r", "\nAge = { r"
    )
    typed = re.sub(
        r'"(number|category|ai-avb|include|death|age|bili)"', lambda m: m[0].upper(), typed
    )
    one, other = (load_study(saved(tmp_path, text, name="study.toml")) for text in (plain, typed))
    assert resolved(one) == resolved(other)
    with pytest.raises(HepafedError, match='horizon: should be a number, not "1,5"'):
        load_study(saved(tmp_path, STUDY_TEXT.replace("365", '"1,5"'), name="study.toml"))


def test_overrides(tmp_path):
    path = saved(tmp_path, STUDY_TEXT, name="study.toml")
    study = load_study(path, ["privacy.epsilon=3", "model.kind=logistic"])
    assert (study.privacy.epsilon, study.model.kind) == (3, "logistic")
    with pytest.raises(HepafedError, match="Did you mean 'epsilon'"):
        load_study(path, ["privacy.epsilom=3"])


def test_setting_another_kind_of_model_drops_the_keys_of_the_first(pytestconfig):
    path = pytestconfig.rootpath / "examples" / "nafld" / "study.toml"
    assert load_study(path, ["model.kind=graph"]).model.model_extra
    changed = load_study(path, ["model.head=8", "model.kind=ai-avb"]).model
    assert (changed.kind, changed.model_extra) == ("ai-avb", {"head": 8})
