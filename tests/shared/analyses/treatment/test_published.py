"""What is published when the data do not cooperate, and under differential privacy."""

import json

import numpy as np
import pytest
from lifelines import CoxPHFitter
from statsmodels.stats.proportion import confint_proportions_2indep

from hepafed_server.report.findings import Figure, Table
from hepafed_server.report.rendering import drawn
from tests.support.clinical import run_trial, trial_study, trial_table


def overall(table, **study):
    done = run_trial(table, **study)
    json.dumps([finding.results for finding in done.found], allow_nan=False)
    for part in (part for finding in done.found for part in finding.parts):
        if isinstance(part, Table):
            assert not {"nan", "inf"} & {
                word.strip("()") for row in part.rows for cell in row for word in cell.split()
            }
    assert done.exchanges <= 27  # The two analyses, one after the other.
    return done, done.results("comparison")["death"]["all"]


def test_results_figures_and_adverse_events():
    table = trial_table(1, 1500)
    done, found = overall(table)
    assert list(done.results("comparison")["death"]) == ["all", "high_risk", "low_risk"]
    low, high = found["adjusted_hazard_ratio_ci"]
    assert low < np.exp(-0.4) < high < found["hazard_ratio"] * 1.1 and "reason" not in found
    figures = [part for finding in done.found for part in finding.parts if isinstance(part, Figure)]
    assert [figure.name for figure in figures] == ["flow", "kaplan-meier-death", "balance"]
    with drawn(figures[1].draw, figures[1].size) as figure:
        assert [label.get_text() for label in figure.axes[1].get_yticklabels()] == [
            "usual",
            "novel",
        ]
        assert len({line.get_marker() for line in figure.axes[0].lines}) == 2
    counts = table.groupby("drug").rash.agg(["sum", "size"]).to_numpy().ravel()
    low, high = confint_proportions_2indep(*counts, method="newcomb")
    assert (
        done.table("adverse-events")
        .rows[1][3]
        .endswith(f"({100 * low:.1f} to {100 * high:.1f})".replace("-", "−"))
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda t: t.assign(died=t.died * (t.drug == "usual")), "separation"),
        (lambda t: t.assign(drug="usual"), "the same treatment"),
        (lambda t: t.assign(drug=None), "no such patients"),
        (
            lambda t: t.assign(days=np.where(t.drug == "usual", t.days % 90 + 1, t.days + 100)),
            "separation",
        ),
        (lambda t: t.assign(died=t.died * ((t.drug == "usual") | (t.index < 12))), "withheld"),
    ],
)
def test_a_ratio_that_cannot_be_given_has_a_reason(change, reason):
    _, found = overall(change(trial_table(2, 300)))
    assert found["hazard_ratio"] is found["adjusted_hazard_ratio"] is None
    assert found["weighted_hazard_ratio"] is None and reason in found["reason"]


def test_no_events_and_no_time():
    document = trial_study().model_dump()
    document["comparison"] |= {"follow_up": 0.5, "outcomes": ["death", "rash"]}
    done, found = overall(trial_table(2, 300), comparison=document["comparison"])
    assert set(found["reasons"].values()) == {"not estimable: there are no events"}
    assert (
        "no follow-up time"
        in done.results("comparison")["rash"]["low_risk"]["reasons"]["hazard_ratio"]
    )


