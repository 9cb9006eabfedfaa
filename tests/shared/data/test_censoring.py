import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter

from hepafed.drafting.template import template_files
from hepafed_shared.data.checking import check
from hepafed_shared.data.loading import from_frame, load_site, load_sites
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.outcomes import FollowUp
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.study.file import load_study
from hepafed_simulation.simulate import assemble
from tests.support.tables import STUDY, STUDY_TEXT, saved, study_with

NAN = np.nan
DEATH = {"column": "died", "positive": [1], "negative": [0], "competing": [2]}
TIMED = study_with(outcomes={"death": DEATH | {"time": "days", "horizon": 365}})


def table(died, days):
    ids = range(len(days))
    return pd.DataFrame({"id": ids, "age": 50, "sex": "F", "bili": 9, "died": died, "days": days})


def test_follow_up_at_a_horizon():
    died, days = [1, 2, 0, 1, 2, 0, 1, 2, 2, None], [9, 9, 9, 365, 365, 365, 400, 400, None, 9]
    patients = from_frame(TIMED, table(died, days))
    np.testing.assert_equal(patients.labels.death.to_numpy(), [1, 0, NAN, 1, 0, 0, 0, 0, NAN, NAN])
    cut = FollowUp.of(patients, "death").until(365)
    np.testing.assert_equal(cut.status, [1, 2, 0, 1, 2, 0, 0, 0, NAN, NAN])
    np.testing.assert_equal(cut.time, [9, 9, 9, 365, 365, 365, 365, 365, NAN, NAN])
    assert TIMED.outcomes["death"].competes and not STUDY.outcomes["death"].competes


def test_without_a_time_a_competing_event_is_not_the_event():
    study = study_with(outcomes={"death": DEATH})
    patients = from_frame(study, table([0, 1, 2], [1] * 3))
    assert patients.labels.death.tolist() == patients.events.death.tolist() == [0, 1, 0]
    assert not study.outcomes["death"].timed and not study.outcomes["death"].competes


def test_a_mapping_and_the_template_know_the_competing_values(tmp_path):
    text = table(["dead", "LT", "alive"], [9] * 3).to_csv(index=False)
    path = saved(tmp_path, text, "[columns]\ndied.levels = { dead = 1, LT = 2, alive = 0 }")
    assert load_site(TIMED, path).events.death.tolist() == [1, 2, 0]
    files = template_files(TIMED)
    assert "a competing event is 2" in files["dictionary.csv"]
    assert '"2" = 2' in files["mapping.toml"]


def test_check_counts_the_censored(tmp_path):
    table([0] * 7 + [1, 2, 0], [10, 20, 30, 365, 400, 400, 400, 5, 5, None]).to_csv(
        tmp_path / "a.csv"
    )
    found = check(TIMED, tmp_path)
    assert not found.problems
    assert (
        "  death: 3 of 9 patients (33%) are censored before the horizon of 365, and 4 are followed "
        "to it without an event. Another 1 have no time, and are left out."
    ) in found.lines()


@pytest.mark.parametrize(
    ("died", "days", "cause"),
    [
        ([0] * 99 + [1], [400] + [200] * 99, "3 are followed"),
        ([0] * 90 + [1] * 10, [None] * 90 + [20] * 10, "270 have no time"),
    ],
)
def test_a_horizon_that_almost_no_one_reaches_is_refused(tmp_path, died, days, cause):
    for name in "abc":
        saved(tmp_path, table(died, days).to_csv(), name=f"sites/{name}.csv")
    study, sites = saved(tmp_path, STUDY_TEXT, name="study.toml"), tmp_path / "sites"
    (problem,) = check(STUDY, sites).problems
    assert "almost no one reaches the horizon of 365" in problem.message
    with pytest.raises(HepafedError, match=cause):
        assemble(study, sites)
    saved(tmp_path, table([0] * 50, [500] * 50).to_csv(), name="sites/d.csv")
    assert not check(STUDY, sites).problems
    assert len(assemble(study, sites).patients) == 4


def test_a_horizon_that_events_keep_everyone_from_is_fine(tmp_path):
    table([1, 2] * 50, [30] * 100).to_csv(tmp_path / "a.csv")
    assert not check(TIMED, tmp_path).problems


@pytest.mark.parametrize(("name", "size"), [("rotterdam", 2982), ("support2", 9105)])
def test_the_examples_read_their_data(real_data, pytestconfig, name, size):
    study = load_study(pytestconfig.rootpath / "examples" / f"{name}.toml")
    found = check(study, real_data / f"{name}.csv")
    assert (found.problems, sum(map(len, found.sites.values()))) == ([], size)


@pytest.mark.filterwarnings("ignore:Tied event times")
def test_the_mgus2_example_gives_the_known_cumulative_incidence(real_data, pytestconfig):
    study = load_study(pytestconfig.rootpath / "examples" / "mgus2.toml")
    everyone = Patients.pooled(list(load_sites(study, real_data / "mgus2.csv").values()))
    cut = FollowUp.of(everyone, "prog10y").until(120)
    fit = AalenJohansenFitter(calculate_variance=False, seed=1).fit(cut.time, cut.status, 1)
    assert fit.cumulative_density_.iloc[-1, 0] == pytest.approx(0.064, abs=0.001)
