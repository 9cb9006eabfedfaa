import numpy as np
import pandas as pd
import pytest

from hepafed_shared.data.checking import check
from hepafed_shared.data.loading import from_frame
from hepafed_shared.data.shift import warnings
from hepafed_shared.protocol.preprocessing import CategorySummary, NumberSummary, Preprocessing
from hepafed_shared.study.file import load_study
from tests.support.tables import STUDY, study_of

POOLED = Preprocessing(
    variables={
        "age": NumberSummary(missing=0, median=55, mean=55, sd=11),
        "sex": CategorySummary(missing=0, mode=0, shares=(0.88, 0.12)),
        "bili": NumberSummary(missing=0, median=25, mean=45, sd=65),
    }
)


def site(size, seed=0, *, age=55, women=0.88, bili=25, days=900):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": range(size),
            "age": random.normal(age, 10, size).clip(18, 90),
            "sex": np.where(random.random(size) < women, "F", "M"),
            "bili": random.lognormal(np.log(bili), 0.9, size).clip(0, 2000),
            "died": 0,
            "days": random.uniform(0, days, size),
        }
    )


def found(frame):
    return warnings(STUDY, from_frame(STUDY, frame), POOLED)


@pytest.mark.parametrize("size", [1, 4, 13, 2000])
def test_ordinary_differences_are_quiet(size):
    for seed in range(20):
        assert found(site(size, seed, age=65, women=0.7, bili=45)) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"bili": 25 / 17.1}, 'bili: .* unit = "mg/dL"'),
        ({"bili": 25 * 17.1}, "bili: the median is"),
        ({"women": 0.12}, "sex: .* other way round"),
        ({"days": 30}, "death: .* another unit"),
    ],
)
@pytest.mark.parametrize("size", [13, 500])
def test_a_wrong_unit_or_swapped_codes_are_caught(change, words, size):
    (warning,) = found(site(size, **change))
    assert pd.Series([warning]).str.match(words).all()


def test_the_pooled_median_is_on_the_models_scale():
    study = study_of(type="number", range=[0.1, 900], unit="mmHg", log=True)
    pooled = Preprocessing(variables={"x": NumberSummary(missing=0, median=4.8, mean=4.8, sd=0.2)})
    values = pd.DataFrame({"x": np.linspace(100, 150, 20), "y": 1})
    assert warnings(study, from_frame(study, values), pooled) == []
    assert "kPa" in warnings(study, from_frame(study, values.assign(x=values.x / 7.5)), pooled)[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # This hospital scanned 3% of its patients before randomisation, and the middle one 64%.
        ("ist30", ["site 39, RCT"]),
        ("pbc3", []),
        ("heart", ["site switzerland, chol"]),  # It recorded none.
    ],
)
def test_real_hospitals_draw_few_warnings(real_data, name, expected):
    findings = check(load_study(real_data / f"{name}.toml"), real_data / f"{name}.csv")
    assert [one.partition(":")[0] for one in findings.warnings] == expected


def test_check_blames_the_odd_site_even_if_it_is_the_largest(tmp_path):
    for number in range(12):
        site(30, number).to_csv(tmp_path / f"{number}.csv")
    site(800, women=0.12, days=900 * 24).to_csv(tmp_path / "large.csv")
    blamed = [
        one.partition(":")[0] for one in check(STUDY, tmp_path).warnings if "site " in one[:5]
    ]
    assert blamed == ["site large, sex", "site large, death"]


def test_a_warning_says_when_the_pooled_figure_is_noised():
    exact = study_of(type="number", range=[0, 3000])
    private = exact.model_copy(update={"privacy": exact.privacy.model_copy(update={"epsilon": 1})})
    middle = NumberSummary(missing=0, median=1500, mean=1500, sd=580)
    pooled = Preprocessing(variables={"x": middle})
    patients = from_frame(exact, pd.DataFrame({"x": np.linspace(10, 55, 20), "y": 1}))
    (plain,) = warnings(exact, patients, pooled)
    assert "32.5 here and 1500 pooled" in plain
    assert "noise" not in plain
    assert "privacy noise" in warnings(private, patients, pooled)[0]
    assert warnings(private, patients, pooled, exact=True) == [plain]


def test_a_site_that_wholly_lacks_an_input_is_warned_where_the_model_reads_the_lack():
    patients, bili = from_frame(STUDY, site(50).assign(bili=np.nan)), POOLED.variables["bili"]
    flagged = Preprocessing(variables={"bili": bili.model_copy(update={"flagged": True})})
    (warning,) = warnings(STUDY, patients, flagged)
    assert warning.startswith("bili: no patient here has it")
    assert warnings(STUDY, patients, POOLED) == []
