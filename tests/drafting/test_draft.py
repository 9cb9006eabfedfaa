import tomllib

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepafed.drafting.draft import draft_study
from hepafed.drafting.ranges import outward
from hepafed_shared.data.checking import check
from hepafed_shared.data.loading import load_sites
from hepafed_shared.errors import HepafedError
from hepafed_shared.study.file import load_study
from tests.support.tables import saved


def cohort(size=300):
    random = np.random.default_rng(0)
    result = random.random(size) < 0.3
    return pd.DataFrame(
        {
            "Patient ID": [f"{at:05d}" for at in range(size)],
            "Hospital": random.choice(["A", "B", "C"], size),
            "Surname": random.choice(["Quill", "Zorn"], size),
            "chart": [f"X{at}" for at in range(size)],
            "admitted": pd.date_range("2020-01-01", periods=size),
            'Bili "total"\n(mg/dL)': random.lognormal(0, 1, size).round(2),
            "ascites": random.choice(["none", "mild", "Mild ", "NA"], size),
            "性别": random.choice(["男", "女"], size),
            "crp": random.choice(["<5", *map(str, range(5, 30))], size),
            "z1": result + random.normal(0, 0.2, size),
            "z2": np.where(result, random.integers(1, 99, size), np.nan),
            "length of stay": random.integers(1, 40, size),
            "result": np.where(result, "bad", "good"),
        }
    )


def loaded(folder, text, data):
    study = load_study(saved(folder, text, name="draft.toml"))
    return study, load_sites(study, data)


def test_the_draft_loads_its_own_data(tmp_path):
    cohort().to_csv(tmp_path / "all.csv", index=False, sep=";", decimal=",")
    text = draft_study(tmp_path / "all.csv", "Result")
    study, sites = loaded(tmp_path, text, tmp_path / "all.csv")
    bili, ascites, _ = study.variables.values()
    assert bili.unit == "mg/dL"
    assert [level.lower() for level in ascites.levels] == ["mild", "none"]
    assert (study.data.patient_id, list(sites)) == ("Patient ID", ["A", "B", "C"])
    assert study.outcomes["result"].positive == ("bad",)
    leaks, identifiers, unusable = text.split("# Left out")[1:]
    assert all(name in leaks for name in ("z1", "z2", "length of stay"))
    assert all(name in identifiers for name in ("Surname", "chart"))
    assert all(name in unusable for name in ("admitted", "crp"))
    assert "Quill" not in text


def test_a_folder_is_drafted_from_all_of_its_sites(tmp_path):
    (tmp_path / "sites").mkdir()
    for name, rows in cohort().groupby("Hospital"):
        rows.assign(**{f"only {name}": 1}).to_excel(
            tmp_path / "sites" / f"{name}.xlsx", index=False
        )
    study, sites = loaded(tmp_path, draft_study(tmp_path / "sites", "result"), tmp_path / "sites")
    assert len(study.variables) == len(sites) == 3


def test_an_offered_outcome_needs_only_its_comment_sign_removed(real_data, tmp_path):
    text = draft_study(real_data / "pbc3.csv")
    assert tomllib.loads(text)["outcomes"] == {}
    study, sites = loaded(tmp_path, text.replace("# status =", "status ="), real_data / "pbc3.csv")
    assert list(study.variables) == ["tment", "sex", "age", "bili", "alb", "stage"]
    assert len(sites) == 6


def test_the_stroke_trials_deaths_are_left_out_and_its_baseline_kept(real_data, tmp_path):
    study, _ = loaded(
        tmp_path, draft_study(real_data / "ist30.csv", "ID14"), real_data / "ist30.csv"
    )
    assert load_study(real_data / "ist30.toml").variables.keys() <= study.variables.keys()
    assert not study.variables.keys() & {"OCCODE", "DDEAD", "DIED", "TD", "DEAD1", "FRECOVER"}


@pytest.mark.parametrize(("outcome", "cause"), [("reslt", "Did you mean"), ("z1", "few codes")])
def test_a_column_that_cannot_be_the_outcome(tmp_path, outcome, cause):
    cohort().to_csv(tmp_path / "all.csv")
    with pytest.raises(HepafedError, match=cause):
        draft_study(tmp_path / "all.csv", outcome)


def test_a_table_without_a_header_is_not_drafted(tmp_path):
    with pytest.raises(HepafedError, match="column names"):
        draft_study(saved(tmp_path, "61,F,12.5\n45,M,3\n"))


