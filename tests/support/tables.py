"""A small study and a clean export for it, which tests then save in other ways."""

import tomllib

import pytest

from hepafed_shared.data.loading import load_site
from hepafed_shared.data.readers.problems import DataError
from hepafed_shared.study.schema import Study

STUDY_TEXT = """\
name = "liver"

[data]
patient_id = "id"
time_unit = "days"

[variables]
age = { type = "number", range = [18, 90], unit = "years" }
sex = { type = "category", levels = ["F", "M"] }
bili = { type = "number", range = [0, 2000], unit = "µmol/L" }

[outcomes]
death = { column = "died", positive = [1], negative = [0], time = "days", horizon = 365 }
"""
CLEAN = """\
id,age,sex,bili,died,days
007,61,F,12.5,0,400
008,45,M,,1,30
010,70,,1250.25,1,500
"""


def study_with(**sections):
    return Study.model_validate(tomllib.loads(STUDY_TEXT) | sections)


STUDY = study_with()


def study_of(**variable):
    """A study of one variable, x, and one outcome, y."""
    outcome = {"column": "y", "positive": [1], "negative": [0]}
    return Study.model_validate(
        {"name": "one", "variables": {"x": variable}, "outcomes": {"event": outcome}}
    )


def saved(folder, content, mapping=None, name="site.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if mapping is not None:
        path.with_suffix(".mapping.toml").write_text(mapping, encoding="utf-8")
    return path


def problems_of(path, study=STUDY):
    with pytest.raises(DataError) as caught:
        load_site(study, path)
    return caught.value.problems


def assert_clean(patients):
    """The patients are those of `CLEAN`."""
    assert list(patients.ids) == ["007", "008", "010"]
    assert patients.values.fillna(-1).to_dict("list") == {
        "age": [61, 45, 70],
        "sex": [0, 1, -1],
        "bili": [12.5, -1, 1250.25],
    }
    assert patients.labels["death"].tolist() == [0, 1, 0]
    assert patients.times["death"].tolist() == [400, 30, 500]
