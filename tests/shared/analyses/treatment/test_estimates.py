"""The estimates, through masks and fixed point, against pooled lifelines and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import logrank_test

from hepafed_shared.analyses.treatment.intervals import Intervals
from hepafed_shared.data.loading import load_sites
from hepafed_shared.stats.estimate import Estimate
from hepafed_shared.stats.survival import TwoArms
from hepafed_shared.study.file import load_study
from tests.support.clinical import estimates, run, run_trial, sites_of, trial_study, trial_table


def followed(done, outcome, group="all", intervals=None):
    """The group's rows, with exact times or with the number of their last interval."""
    rows, end = done.pooled, done.study.comparison.follow_up
    rows = rows if group == "all" else rows[rows.high == (group == "high_risk")]
    time = rows[f"{outcome}_time"]
    rows = rows.assign(
        time=time.clip(0, end), event=(rows[f"{outcome}_event"] == 1) & (time <= end)
    )
    if intervals:
        rows["time"] = intervals.last(rows.time.to_numpy(), rows.event.to_numpy())
    for level in (1, 2, 3) if "stage" in rows else ():
        rows[f"stage{level}"] = (rows.stage == level).where(rows.stage.notna()).astype(float)
    return rows


def cox(rows, columns):
    rows = rows.dropna(subset=columns)
    scale = rows[columns].std().to_numpy()
    model = sm.PHReg(rows.time, rows[columns] / scale, rows.event, ties="efron")
    fit = model.fit(start_params=model.fit(method="bfgs").params, tol=1e-12)
    return np.column_stack([fit.params, fit.bse]) / scale[:, None]


def pairs(*results):
    return np.array([[found.value, found.error] for found in results])


def check_cox(done, outcome, columns, groups):
    """Returns how far the treatment's log hazard ratios are from the exact-time fits'."""
    timeline, distances = done.found.timelines[outcome], []
    for group in groups:
        crude = done.found.tables[outcome].arms(group).hazard_ratio()
        tied = followed(done, outcome, group, timeline.intervals)
        np.testing.assert_allclose(pairs(crude), cox(tied, ["arm"]), atol=1e-6, rtol=0)
        fit = done.found.groups[group].regressions[outcome]
        tied = followed(done, outcome, group, timeline.of_complete_rows[group])
        found = pairs(*fit.multivariate, fit.treatment)
        np.testing.assert_allclose(found, cox(tied, [*columns, "arm"]), atol=1e-6, rtol=0)
        alone = cox(tied.dropna(subset=columns), columns[:1])
        np.testing.assert_allclose(pairs(fit.univariate[0]), alone, atol=1e-6, rtol=0)
        exact = followed(done, outcome, group)
        distances.append(crude.value - cox(exact, ["arm"])[0, 0])
        distances.append(fit.treatment.value - cox(exact, [*columns, "arm"])[-1, 0])
    return np.abs(distances).max()


def test_pbc3_gives_its_published_coefficients(real_data):
    study = load_study(real_data / "pbc3.toml", ["training.rounds=10"])
    done = run(study, load_sites(study, real_data / "pbc3.csv"), estimates)
    crude = done.found.tables["failure_2y"].arms("all").hazard_ratio()
    adjusted = done.found.groups["all"].regressions["failure_2y"].treatment
    assert [crude.value, adjusted.value] == pytest.approx([-0.0585, -0.4966], abs=0.025)
    assert [crude.error, adjusted.error] == pytest.approx([0.2109, 0.2256], abs=0.002)
    assert check_cox(done, "failure_2y", ["alb", "bili"], ["all"]) < 0.025
    # Equal on the same intervals. With a few dozen events, those can be too wide for the 0.025.
    assert check_cox(done, "failure_2y", ["alb", "bili"], ["high_risk", "low_risk"]) < 0.04


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60))
def test_every_interval_holds_enough_events_and_the_first_takes_the_rest(counts):
    cuts, events = np.arange(1.0, len(counts) + 1), np.array(counts, float)
    ends = Intervals.holding(cuts, events, 5, np.array([0])).ends
    held = np.bincount(np.searchsorted(ends, cuts), events)
    assert len(held) == 1 or held.min() >= 5
    assert (held[1:] < 5 + 3).all()


