"""The form and the page of explanations as a hepatologist uses them, in Chromium and Firefox."""

import json
from datetime import date

import pandas as pd
import pytest

from hepafed.api import Model
from hepafed.scoring.assessor import Assessor
from hepafed.scoring.typed_patient import TypedPatient, read_typed
from tests.support.browser import PHONE
from tests.support.form import Form, serving_form
from tests.support.presets import (
    BLEEDING,
    CIRRHOSIS,
    IN_US_UNITS,
    US_UNITS,
    predictor_of,
    records,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def addresses():
    with (
        serving_form(predictor_of("avb")) as bleeding,
        serving_form(predictor_of("decompensation")) as cirrhosis,
    ):
        yield bleeding, cirrhosis


@pytest.fixture
def bleeding(browser, addresses):
    return Form(browser, addresses[0], PHONE)


@pytest.fixture
def cirrhosis(browser, addresses):
    return Form(browser, addresses[1], PHONE)


def from_records(codes):
    table = Model(predictor_of("decompensation")).predict(records(codes))
    risks = table.filter(like="_risk").iloc[0].dropna()
    return {name.removesuffix("_risk"): risk for name, risk in risks.items()}


def test_one_unit_left_behind_is_queried_and_one_switch_lasts_between_patients(browser, bleeding):
    bleeding.submit(BLEEDING | IN_US_UNITS)
    assert bleeding.marked() == {"albumin", "creatinine", "hemoglobin"}
    for name in bleeding.marked():
        bleeding.unit(name).select_by_value(US_UNITS[name])
    bleeding.submit()
    assert bleeding.marked() == {"bilirubin"} and not bleeding.risks()
    assert "units are mixed" in browser.text("#answer") and "as mg/dL" in browser.text("#answer")

    bleeding.press("[name=system][value=US]")
    bleeding.submit()
    predictor = predictor_of("avb")
    typed = read_typed(predictor, TypedPatient(values=BLEEDING | IN_US_UNITS, units=US_UNITS))
    assert typed.values.bilirubin[0] == pytest.approx(54.7, abs=0.05)
    expected = Assessor(predictor).assess(typed, explain=False).outcomes
    assert bleeding.risks() == {name: own.risk for name, own in expected.items()}

    for next_patient in (bleeding.new_patient, browser.driver.refresh):
        next_patient()
        assert {n: bleeding.field(n, "units").get_property("value") for n in US_UNITS} == US_UNITS
        assert browser.find("[name=system][value=US]").is_selected()


def test_an_unusual_value_is_scored_once_it_is_confirmed_and_the_result_says_so(browser, bleeding):
    bleeding.submit(BLEEDING | {"heart_rate": 210})
    assert bleeding.marked() == {"heart_rate"} and not bleeding.risks()
    bleeding.press("[name=confirmed]")
    bleeding.submit(button="#answer button")
    assert bleeding.risks() and "Confirmed: Heart rate is very far" in browser.text(".patient")
    bleeding.submit({"bilirubin": 3.2})
    assert "bilirubin" in bleeding.marked() and not bleeding.risks()


def test_an_outcome_that_the_patient_has_had_gets_a_note_and_no_risk(browser, cirrhosis):
    assert "already had" in browser.text("form")
    cirrhosis.submit(CIRRHOSIS | {"had_ascites_years": 0.5, "had_varices_years": 4})
    assert set(cirrhosis.risks()) == {"encephalopathy", "hepatorenal", "death"}
    assert cirrhosis.risks() == from_records({"R18.8": 0.5, "I85.0": 4})
    assert "already had it" in browser.text("[data-outcome=ascites]")
    assert "Ascites" not in browser.text(".why")


def test_an_edit_marks_the_result_and_the_print_shows_what_was_scored(browser, bleeding):
    bleeding.submit(BLEEDING)
    assert "Out of date" not in browser.text(".patient")
    bleeding.field("creatinine").send_keys("5")
    assert "Out of date" in browser.text(".patient")
    ((printed, _),) = browser.printed()
    assert "Out of date" in printed and "Creatinine: 124 " in printed and "1245" not in printed
    bleeding.submit({"creatinine": 125})
    assert "Out of date" not in browser.text(".patient")


def test_a_diagnosis_in_clinical_words_sets_what_its_records_would(browser, cirrhosis):
    assert browser.text("label[for='values:hepatitis_c_years']") == "Chronic hepatitis C"
    assert browser.text("#entry-hypertension_years") == "Hypertension years"
    cirrhosis.submit(CIRRHOSIS | {"hepatitis_c_years": 24, "hypertension_years": 4})
    assert cirrhosis.risks() == from_records({"B18.2": 24, "I10": 4})
    assert "Mild liver disease: first recorded 20 years or more ago" in browser.text(".inputs")
    assert len(browser.all(".graphs svg")) == 2 and browser.layout_faults() == []
    assert len(browser.printed()) == 1


@pytest.mark.parametrize(
    ("form", "values", "marked"),
    [
        ("bleeding", BLEEDING | {"neutrophils": 76}, {"neutrophils", "white_cells"}),
        ("cirrhosis", {"age": 30, "sex": "male", "diabetes_years": 45}, {"age", "diabetes_years"}),
        (
            "cirrhosis",
            CIRRHOSIS | {"statins_years": 1, "statins_days": 3000},
            {"statins_years", "statins_days"},
        ),
        ("cirrhosis", CIRRHOSIS | {"age": 5}, {"age"}),
    ],
    ids=["neutrophils", "diabetes", "drug", "child"],
)
def test_values_that_cannot_both_be_right_are_queried(browser, request, form, values, marked):
    form = request.getfixturevalue(form)
    form.submit(values)
    assert form.marked() == marked and "cannot" in browser.text("#answer") and not form.risks()


def test_empty_fields_are_named_linked_and_marked(browser, bleeding):
    half = dict(list(BLEEDING.items())[:11])
    bleeding.submit(half)
    assert bleeding.marked() == BLEEDING.keys() - half.keys() - {"active_bleeding"}
    assert browser.in_view("#answer") and len(browser.all("#answer a")) == 11
    bleeding.press("#answer [href='#entry-creatinine']")
    assert browser.in_view("#entry-creatinine") and "missing" in browser.text("#entry-creatinine")
    assert browser.layout_faults() == []


def test_ranges_errors_and_reasons_are_in_the_chosen_unit(browser, bleeding):
    bleeding.press("[name=system][value=US]")
    assert browser.text("#entry-albumin .allowed") == "0.8 to 6.5 g/dL"
    bleeding.submit(BLEEDING | IN_US_UNITS | {"albumin": 27})
    assert "range 0.8 to 6.5 g/dL" in browser.text("#entry-albumin .problem")
    bleeding.submit({"albumin": 2.7, "hemoglobin": ""})
    result = browser.run("return document.querySelector('.patient').textContent")
    assert "2.7 g/dL" in result and "3.2 mg/dL" in result
    assert "g/L" not in result and "umol" not in result


def test_child_pugh_asks_the_grade_and_each_score_names_its_version(browser, bleeding):
    # Bilirubin 3, albumin 3, INR 1 and ascites 3 make 10 points before the encephalopathy.
    bleeding.submit(BLEEDING | {"encephalopathy": "yes", "creatinine": ""})
    score = "[data-score=child_pugh] dd"
    assert browser.text(score) == "12 or 13, class C: needs the grade of encephalopathy"
    assert browser.text("[data-score=meld] dd") == "needs Creatinine"
    bleeding.submit({"encephalopathy_grade": "severe"})
    assert browser.text(score) == "13, class C"
    assert [own.text != "" for own in browser.all(".scores dt small")] == [True] * 4
    assert "no sodium" in browser.text("[data-score=meld]")


def test_explain_cautions_wherever_it_shows_a_risk_and_prints_a_page_each(browser, tmp_path):
    changes = [{"treatment": "EVL+PT"}, {"treatment": "p-TIPS"}, {"age": 91}]
    frame = pd.DataFrame([BLEEDING | own for own in changes])
    page = tmp_path / "why.html"
    page.write_text(Model(predictor_of("avb")).explain(frame).html, encoding="utf-8")
    browser.open(page.as_uri())
    usual, treated, old = (own.text for own in browser.all(".overview tbody"))
    assert "Caution" not in usual and "not EVL+PT" in treated and "not 18 to 80 years" in old
    for anchor, cautious in (("#patient-1", False), ("#patient-2", True), ("#patient-3", True)):
        places = browser.all(f"{anchor} :is(.tile, .reasons figcaption)")
        assert ["caution" in own.text for own in places] == [cautious] * 6
    assert ["not built or validated" in text for text, _ in browser.printed()] == [
        False,
        True,
        True,
    ]
    assert browser.layout_faults() == []


def test_the_print_is_one_page_for_the_chart_and_the_name_stays_here(browser, bleeding, tmp_path):
    bleeding.submit(BLEEDING)
    browser.find(".chart input").send_keys("Testname")
    ((printed, _),) = browser.printed()
    predictor_of("avb").bundle.save(tmp_path)
    checksum = json.loads((tmp_path / "model_card.json").read_bytes())["checksum"][:16]
    risks = [f"{risk:.1%}" for risk in bleeding.risks().values()]
    expected = [
        "Testname",
        f"{date.today():%B %Y}",
        "Albumin: 27 g/L",
        "Raises",
        "AI-AVB",
        checksum,
    ]
    assert [words for words in (*expected, *risks, "synthetic") if words not in printed] == []

    posted = browser.run("return `${new URLSearchParams(new FormData(document.forms[0]))}`")
    assert "albumin" in posted and "Testname" not in posted
    assert browser.run("return arguments[0].form", browser.find(".chart input")) is None


def test_back_returns_to_the_patient_before(browser, bleeding):
    bleeding.submit(BLEEDING)
    risks = bleeding.risks()
    bleeding.press("[href='#card']")
    bleeding.new_patient()
    assert bleeding.field("inr").get_property("value") == "" and not bleeding.risks()
    browser.driver.back()
    browser.until(bleeding.risks)
    assert bleeding.risks() == risks and bleeding.field("inr").get_property("value") == "1.6"
    assert isinstance(browser.run("return history.state"), float)  # No patient is in the history.
