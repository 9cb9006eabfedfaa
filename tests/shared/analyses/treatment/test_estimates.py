"""The estimates, through masks and fixed point, against pooled lifelines and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import logrank_test, proportional_hazard_test
from statsmodels.duration.survfunc import CumIncidenceRight

from hepafed_shared.data.loading import load_sites
from hepafed_shared.study.file import load_study
from tests.support.clinical import run, run_trial, sites_of, trial_study, trial_table

COLUMNS = ["age", "stage1", "stage2", "stage3"]
GROUPS = ["all", "high_risk", "low_risk"]


def followed(done, outcome, group="all"):
    rows, end = done.pooled[done.pooled.arm < 2], done.study.comparison.follow_up
    rows = rows if group == "all" else rows[rows.high == (group == "high_risk")]
    time = rows[f"{outcome}_time"]
    status = rows[f"{outcome}_event"].where(time <= end, 0)
    rows = rows.assign(time=time.clip(0, end), status=status, event=status == 1)
    for level in (1, 2, 3) if "stage" in rows else ():
        rows[f"stage{level}"] = (rows.stage == level).where(rows.stage.notna()).astype(float)
    return rows


def cox(rows, columns, **more):
    rows = rows.dropna(subset=columns)[[*columns, "time", "event", *more.values()]]
    options = {"step_size": 0.5, "precision": 1e-10, "r_precision": 1e-14}
    return CoxPHFitter().fit(
        rows, "time", "event", robust=bool(more), fit_options=options, **more
    ), rows


def agrees(found, key, estimate, error, within):
    """`within` is in standard errors."""
    low, high = np.log(found[f"{key}_ci"])
    assert np.log(found[key]) == pytest.approx(estimate, abs=within * error + 1e-3)
    assert (high - low) / 3.92 == pytest.approx(error, rel=within / 2 + 0.002)


def check_cox(done, outcome, columns, groups=("all",)):
    for group in groups:
        found, rows = done.results("comparison")[outcome][group], followed(done, outcome, group)
        for key, own, within in (
            ("hazard_ratio", [], 0.005),
            ("adjusted_hazard_ratio", columns, 0.04),
        ):
            fit, _ = cox(rows, [*own, "arm"])
            agrees(found, key, fit.params_["arm"], fit.standard_errors_["arm"], within)


def check_curves(done, outcome):
    """Every drawn point, and every number at risk. Returns how many there were."""
    points = 0
    for group, found in done.results("comparison")[outcome].items():
        for arm, name in enumerate(("reference", "treated")):
            if curve := found["curves"][name]:
                rows = followed(done, outcome, group).query(f"arm == {arm}")
                truth = CumIncidenceRight(rows.time, rows.status)
                risks = np.r_[0, truth.cinc[0]][
                    np.searchsorted(truth.times, curve["times"], "right")
                ]
                np.testing.assert_allclose(curve["risks"], risks, atol=0.006)
                assert (rows.time >= curve["times"][-1]).sum() >= 5
                at_risk = curve["at_risk"]
                assert at_risk["patients"] == [(rows.time >= t).sum() for t in at_risk["times"]]
                points += len(risks) + len(at_risk["times"])
    return points


def test_pbc3_gives_its_published_coefficients_and_true_curves(real_data):
    study = load_study(real_data / "pbc3.toml", ["training.rounds=10"])
    done = run(study, load_sites(study, real_data / "pbc3.csv"))
    found = done.results("comparison")["failure_2y"]["all"]
    agrees(found, "hazard_ratio", -0.0585, 0.2109, 0.005)
    agrees(found, "adjusted_hazard_ratio", -0.4966, 0.2256, 0.01)
    check_cox(done, "failure_2y", ["alb", "bili"])
    assert check_curves(done, "failure_2y") > 20
    assert found["curves"]["reference"]["risks"][-1] == pytest.approx(0.487, abs=0.005)


@pytest.mark.parametrize("outcome", ["death", "bleeding"])
def test_prova(real_data, outcome):
    table = pd.read_csv(real_data / "prova.csv")
    table["site"] = (table.id % 4).astype(str)
    event = {"positive": [1], "negative": [0], "horizon": 180}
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
    check_cox(run(study, sites_of(study, table)), outcome, ["bili", "coag", "sex"])


def comparison(**keys):
    return trial_study().comparison.model_dump() | keys


@pytest.fixture(scope="module")
def trial():
    return run_trial(trial_table(5, 1500), comparison=comparison(outcomes=["death", "rash"]))


def test_hazard_ratios_and_curves_in_each_risk_group(trial):
    check_cox(trial, "death", COLUMNS)
    check_cox(trial, "death", COLUMNS, ["high_risk"])
    assert check_curves(trial, "death") > 50


def test_log_rank_and_the_bands(trial):
    found = trial.results("comparison")["death"]["high_risk"]
    first, second = (rows for _, rows in followed(trial, "death", "high_risk").groupby("arm"))
    expected = logrank_test(first.time, second.time, first.event, second.event)
    assert found["log_rank_p"] == pytest.approx(expected.p_value, rel=1e-3)
    curve = found["curves"]["treated"]
    fit = KaplanMeierFitter().fit(second.time, second.event, timeline=curve["times"])
    np.testing.assert_allclose(
        [curve["high"], curve["low"]], 1 - fit.confidence_interval_.T, atol=0.003
    )


def weighted(rows):
    rows = rows.dropna(subset=COLUMNS)
    chance = sm.Logit(rows.arm, sm.add_constant(rows[COLUMNS])).fit(disp=0).predict()
    share = rows.arm.mean()
    return rows.assign(weight=np.where(rows.arm == 1, share / chance, (1 - share) / (1 - chance)))


def test_weighting_matches_statsmodels_and_lifelines(trial):
    rows = weighted(followed(trial, "death"))
    fit, _ = cox(rows, ["arm"], weights_col="weight")
    found = trial.results("comparison")["death"]["all"]
    agrees(found, "weighted_hazard_ratio", fit.params_["arm"], fit.standard_errors_["arm"], 0.03)
    arms = [own for _, own in rows.groupby("arm")]
    spread = np.sqrt(np.mean([own.age.var() for own in arms]))
    after = np.diff([np.average(own.age, weights=own.weight) for own in arms])[0] / spread
    before = np.diff([own.age.mean() for own in arms])[0] / spread
    shown = [float(cell.replace("−", "-")) for cell in trial.table("balance").rows[0][1:3]]
    assert shown == pytest.approx([before, after], abs=0.015) and abs(after) < 0.1 < before


def test_an_outcome_without_a_time_is_adjusted_too(trial):
    found, rows = trial.results("comparison")["rash"]["all"], weighted(followed(trial, "death"))
    for key, own, columns in (
        ("odds_ratio", trial.pooled, []),
        ("adjusted_odds_ratio", rows, COLUMNS),
    ):
        fit = sm.Logit(own.rash, sm.add_constant(own[[*columns, "arm"]])).fit(disp=0)
        agrees(found, key, fit.params["arm"], fit.bse["arm"], 0.001)
    design = sm.add_constant(rows.arm)
    fit = sm.GLM(rows.rash, design, sm.families.Binomial(), var_weights=rows.weight).fit(
        cov_type="HC0"
    )
    agrees(found, "weighted_odds_ratio", fit.params["arm"], fit.bse["arm"], 0.001)
    fit = sm.WLS(rows.rash, design, rows.weight).fit(cov_type="HC0")
    assert found["weighted_risk_difference_ci"] == pytest.approx(
        fit.conf_int().loc["arm"].tolist(), abs=1e-4
    )
    assert trial.table("adverse-events") is None and trial.table("logistic-rash")
    assert trial.table("odds-ratios").rows[1][6].startswith(f"{found['adjusted_odds_ratio']:.2f}")
    assert "The odds of “rash” were not clearly different" in trial.found[-1].headline


def test_a_ratio_that_changes_with_time_is_found_as_lifelines_finds_it():
    table = trial_table(7, 900)
    late = (table.drug == "novel") & (table.days > 150)
    table["days"] = np.where(late, 150 + (table.days - 150) / 3, table.days) + table.index * 1e-4
    done = run_trial(table, adjust_for=["age"])
    found, rows = done.results("comparison")["death"]["all"], followed(done, "death")
    for key, columns in (("", ["arm"]), ("adjusted_", ["age", "arm"])):
        expected = proportional_hazard_test(*cox(rows, columns), "rank").summary.p["arm"]
        assert np.log(found[f"{key}proportional_hazards_p"]) == pytest.approx(
            np.log(expected), rel=0.03
        )
        assert expected < 0.01
    assert "changed with time" in done.found[-1].headline


def with_competing_events(seed, size):
    table = trial_table(seed, size)
    other = np.ceil(np.random.default_rng(seed).exponential(500, size))
    table = table.assign(
        died=np.where(other < table.days, 2, table.died), days=np.minimum(other, table.days)
    )
    outcomes = trial_study().model_dump()["outcomes"]
    outcomes["death"]["competing"] = [2]
    return table, outcomes


def test_competing_events_give_cumulative_incidence_and_cause_specific_ratios():
    table, outcomes = with_competing_events(8, 1500)
    done = run_trial(table, outcomes=outcomes, adjust_for=["age"])
    check_cox(done, "death", ["age"], GROUPS)
    assert check_curves(done, "death") > 40
    curve, rows = (
        done.results("comparison")["death"]["all"]["curves"]["treated"],
        followed(done, "death").query("arm == 1"),
    )
    naive = 1 - KaplanMeierFitter().fit(rows.time, rows.event).predict(curve["times"][-1])
    assert naive > curve["risks"][-1] + 0.05
    assert "cause-specific hazard of" in done.found[-1].headline
    assert "Cause-specific" in done.table("hazard-ratios").note


def test_an_outcome_that_is_not_compared_has_its_risk_at_the_horizon():
    table, outcomes = with_competing_events(9, 1500)
    done = run_trial(
        table, outcomes=outcomes, comparison=comparison(outcomes=["rash"], adjust_for=[])
    )
    for arm, cell in enumerate(done.table("adverse-events").rows[1][1:3]):
        rows = followed(done, "death").query(f"arm == {arm}")
        truth = CumIncidenceRight(rows.time, rows.status)
        assert cell.startswith(f"{truth.cinc[0][truth.times <= 300][-1]:.1%} (")


def test_those_who_leave_at_a_time_are_still_at_risk_then():
    table = trial_table(10, 1500)
    outcomes = trial_study().model_dump()["outcomes"]
    outcomes["death"]["horizon"] = 12.0
    table["days"] = table.days // 30
    done = run_trial(
        table, outcomes=outcomes, comparison=comparison(follow_up=36.0, adjust_for=["age"])
    )
    check_cox(done, "death", ["age"])
    check_curves(done, "death")
    assert (
        len(done.results("comparison")["death"]["all"]["curves"]["treated"]["at_risk"]["times"])
        == 5
    )
