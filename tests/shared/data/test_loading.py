import pickle

import numpy as np
import pandas as pd
import pytest

from hepafed_shared.data.loading import data_files, from_frame, load_site, load_sites
from hepafed_shared.data.readers.problems import DataError
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import load_study
from tests.support.tables import (
    CLEAN,
    STUDY,
    assert_clean,
    problems_of,
    saved,
    study_of,
    study_with,
)

POOLED = study_with(data={"site_column": "site", "patient_id": "id"})


def frame(**columns):
    size = len(next(iter(columns.values())))
    usual = {"id": range(size), "age": 50, "sex": "F", "bili": 9, "died": 0, "days": 400}
    return pd.DataFrame(usual | columns)


def test_labels_at_the_horizon():
    died = [1, 1, 1, 0, 0, 0, 1, 0, None]
    days = [364, 365, 366, 364, 365, 366, None, None, 400]
    patients = from_frame(STUDY, frame(died=died, days=days))
    np.testing.assert_array_equal(patients.labels.death, [1, 1, 0, np.nan, 0, 0, *[np.nan] * 3])
    np.testing.assert_array_equal(patients.events.death, np.array(died, float))


def test_the_first_filled_time_counts():
    outcome = {"column": "died", "positive": [1], "negative": [0], "time": ["bleed", "days"]}
    patients = from_frame(study_with(outcomes={"death": outcome}), frame(bleed=[7, None]))
    assert patients.times.death.tolist() == [7, 400]


def test_the_error_is_short_and_names_file_row_and_column(tmp_path):
    with pytest.raises(DataError) as caught:
        load_site(STUDY, saved(tmp_path, CLEAN.replace("45", "450")))
    message = f"{tmp_path}/site.csv, column 'age', row 3: '450': outside the range 18 to 90 years."
    assert str(caught.value) == str(pickle.loads(pickle.dumps(caught.value))) == message


def test_many_faults_stay_short(tmp_path):
    for site in range(9):
        frame(age=[5] * 1000).to_csv(tmp_path / f"{site}.csv")
    with pytest.raises(DataError) as caught:
        load_sites(STUDY, tmp_path)
    assert [len(problem.rows) for problem in caught.value.problems] == [1000] * 9
    assert len(str(caught.value).splitlines()) == 8


@pytest.mark.parametrize(
    ("text", "column", "rows"),
    [
        (CLEAN.replace("010", "007"), "id", (2, 4)),
        (CLEAN.replace("008", ""), "id", (3,)),
        (CLEAN.replace("008", "1.10105E+17"), "id", (3,)),
        (CLEAN.replace(",30", ",-30"), "days", (3,)),
        (CLEAN.replace("M", "male"), "sex", (3,)),
        (CLEAN.replace("\n", ",1\n").replace("days,1", "days,age"), "age", ()),
    ],
)
def test_each_kind_of_fault(tmp_path, text, column, rows):
    assert [(one.column, one.rows) for one in problems_of(saved(tmp_path, text))] == [
        (column, rows)
    ]


def test_a_declared_level_is_no_missing_mark():
    study = study_of(type="category", levels=["None", "NA", "mild"])
    patients = from_frame(study, pd.DataFrame({"x": ["none", "na", "-"], "y": 1}))
    assert patients.values.x.fillna(-1).tolist() == [0, 1, -1]


@pytest.mark.parametrize("mark", ["None", "-"])
def test_a_mark_that_may_mean_no_is_missing_only_beside_a_no(mark):
    study = study_of(type="category", levels=["no", "yes"])
    assert from_frame(study, pd.DataFrame({"x": [mark, "no"], "y": 1})).values.x.isna()[0]
    with pytest.raises(DataError, match="not one of 'no', 'yes'"):
        from_frame(study, pd.DataFrame({"x": [mark, "yes"], "y": 1}))


ARMS = {
    "treatment": {"column": "arm", "treated": ["TIPS"], "reference": ["EVL"]},
    "outcomes": ["death"],
    "follow_up": 365,
}