@pytest.mark.parametrize("outcome", ["death", "bleeding"])
def test_prova(real_data, outcome):
    table = pd.read_csv(real_data / "prova.csv")
    table["site"] = (table.id % 4).astype(str)
    event = {"positive": [1], "negative": [0], "horizon": 365}
    study = trial_study(
        variables={
            "bili": {"type": "number", "range": [1, 1000], "log": True},
            "coag": {"type": "number", "range": [0, 300]},
            "sex": {"type": "category", "levels": [0, 1]},
        },
        outcomes={
            "death": event | {"column": "death", "time": "timedeath"},
            "bleeding": event | {"column": "bleed", "time": ["timebleed", "timedeath"]},
        },
        comparison={
            "treatment": {"column": "scle", "treated": [1], "reference": [0]},
            "outcomes": [outcome],
            "follow_up": 1600,
            "adjust_for": ["bili", "coag", "sex"],
        },
    )
    done = run(study, sites_of(study, table), estimates)
    assert check_cox(done, outcome, ["bili", "coag", "sex"], ["all"]) < 0.025


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_cox_on_random_trials(seed):
    done = run_trial(trial_table(seed, 700), estimates)
    assert check_cox(done, "death", ["age", "stage1", "stage2", "stage3"], ["all"]) < 0.025
    table = done.found.tables["death"]
    assert table.events.sum(axis=(0, 1)).min() >= 5
    assert set(done.found.timelines["death"].marks) <= set(table.ends)
    assert done.exchanges <= 25


@pytest.fixture(scope="module")
def trial():
    return run_trial(trial_table(5, 900), estimates)


def test_kaplan_meier_and_log_rank(trial):
    intervals, arms = (
        trial.found.timelines["death"].intervals,
        trial.found.tables["death"].arms("high_risk"),
    )
    tied, exact = (followed(trial, "death", "high_risk", own) for own in (intervals, None))
    first, second = (rows for _, rows in tied.groupby("arm"))
    expected = logrank_test(first.time, second.time, first.event, second.event)
    assert arms.log_rank() == pytest.approx(expected.p_value)
    fit = KaplanMeierFitter().fit(second.time, second.event, timeline=range(1, len(intervals) + 1))
    expected = fit.survival_function_.join(fit.confidence_interval_).to_numpy().T
    np.testing.assert_allclose(arms.kaplan_meier()[..., 1], expected, atol=1e-9)
    second = exact[exact.arm == 1]
    expected = KaplanMeierFitter().fit(second.time, second.event).predict(intervals.ends)
    np.testing.assert_allclose(arms.kaplan_meier()[0, :, 1], expected, atol=0.002)


def test_weighting_matches_statsmodels_and_lifelines(trial):
    columns = ["age", "stage1", "stage2", "stage3"]
    intervals = trial.found.timelines["death"].of_complete_rows["all"]
    rows = followed(trial, "death", "all", intervals).dropna(subset=columns)
    chance = sm.Logit(rows.arm, sm.add_constant(rows[columns])).fit(disp=0).predict()
    share = rows.arm.mean()
    rows["weight"] = np.where(rows.arm == 1, share / chance, (1 - share) / (1 - chance))
    fit = CoxPHFitter().fit(
        rows[["time", "event", "arm", "weight"]],
        "time",
        "event",
        weights_col="weight",
        robust=True,
        fit_options={"precision": 1e-12, "r_precision": 1e-16},
    )
    adjusted = trial.found.groups["all"]
    found = adjusted.weighted_ratios["death"]
    assert found.value == pytest.approx(fit.params_["arm"], abs=1e-6)
    # The residuals of lifelines ignore ties; the next test is exact.
    assert found.error == pytest.approx(fit.standard_errors_["arm"], rel=0.01)
    arms = [own for _, own in rows.groupby("arm")]
    gap = np.diff([np.average(own.age, weights=own.weight) for own in arms])[0]
    expected = gap / np.sqrt(np.mean([own.age.var() for own in arms]))
    assert adjusted.spread.differences(adjusted.weighted)[0] == pytest.approx(expected, abs=1e-5)
    assert abs(expected) < 0.1 < adjusted.spread.differences()[0]


def test_the_robust_error_is_the_infinitesimal_jackknifes():
    random = np.random.default_rng(0)
    cells, weights = random.integers([2, 3, 2], size=(40, 3)), random.uniform(0.3, 3, 40)

    def table(each):
        sums = np.zeros((2, 3, 2))
        np.add.at(sums, tuple(cells.T), each)
        return TwoArms(*sums)

    def fit(weights):
        counts = table(1).events.sum(axis=1)
        return table(weights).weighted_hazard_ratio(counts, table(weights**2))

    found = fit(weights)
    assert isinstance(found, Estimate)
    moves = [(fit(weights * (1 + 1e-5 * one)).value - found.value) / 1e-5 for one in np.eye(40)]
    assert found.error == pytest.approx(np.linalg.norm(moves), rel=1e-4)
