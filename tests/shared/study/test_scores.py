import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepafed_shared.study.clinical.eligibility import ELIGIBLE, first_failed, in_words
from hepafed_shared.study.clinical.scores import clinical_scores
from hepafed_shared.study.schema import Study

US = {"bili": "mg/dL", "creat": "mg/dL", "alb": "g/dL"}
SI = {"bili": "µmol/L", "creat": "umol/L", "alb": "g/L"}
SCORES = {
    "bilirubin": "bili",
    "creatinine": "creat",
    "albumin": "alb",
    "inr": "inr",
    "ascites": {"variable": "ascites", "absent": [0], "mild": [1], "severe": [2]},
    "encephalopathy": {"variable": "grade", "absent": [0], "mild": [1, 2], "severe": [3, 4]},
    "active_bleeding": {"variable": "bleeding", "absent": [0], "present": [1]},
    "dialysis": {"variable": "dialysis", "absent": [0], "present": [1]},
}
WELL = dict(bili=1, creat=1, alb=4, inr=1, ascites=0, grade=0, bleeding=0, dialysis=0)  # noqa: C408


def study(units=US, **sections):
    numbers = {
        name: {"type": "number", "range": [0, 2000], "unit": unit}
        for name, unit in (units | {"inr": None}).items()
    }
    levels = {"ascites": 3, "grade": 5, "bleeding": 2, "dialysis": 2}
    categories = {
        name: {"type": "category", "levels": list(range(n))} for name, n in levels.items()
    }
    outcomes = {"death": {"column": "died", "positive": [1], "negative": [0]}}
    document = {"name": "s", "variables": numbers | categories, "outcomes": outcomes}
    return Study.model_validate(document | {"scores": SCORES} | sections)


def scores(units=US, **values):
    return clinical_scores(study(units), pd.DataFrame([WELL | values], dtype=float)).iloc[0]


def test_meld_of_worked_examples():
    # The R package transplantr's example, for which its tests give 24.798.
    assert scores(SI, inr=2.0, bili=54, creat=170).meld == 25
    # A calculator's step-by-step example, which arrives at 19.7.
    assert scores(creat=1.5, bili=3.0, inr=1.6).meld == 20


def with_sodium(unit="mEq/L", **values):
    base = study().model_dump(exclude_unset=True)
    base["variables"] |= {
        "na": {"type": "number", "range": [100, 180], "unit": unit},
        "sex": {"type": "category", "levels": ["M", "F"]},
    }
    base["scores"] |= {
        "sodium": "na",
        "female": {"variable": "sex", "absent": ["M"], "present": ["F"]},
    }
    row = pd.DataFrame([WELL | {"na": 140, "sex": 0} | values], dtype=float)
    return clinical_scores(Study.model_validate(base), row).iloc[0]


def test_meld_na_and_meld_3_of_a_worked_example():
    # A calculator's step-by-step example of MELD 3.0, which arrives at 21.38.
    patient = {"bili": 3, "inr": 1.5, "creat": 1.2, "na": 130, "alb": 3}
    found = with_sodium(**patient)
    assert (found.meld_3, with_sodium("mmol/L", **patient, sex=1).meld_3) == (21, 23)
    assert (found.meld, found.meld_na) == (17, 22)  # 17 + 1.32 × 7 − 0.033 × 17 × 7 is 22.3.


@pytest.mark.parametrize(
    ("beyond", "at"),
    [({"na": 110}, {"na": 125}), ({"na": 150}, {"na": 137}), ({"alb": 1}, {"alb": 1.5}),
     ({"alb": 5}, {"alb": 3.5}), ({"creat": 6}, {"creat": 3}), ({"dialysis": 1}, {"creat": 3})],
)  # fmt: skip
def test_meld_3_follows_the_published_limits(beyond, at):
    ill = {"bili": 2, "inr": 1.3, "creat": 1.1, "na": 133, "alb": 2.9}
    assert with_sodium(**ill | beyond).meld_3 == with_sodium(**ill | at).meld_3
    assert with_sodium(**ill | at).meld_3 != with_sodium(**ill).meld_3


def test_sodium_counts_only_above_11_points():
    assert with_sodium(inr=1.5, na=125)[["meld", "meld_na"]].tolist() == [11, 11]
    assert with_sodium(inr=1.6, na=110)[["meld", "meld_na"]].tolist() == [12, 23]
    assert with_sodium(inr=1.6, na=np.nan)[["meld_na", "meld_3"]].isna().all()
    assert with_sodium(bili=40, creat=4, inr=6, na=120)[["meld_na", "meld_3"]].tolist() == [40, 40]