def test_included_and_treated():
    include = {"column": "arm", "values": ["EVL"], "others": ["drugs", ""]}
    study = study_with(comparison=ARMS, training={"include": include})
    patients = from_frame(study, frame(arm=["evl", "TIPS", "drugs", None]))
    assert patients.included.tolist() == [True, False, False, False]
    np.testing.assert_array_equal(patients.treated, [0, 1, np.nan, np.nan])


@pytest.mark.parametrize("arm", ["EVl+PT", None])
def test_no_patient_is_left_out_unseen(arm):
    study = study_with(comparison=ARMS, training={"include": {"column": "arm", "values": ["EVL"]}})
    with pytest.raises(DataError, match="column 'arm', row 2"):
        from_frame(study, frame(arm=["TIPS", arm]))


def test_a_subheading_is_no_patient(tmp_path):
    path = saved(tmp_path, "ward,x,y\nWard A,,\nA,1,0\n")
    assert len(load_site(study_of(type="number", range=[0, 9]), path)) == 1


def test_a_folder_of_sites(tmp_path):
    saved(tmp_path, CLEAN, name="b.CSV")
    saved(tmp_path, CLEAN, name="a/Patients.txt")
    saved(tmp_path, "code\n1", name="a/other.csv")
    frame(bili=[None]).to_excel(tmp_path / "c.xlsx")
    for ignored in ("~$c.xlsx", ".~lock.b.csv#", "._b.csv", "README.txt", "__MACOSX/b.csv"):
        saved(tmp_path, b"\0", name=ignored)
    sites = load_sites(STUDY, tmp_path)
    assert list(sites) == ["a", "b", "c"]
    assert_clean(sites["a"])
    assert sites["c"].values.bili.isna().all()
    assert [path.name for path in data_files(tmp_path / "a")] == ["Patients.txt", "other.csv"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.tsv", "also in"), ("b.rds", "not read"), ("b.mapping.toml", "would go unused")],
)
def test_nothing_in_a_folder_of_sites_is_lost_unseen(tmp_path, name, cause):
    saved(tmp_path, CLEAN, name="a.csv")
    saved(tmp_path, CLEAN, name=name)
    with pytest.raises(DataError, match=cause):
        load_sites(STUDY, tmp_path)


def test_spellings_of_a_site_are_one_site(tmp_path):
    names = ["2", "2.0", "Leeds", "LEEDS", "Leeds.", "Leeds", "007"]
    frame(site=names, id=[1, 2, 1, 2, 3, 4, 1]).to_csv(tmp_path / "all.csv")
    sites = load_sites(POOLED, tmp_path / "all.csv")
    assert {name: len(site) for name, site in sites.items()} == {"007": 1, "2": 2, "Leeds": 4}


@pytest.mark.parametrize(
    ("study", "sites", "cause"),
    [
        (POOLED, ["a", None], "row 3: the site is missing"),
        (POOLED, [None, None], "the site is missing"),
        (POOLED, list(range(1001)), "1,001 sites"),
        (STUDY, ["a", "b"], "data.site_column"),
    ],
)
def test_every_patient_needs_a_site(tmp_path, study, sites, cause):
    frame(site=sites).to_csv(tmp_path / "all.csv")
    with pytest.raises(HepafedError, match=cause):
        load_sites(study, tmp_path / "all.csv")


def test_the_stroke_trial_reads_as_pandas_reads_it(real_data):
    sites = load_sites(load_study(real_data / "ist30.toml"), real_data / "ist30.csv")
    raw = pd.read_csv(real_data / "ist30.csv", low_memory=False)
    assert len(sites) == 30
    for name, rows in raw.groupby("HOSPNUM"):
        site = sites[str(name)]
        np.testing.assert_array_equal(site.values.AGE, rows.AGE)
        np.testing.assert_array_equal(site.values.RATRIAL, rows.RATRIAL.map({"N": 0, "Y": 1}))
        np.testing.assert_array_equal(
            site.labels.death_6m, rows.OCCODE.map({1: 1, 2: 0, 3: 0, 4: 0})
        )