@pytest.mark.parametrize(
    ("marker", "reason"),
    [
        (lambda t: 7.3, "it is constant"),
        (lambda t: 2 * t.age, "follows from the other covariates"),
        (lambda t: np.where((t.died == 0) & (t.index % 3 == 0), 9.0, 1.0), "separation"),
    ],
)
def test_a_faulty_covariate_is_named_and_the_treatment_still_estimated(marker, reason):
    table = trial_table(3, 400).assign(marker=marker)
    done, found = overall(table, adjust_for=("age", "marker"))
    cox = done.table("cox-death")
    assert cox.rows[3][3].startswith("not estimable") and reason in cox.note
    # Those who cannot die leave the risk sets as their coefficient goes to minus infinity.
    rows = table[table.marker != 9].assign(drug=lambda t: t.drug == "novel")
    rows = rows.assign(died=rows.died * (rows.days <= 500))[["days", "died", "age", "drug"]]
    expected = CoxPHFitter().fit(rows, "days", "died").params_["drug"]
    assert np.log(found["adjusted_hazard_ratio"]) == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize(
    ("marker", "reason"),
    [
        (lambda t: 1.0 + (t.drug == "novel"), "follows from the other covariates"),
        (lambda t: np.nan, "no such patient has all of the covariates"),
        (lambda t: np.where(t.died == 1, 1900 - t.days.clip(0, 600), 1.0), "separation"),
    ],
)
def test_a_covariate_that_decides_everything_leaves_the_crude_ratio(marker, reason):
    _, found = overall(trial_table(4, 300).assign(marker=marker), adjust_for=("marker",))
    assert found["hazard_ratio"] and found["adjusted_hazard_ratio"] is None
    assert found["reason"].startswith("not estimable")


def test_differential_privacy_keeps_a_crude_ratio_with_its_noise():
    table = trial_table(6, 4000)
    done, found = overall(table, privacy={"epsilon": 1.0})
    arms = table.assign(died=table.died * (table.days <= 300), days=table.days.clip(0, 300))
    sums = arms.groupby("drug")[["died", "days"]].sum()
    rates, (low, high) = sums.died / sums.days, found["hazard_ratio_ci"]
    assert low < rates["novel"] / rates["usual"] < high
    assert np.log(high / low) > 1.1 * 2 * 1.96 * np.sqrt((1 / sums.died).sum())
    assert found["adjusted_hazard_ratio"] is None and "privacy budget" in found["reason"]
    assert done.table("baseline-by-cohort") is None


def test_the_opening_gives_both_hazard_ratios():
    done, found = overall(trial_table(1, 1500))
    text = done.found[-1].headline
    assert text.startswith(
        "Over up to 500 time units of follow-up (not only the first 300), the hazard of"
    )
    assert "“death” was lower with novel" in text and text.endswith("is observational.")
    assert f"after adjustment: hazard ratio {found['adjusted_hazard_ratio']:.2f} (" in text
    assert f"and {found['hazard_ratio']:.2f} (" in text and ") unadjusted." in text
    differs = float(done.table("hazard-ratios").rows[4][5]) < 0.05
    assert f"The treatment's effect {'differed' if differs else 'did not clearly differ'}" in text


def test_a_randomised_trial_with_labelled_arms_opens_with_the_crude_ratio():
    comparison = trial_study().comparison.model_dump() | {"randomized": True, "follow_up": 9000.0}
    comparison["treatment"]["labels"] = {"treated": "the stent", "reference": "banding"}
    table = trial_table(1, 1500).assign(died=lambda t: t.died * (t.days <= 1900))
    done, found = overall(
        table.assign(days=table.days.clip(0, 1900)),
        comparison=comparison,
        data={"time_unit": "days"},
    )
    text = done.found[-1].headline
    assert text.startswith("Over up to 1,900 days of follow-up") and "the stent" in text
    assert f"banding: hazard ratio {found['hazard_ratio']:.2f} (" in text and ") adjusted." in text
    assert "observational" not in text + done.found[-1].parts[0]
    assert done.table("hazard-ratios").columns[1] == "Events, banding"


def test_differential_privacy_keeps_a_crude_odds_ratio_for_an_outcome_without_a_time():
    table, comparison = trial_table(6, 6000), trial_study().comparison.model_dump()
    table["rash"] = 1 * (table.age + 8 * (table.drug == "novel") > 66)
    done = run_trial(
        table, privacy={"epsilon": 2.0}, comparison=comparison | {"outcomes": ["rash"]}
    )
    risks = table.groupby("drug").rash.mean()
    odds, (low, high) = (
        risks / (1 - risks),
        done.results("comparison")["rash"]["all"]["odds_ratio_ci"],
    )
    assert low < odds["novel"] / odds["usual"] < high < 2 * low
    assert done.table("odds-ratios").rows[0][1].endswith(f"({low:.2f} to {high:.2f})")
