import pandas as pd
import pytest

from hepafed_shared.data.loading import from_frame
from hepafed_shared.data.readers.problems import DataError
from hepafed_shared.study.clinical.eligibility import ELIGIBLE, first_failed
from tests.support.tables import saved, study_with

AGE = {"type": "number", "range": [0, 110], "unit": "years"}
CRP = {"type": "number", "range": [0, 500], "unit": "mg/L"}
EGFR = {"type": "number", "range": [0, 200], "unit": "mL/min"}


def load(cells, variables=None, rule=None, mapping=None, **sections):
    variables = {"age": AGE, "crp": CRP, "egfr": EGFR} | (variables or {})
    data = {"detection_limits": rule} if rule else {}
    study = study_with(variables=variables, data=data, **sections)
    usual = {"age": 50, "crp": 9, "egfr": 70, "died": 0, "days": 400}
    patients = from_frame(study, pd.DataFrame([usual | cells]), mapping=mapping)
    return patients.values.iloc[0], first_failed(study, patients.values)[0] == ELIGIBLE


def test_each_column_has_its_own_rule(tmp_path):
    variables = {"crp": CRP | {"detection_limits": "half"}}
    with pytest.raises(DataError, match="'egfr', row 1: '<15': a bound"):
        load({"crp": "<5", "egfr": "<15"}, variables)
    mapping = saved(tmp_path, 'columns.egfr.detection_limits = "limit"', name="mapping.toml")
    values, _ = load({"crp": "<5", "egfr": "<15"}, variables, mapping=mapping)
    assert (values.crp, values.egfr) == (2.5, 15)


@pytest.mark.parametrize(
    "cells", [{"age": ">89"}, {"age": "90+"}, {"days": ">365"}, {"crp": "<5", "egfr": ">60"}]
)
def test_the_tables_rule_reaches_no_column_that_it_was_not_set_for(cells):
    with pytest.raises(DataError, match=f"column '{list(cells)[-1]}'.*a bound") as caught:
        load(cells, rule="half")
    assert len(caught.value.problems) == 1


@pytest.mark.parametrize(
    ("cell", "rule", "ends", "eligible"),
    [
        (">89", "limit", [18, 89], False),
        ("<18", "limit", [18, 89], False),
        ("≥ 18", "limit", [18, 110], True),
        ("<18", "half", [0, 18], True),
        ("<18", "missing", [18, 89], False),
        (">80", "missing", [18, 85], False),
    ],
)
def test_a_bound_is_eligible_as_its_true_value_is(cell, rule, ends, eligible):
    variables = {"age": AGE | {"detection_limits": rule}}
    assert load({"age": cell}, variables, eligibility={"age": {"range": ends}})[1] == eligible


@pytest.mark.parametrize(
    ("cell", "rule", "criterion", "cause"),
    [
        (">80", "limit", {"range": [18, 85]}, "does not tell"),
        ("≤18", "limit", {"range": [18, 85]}, "does not tell"),
        ("<40", "half", {"range": [25, 30]}, "does not tell"),
        (">89", "missing", {"range": [18, 85], "missing": "include"}, "would change who"),
    ],
)
def test_no_rule_decides_who_is_eligible(cell, rule, criterion, cause):
    with pytest.raises(DataError, match=cause):
        load(
            {"age": cell}, {"age": AGE | {"detection_limits": rule}}, eligibility={"age": criterion}
        )


def test_a_bound_cannot_decide_eligibility_through_a_score():
    laboratory = {"type": "number", "range": [0.1, 40], "unit": "mg/dL"}
    study = {
        "variables": {"bili": laboratory, "crea": laboratory, "inr": laboratory | {"unit": None}},
        "scores": {"bilirubin": "bili", "creatinine": "crea", "inr": "inr"},
        "eligibility": {"meld": {"range": [6, 18]}},
        "rule": "limit",
    }
    assert load({"bili": "<0.5", "crea": 1, "inr": 1}, **study)[1]
    with pytest.raises(DataError, match="does not tell"):
        load({"bili": ">10", "crea": 1, "inr": 1}, **study)