def test_meld_follows_the_unos_limits():
    assert scores(bili=0.3, creat=0.4, inr=0.9).meld == 6
    assert scores(creat=9).meld == scores(creat=4).meld == scores(dialysis=1).meld == 20
    assert scores(bili=40, creat=4, inr=6).meld == 40


@pytest.mark.parametrize(
    ("units", "albumin", "bilirubin", "expected"),
    [(SI, 40, 10, -2.740), (SI, 35, 17, -2.163), (SI, 25, 50, -1.004), (US, 4.0, 0.5, -2.785)],
)
def test_albi_of_the_radulator_calculators_examples(units, albumin, bilirubin, expected):
    assert scores(units, alb=albumin, bili=bilirubin).albi == pytest.approx(expected, abs=5e-4)


def test_child_pugh_of_worked_examples():
    assert scores(bili=2.5, alb=3.0, inr=1.8, ascites=2, grade=2).child_pugh == 11
    assert scores(bili=3.2, alb=2.6, inr=2.0, ascites=1, grade=1).child_pugh == 12


@pytest.mark.parametrize(
    ("units", "name", "values"),
    [
        (US, "bili", (1.9, 2, 3, 3.1)),
        (US, "alb", (3.6, 3.5, 2.8, 2.7)),
        (US, "inr", (1.69, 1.7, 2.3, 2.31)),
        (SI, "bili", (33, 34, 51, 52)),
        (SI, "alb", (36, 35, 28, 27)),
    ],
)
def test_child_pugh_steps_where_the_printed_tables_do(units, name, values):
    well = {"bili": 10, "alb": 40} if units is SI else {}
    assert [scores(units, **well | {name: v}).child_pugh for v in values] == [5, 6, 6, 7]


def test_baveno_needs_active_bleeding_only_at_8_and_9_points():
    by_points = {
        7: {"ascites": 2},
        8: {"ascites": 2, "grade": 1},
        10: {"ascites": 2, "grade": 3, "inr": 2},
    }
    found = [
        [scores(**own, bleeding=b).baveno_vii for b in (0, 1, np.nan)] for own in by_points.values()
    ]
    np.testing.assert_equal(found, [[0, 0, 0], [0, 1, np.nan], [1, 1, 1]])


def test_a_missing_ingredient_leaves_only_its_scores_unknown():
    assert scores(alb=np.nan).dropna().index.tolist() == ["meld"]


@given(st.floats(0.1, 50), st.floats(0.1, 15), st.floats(1, 6))
def test_units_change_no_score(bili, creat, alb):
    converted = scores(SI, bili=bili * 1e4 / 584.66, creat=creat * 1e4 / 113.12, alb=alb * 10)
    np.testing.assert_allclose(converted, scores(bili=bili, creat=creat, alb=alb), atol=1e-6)


def test_each_patient_fails_at_the_first_criterion():
    rules = {
        "inr": {"range": [0, 2]},
        "child_pugh": {"range": [5, 6], "missing": "include"},
        "grade": {"levels": [0]},
    }
    cases = [{"inr": 2}, {"inr": 3}, {"inr": np.nan}, {"ascites": 2}, {"alb": np.nan}, {"grade": 1}]
    own, table = (
        study(eligibility=rules),
        pd.DataFrame([WELL | case for case in cases], dtype=float),
    )
    assert first_failed(own, table).tolist() == [ELIGIBLE, 0, 0, 1, ELIGIBLE, 2]
    assert in_words(own, "inr") == "inr above 2, or unknown"


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"units": US | {"bili": None}}, "scores.bilirubin: 'bili' has no unit"),
        ({"units": US | {"alb": "U/L"}}, "is in 'U/L'"),
        ({"scores": {"bilirubin": "bily"}}, "Did you mean 'bili'"),
        ({"scores": {"bilirubin": "bili"}}, "ALBI also needs albumin"),
        ({"scores": SCORES | {"ascites": {"variable": "ascites", "absent": [0]}}}, "each level"),
        ({"scores": {}, "eligibility": {"meld": {"range": [6, 30]}}}, "'meld' is not known"),
        ({"eligibility": {"meld": {"range": [50, 60]}}}, "nobody can meet it"),
        ({"eligibility": {"grade": {"range": [0, 1]}}}, "give its eligible levels"),
        ({"eligibility": {"grade": {"levels": [7]}}}, "'7' is not known"),
        ({"eligibility": {"inr": {}}}, "give a range"),
    ],
)
def test_a_faulty_section_is_named(sections, message):
    with pytest.raises(ValueError, match=message):
        study(**sections)