@given(st.lists(st.integers(-(10**6), 10**6).map(lambda whole: whole / 100), min_size=2))
def test_no_end_of_a_range_is_a_patients_value(values):
    low, high = outward(np.array(values))
    assert low < min(values) or low == min(values) == 0
    assert high > max(values)
    assert all(float(f"{end:.2g}") == end for end in (low, high))


def followed(size=400):
    """Whether each patient died, and when they were last seen."""
    random = np.random.default_rng(1)
    death, end = random.exponential(900, size), random.uniform(300, 1500, size)
    table = pd.DataFrame(
        {"site": random.choice(list("ABC"), size), "age": random.normal(60, 9, size)}
    )
    table["marker"] = random.lognormal(3 - 0.8 * (death < end), 1)
    return table, death < end, np.ceil(np.minimum(death, end))


def drafted(folder, table, outcome):
    table.to_csv(folder / "all.csv", index=False)
    return loaded(folder, draft_study(folder / "all.csv", outcome), folder / "all.csv")


@pytest.mark.parametrize(
    ("name", "dead", "alive", "time"),
    [
        ("died", 1, 0, "followup_days"),
        ("status", 2, 1, "time"),
        ("CNSR", 0, 1, "AVAL"),
        ("censored", "no", "yes", "survtime"),
        ("alive", 0, 1, "days_to_last_contact"),
        ("OS_STATUS", "1:DECEASED", "0:LIVING", "OS_MONTHS"),
        ("vital", "Dead", "Alive", "t2death"),
        ("tod", "ja", "no", "Beobachtung"),
    ],
)
def test_the_event_and_its_time_are_found(tmp_path, name, dead, alive, time):
    table, died, days = followed()
    table[name], table[time] = np.where(died, dead, alive), days
    study, _ = drafted(tmp_path, table, name)
    outcome = study.outcomes[name]
    assert (outcome.positive, outcome.negative, outcome.time) == ((dead,), (alive,), time)
    assert list(study.inputs) == ["age", "marker"]
    assert outcome.horizon and not check(study, tmp_path / "all.csv").problems


def test_an_outcome_takes_its_own_time_and_no_marker_for_one(tmp_path):
    table, died, days = followed()
    table["bleed"] = died.astype(int)
    assert drafted(tmp_path, table, "bleed")[0].outcomes["bleed"].time is None
    table = table.assign(
        prothrombin_time=12 + died, os_days=days + 9, bleed_day=np.where(died, days, np.nan)
    )
    assert drafted(tmp_path, table, "bleed")[0].outcomes["bleed"].time == ("bleed_day", "os_days")


@pytest.mark.parametrize(
    ("name", "dead", "alive"),
    [("died", 1, 2), ("cens", 1, 0), ("result", "A", "B"), ("status", 1, 2)],
)
def test_an_event_that_cannot_be_told_stops_the_draft(tmp_path, name, dead, alive):
    table, died, days = followed()
    with pytest.raises(HepafedError, match=f"outcomes.{name}.positive: this is empty"):
        drafted(tmp_path, table.assign(**{name: np.where(died, dead, alive)}, time=days), name)


def test_a_code_for_a_place_is_no_number(tmp_path):
    table, died, _ = followed()
    rows = np.arange(len(table))
    table = table.assign(died=died, region=10 + rows % 12, county_code=1000 + rows % 40)
    table = table.assign(
        site=101 + rows % 9, days_in_hospital=rows % 30, percent=[f"{at % 70}%" for at in rows]
    )
    study, sites = drafted(tmp_path, table.rename(columns={"site": "Study site no"}), "died")
    assert len(sites) == 9 and "county_code" not in study.variables
    assert len(study.variables["region"].levels) == 12
    assert (study.variables["days_in_hospital"].type, study.variables["percent"].unit) == (
        "number",
        "%",
    )


def test_a_labelled_file_is_drafted_in_its_labels(tmp_path):
    table, died, _ = followed()
    labels, path = {"end": {1: "Dead", 2: "Alive"}}, tmp_path / "all.sav"
    table = table.assign(end=2 - died)
    pyreadstat.write_sav(
        table, path, variable_value_labels=labels, column_labels={"age": "Age (years)"}
    )
    study, sites = loaded(tmp_path, draft_study(path, "end"), path)
    assert (study.variables["age"].unit, study.label("age")) == ("years", "Age (years)")
    assert sum(site.labels.end.sum() for site in sites.values()) == died.sum()
