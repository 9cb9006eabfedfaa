"""[regressions] against statsmodels and lifelines on the pooled rows."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter
from lifelines.statistics import proportional_hazard_test
from patsy import dmatrix
from pydantic import ValidationError

from hepafed_server.report.findings import Table
from hepafed_shared.analyses.regression.likelihoods import Likelihoods
from hepafed_shared.study.schema import Study
from tests.support.clinical import sites_of
from tests.support.direct import run_study
from tests.support.regressions import (
    PLANTED,
    main_of,
    regressed,
    regression_study,
    regression_table,
)

CAUSE = "C(cause, Treatment('viral'))"
FORMULA = f"age + marker + sex + {CAUSE}"
COLUMNS = {"bleed": "bled", "stay": "stay"}


def ours(name):
    """From patsy's name of a column."""
    name = name.replace(CAUSE, "cause").replace("C(cause, Treatment('other'))", "cause")
    return name.replace("[T.", "=").replace("]", "")


def pooled_fit(table, outcome, formula=FORMULA, strata=None):
    """A row for each term: the estimate, its error and P."""
    if outcome == "death":
        rows = dmatrix(formula, table, return_type="dataframe").drop(columns="Intercept")
        rows = rows.join(table[["days", "died", *(strata or ())]])
        fit = CoxPHFitter().fit(rows, "days", "died", strata=strata)
        found = fit.summary[["coef", "se(coef)", "p"]]
        found = found.assign(
            trend=proportional_hazard_test(fit, rows, "rank").summary.p if not strata else 1
        )
        return found.rename(ours)
    formula = f"{COLUMNS[outcome]} ~ {formula}" + " + site" * bool(strata)
    fit = (
        smf.ols(formula, table).fit()
        if outcome == "stay"
        else smf.logit(formula, table).fit(disp=0)
    )
    found = pd.concat([fit.params, fit.bse, fit.pvalues], axis=1).rename(ours)
    return found[~found.index.str.startswith(("site", "Intercept"))] if strata else found


def check(found, truth, outcome, within=1e-6):
    terms = found["terms"] | {"Intercept": found["intercept"]}
    for name, (estimate, error, p, *_) in truth.iterrows():
        own = terms.get(name) or terms[":".join(name.split(":")[::-1])]
        if outcome == "death":
            assert own["estimate"] == pytest.approx(estimate, abs=0.03 * error)
            assert own["se"] == pytest.approx(error, rel=0.01)
        else:
            assert [own["estimate"], own["se"]] == pytest.approx(
                [estimate, error], abs=within, rel=within
            )
            assert own["p"] == pytest.approx(p, abs=100 * within)
        if outcome != "stay":
            assert own["ratio"] == pytest.approx(np.exp(own["estimate"]))


every_family = pytest.mark.parametrize("outcome", ["bleed", "stay", "death"])


@every_family
def test_coefficients_are_the_pooled_ones(outcome):
    table = regression_table()
    found = main_of(regression_study(outcome), table)
    assert list(found["terms"]) == ["age", "marker", "sex=M", "cause=alcohol", "cause=other"]
    assert found["patients"] == 600
    check(found, pooled_fit(table, outcome), outcome, 1e-5)


@pytest.mark.slow
def test_a_whole_study_through_masks_and_fixed_point():
    table, models = regression_table(), {}
    for outcome in ("bleed", "stay", "death"):
        models[outcome] = regression_study(outcome).regressions["main"]
    study = regression_study("bleed").model_copy(update={"regressions": models})
    study = study.model_copy(update={"training": study.training.model_copy(update={"rounds": 2})})
    results = run_study(study, sites_of(study, table)).results["regressions"]
    for outcome, found in results.items():
        check(found, pooled_fit(table, outcome), outcome, 1e-5)


@every_family
def test_a_reference_a_spline_and_interactions(outcome):
    table = regression_table(1, 1500)
    pairs = [["marker", "sex"], ["sex", "cause"], ["age", "marker"]]
    study = regression_study(
        outcome, reference={"cause": "Other"}, splines={"age": 4}, interactions=pairs
    )
    found = main_of(study, table)
    knots = found["knots"]["age"]
    assert knots == pytest.approx(table.age.quantile([0.05, 0.35, 0.65, 0.95]).tolist(), abs=1)
    first, *_, before, last = knots
    for name, knot in zip(("one", "two"), knots, strict=False):
        cube = lambda at: (table.age - at).clip(0) ** 3  # noqa: E731
        curved = cube(knot) - (cube(before) * (last - knot) - cube(last) * (before - knot)) / (
            last - before
        )
        table[name] = curved / (last - first) ** 2
    formula = "one + two + marker * sex + sex * C(cause, Treatment('other')) + age * marker"
    check(
        found,
        pooled_fit(table, outcome, formula).rename({"one": "age'", "two": "age''"}),
        outcome,
        1e-4,
    )


def test_the_joint_test_of_a_category_is_walds():
    table = regression_table()
    fit = smf.ols(f"stay ~ {FORMULA}", table).fit()
    expected = fit.wald_test_terms(scalar=True).table.pvalue[CAUSE]
    assert main_of(regression_study("stay"), table)["joint_p"]["cause"] == pytest.approx(
        expected, rel=1e-3
    )


@every_family
def test_each_site_has_its_own_intercept_or_baseline(outcome):
    table = regression_table(2).sort_values("age").assign(site=np.repeat([*"0123"], 150))
    found = main_of(regression_study(outcome, adjust_for_site=True), table)
    check(found, pooled_fit(table, outcome, strata=["site"]), outcome, 1e-5)
    assert found["intercept"] is None


def test_proportional_hazards_are_tested_as_lifelines_does():
    table = regression_table(3, 900)
    late = (table.sex == "M") & (table.days > 200)
    table["days"] = np.where(late, 200 + (table.days - 200) / 4, table.days) + table.index * 1e-4
    found, truth = main_of(regression_study("death"), table), pooled_fit(table, "death")
    for name, p in truth.trend.items():
        assert np.log(found["terms"][name]["proportional_hazards_p"]) == pytest.approx(
            np.log(p), abs=0.1, rel=0.03
        )
    assert max(truth.trend["sex=M"], found["proportional_hazards_p"]) < 0.01


def test_heavy_ties_a_skewed_covariate_and_an_end_of_follow_up():
    table = regression_table(4)
    table = table.assign(
        days=np.ceil(table.days / 120), marker=np.exp(table.marker / 15).clip(0, 2000)
    )
    found = main_of(regression_study("death", follow_up=5.0), table)
    cut = table.assign(died=table.died * (table.days <= 5), days=table.days.clip(0, 5))
    check(found, pooled_fit(cut, "death"), "death")


@every_family
def test_complete_rows_are_counted(outcome):
    table = regression_table(5, lacking=0.15)
    finding = regressed(regression_study(outcome, missing="complete"), table)
    found = finding.results["regressions"]["main"]
    check(found, pooled_fit(table.dropna(), outcome), outcome, 1e-5)
    assert found["patients"] == len(table.dropna()) and "left out" in finding.parts[0]


@every_family
def test_imputation_mends_what_complete_rows_bend(outcome):
    whole, table = (
        regression_table(6, 4000),
        regression_table(6, 4000, lacking=0.3, outcome=outcome),
    )
    finding = regressed(regression_study(outcome, imputations=10), table)
    found, truth = finding.results["regressions"]["main"], pooled_fit(whole, outcome)
    assert found["patients"] == 4000 and found["imputed"] == ["marker", "sex"]
    assert "imputed 10 times" in finding.parts[0]
    complete = pooled_fit(table.dropna(), outcome)
    assert abs(complete - truth).loc["age"].iloc[0] > abs(
        found["terms"]["age"]["estimate"] - truth.loc["age"].iloc[0]
    )
    for name in PLANTED:
        own, (estimate, error, *_) = found["terms"][name], truth.loc[name]
        assert own["estimate"] == pytest.approx(estimate, abs=2 * own["se"])
        assert 0.98 * error < own["se"] < 1.6 * error
    assert found["terms"]["marker"]["se"] > 1.05 * truth.loc["marker"].iloc[1]


def test_a_few_missing_values_are_filled_and_a_few_left_out_are_not_counted():
    table = regression_table()
    table.loc[:1, "marker"] = np.nan
    found = main_of(regression_study("bleed"), table)
    assert (found["patients"], found["filled"], found["imputed"]) == (600, ["marker"], [])
    found = main_of(regression_study("bleed", missing="complete"), table)
    assert found["patients"] is None and found["patients_about"] == 600
    check(found, pooled_fit(table.dropna(), "bleed"), "bleed", 1e-5)
    # Exact sums less the baseline table's would be the two patients' values.
    found, truth = (
        main_of(regression_study("stay", missing="complete"), table),
        pooled_fit(table.dropna(), "stay"),
    )
    gap = abs(found["terms"]["age"]["estimate"] - truth.loc["age", 0]) / truth.loc["age", 1]
    assert 1e-4 < gap < 0.25


def test_a_rare_level_is_merged_and_a_lone_cell_moves_no_coefficient():
    table = regression_table(7)
    table["cause"] = np.where(table.index < 3, "other", table.cause.replace("other", "alcohol"))
    finding = regressed(regression_study("bleed"), table)
    terms = finding.results["regressions"]["main"]["terms"]
    assert "merged with cause=alcohol" in terms["cause=other"]["reason"]
    assert finding.parts[1].rows[-1][0] == "cause: alcohol or other vs viral"
    merged = pooled_fit(table.replace({"cause": {"other": "alcohol"}}), "bleed")
    check(finding.results["regressions"]["main"], merged, "bleed", 1e-5)

    table = regression_table(7)
    table.loc[table.index[(table.cause == "other") & (table.sex == "M")][2:], "sex"] = "F"
    terms, truth = main_of(regression_study("bleed"), table)["terms"], pooled_fit(table, "bleed")
    for name, own in terms.items():
        assert own["estimate"] == pytest.approx(truth.loc[name, 0], abs=1e-5)
        assert own["se"] == pytest.approx(truth.loc[name, 1], rel=0.002)


@pytest.mark.parametrize("outcome", ["bleed", "death"])
@pytest.mark.parametrize(
    ("change", "term", "reason"),
    [
        (lambda t: t.assign(marker=7.3), "marker", "it is constant"),
        (lambda t: t.assign(marker=12 * t.age), "marker", "follows from the other covariates"),
        (lambda t: t.assign(marker=np.nan), "marker", "no patient has a value"),
        (lambda t: t.assign(marker=np.where(t.index < 3, t.marker, 0)), "marker", "too few"),
        (
            lambda t: t.assign(sex=np.where(t.cause == "other", "M", "F")),
            "cause=other",
            "follows from",
        ),
        (
            lambda t: t.assign(
                bled=t.bled * (t.cause != "other"), died=t.died * (t.cause != "other")
            ),
            "cause=other",
            "separation",
        ),
    ],
)
def test_a_faulty_covariate_is_named_and_the_others_still_estimated(outcome, change, term, reason):
    finding = regressed(regression_study(outcome), change(regression_table()))
    terms = json.loads(json.dumps(finding.results, allow_nan=False))["regressions"]["main"]["terms"]
    assert terms[term]["estimate"] is None and reason in terms[term]["reason"]
    assert reason in next(part for part in finding.parts if isinstance(part, Table)).note
    assert 0.02 < terms["age"]["estimate"] < 0.08


@pytest.mark.parametrize(("events", "reason"), [(0, "no events"), (3, "too few")])
def test_an_outcome_of_no_or_a_few_patients_has_no_regression(events, reason):
    table = regression_table().assign(bled=lambda t: 1 * (t.index < events))
    found = main_of(regression_study("bleed"), table)
    assert found["terms"] is None and reason in found["reason"]


@every_family
def test_private_intervals_include_the_noise(outcome):
    table = regression_table(8, 3000)
    study, truth = regression_study(outcome, privacy={"epsilon": 2.0}), pooled_fit(table, outcome)
    runs = [main_of(study, table, seed)["terms"] for seed in range(8)]
    for name in PLANTED:
        estimates, errors = np.array([[own[name]["estimate"], own[name]["se"]] for own in runs]).T
        estimate, error, *_ = truth.loc[name]
        assert error < errors.mean() < 4 * error
        assert (
            0.3
            < np.sqrt(np.mean((estimates - estimate) ** 2) / np.mean(errors**2 - error**2))
            < 1.8
        )


def test_a_private_regression_of_too_few_patients_says_so():
    found = main_of(regression_study("bleed", privacy={"epsilon": 0.3}), regression_table(size=150))
    assert "privacy noise" in found["reason"]


@pytest.mark.parametrize(
    ("outcome", "keys", "message"),
    [
        ("blead", {}, "Did you mean 'bleed'"),
        ("cause", {"covariates": ["age"]}, "Declare it in .outcomes."),
        ("bleed", {"covariates": ["age", "age"]}, "listed twice"),
        ("bleed", {"covariates": ["agee"]}, "Did you mean 'age'"),
        ("bleed", {"reference": {"cause": "fluke"}}, "reference.cause: 'fluke' is not known"),
        ("bleed", {"splines": {"cause": 3}}, "a spline needs a number"),
        ("bleed", {"splines": {"age": [30.0, 20.0, 50.0]}}, "must ascend"),
        ("bleed", {"interactions": [["age", "stay"]]}, "among the covariates"),
        ("bleed", {"follow_up": 30.0}, "no follow-up time"),
        (
            "bleed",
            {"adjust_for_site": True, "privacy": {"epsilon": 1.0}},
            "cannot adjust for the site",
        ),
    ],
)
def test_a_regression_that_cannot_be_run_is_refused(outcome, keys, message):
    with pytest.raises(ValidationError, match=message):
        regression_study(outcome, **keys)


@pytest.mark.parametrize(("censored", "given_back"), [(1, False), (30, True)])
def test_cox_sums_less_the_total_do_not_give_a_lone_censored_patient(censored, given_back):
    table = regression_table(size=300).assign(died=lambda t: 1 * (t.index >= censored))
    table["days"] = np.where(table.died, table.days, 2000)
    study, seen = regression_study("death", ["age"]), []
    regressed(study, table, seen=seen)
    query, total = next((q, total) for q, total in seen if isinstance(q, Likelihoods))
    (sums,), (age,) = query.read(total), query.problem.design.covariates
    of_events = sums.likelihood.gradient[-1] + sums.likelihood.information[0, -1]
    rest = table.age.sum() - (of_events * age.scale + age.centre * table.died.sum())
    assert (abs(rest - table.age[:censored].sum()) < 0.5) == given_back
    found, truth = main_of(study, table)["terms"]["age"], pooled_fit(table, "death", "age")
    assert found["estimate"] == pytest.approx(truth.iloc[0, 0], abs=0.3 * truth.iloc[0, 1])


@every_family
def test_a_level_with_a_few_patients_in_a_splines_tail_keeps_its_estimates(outcome):
    table = regression_table(3)
    level = [*table.query("age < 50").index[:60], table.age.idxmax()]
    table["cause"] = table.cause.replace("other", "viral").mask(table.index.isin(level), "other")
    study, seen = regression_study(outcome, ["age", "cause"], splines={"age": [40, 55, 65, 80]}), []
    found = regressed(study, table, seen=seen).results["regressions"]["main"]["terms"]
    assert seen[-1][0].problem.blurred
    curve = "cr(age, knots=[55, 65], lower_bound=40, upper_bound=80, constraints='center')"
    truth = pooled_fit(table, outcome, f"{curve} + {CAUSE}")
    for name in "cause=alcohol", "cause=other":
        estimate, error, *_ = truth.loc[name]
        assert found[name]["estimate"] == pytest.approx(estimate, abs=0.05 * error)
        assert found[name]["se"] == pytest.approx(error, rel=0.02)


def test_a_tail_that_separates_the_outcome_leaves_the_other_estimates():
    table = regression_table(3)
    found = main_of(regression_study("bleed", splines={"age": [40, 50, 90.5, 110, 115]}), table)
    estimate, error, *_ = pooled_fit(table.query("age < 90"), "bleed").loc["marker"]
    assert found["terms"]["marker"]["estimate"] == pytest.approx(estimate, abs=0.2 * error)


def test_a_spline_with_a_few_patients_in_a_tail_is_a_line():
    table = regression_table(3)
    knots = [40, 50, table.age.nlargest(2).min() - 0.5, 110, 115]
    finding = regressed(regression_study("bleed", splines={"age": knots}), table)
    check(finding.results["regressions"]["main"], pooled_fit(table, "bleed"), "bleed")
    assert "Too few values or events for a spline: age." in finding.parts[-1].note


@pytest.mark.parametrize("censored", [False, True])
def test_cox_regression_on_categories_merges_a_level_only_if_few_leave_it_early(censored):
    table = regression_table(3).assign(days=lambda t: t.days.where(t.died == 1, 2000))
    spared = table.query("cause == 'other'").sort_values("died", ascending=False).index[2:]
    table.loc[spared, ["died", "days"]] = 0, 2000
    table.loc[spared[: 20 * censored], "days"] = 100
    found = main_of(regression_study("death", ["cause"]), table)["terms"]
    assert ("merged with cause=alcohol" in found["cause=other"]["reason"]) != censored
    table["cause"] = table.cause.replace("other", "other" if censored else "alcohol")
    estimate, error, *_ = pooled_fit(table, "death", CAUSE).loc["cause=alcohol"]
    assert found["cause=alcohol"]["estimate"] == pytest.approx(estimate, abs=0.03 * error)


def test_events_that_are_anothers_but_for_a_few_move_the_later_regression_only_slightly():
    table = regression_table(3)
    table.loc[table.query("died == 1").index[:2], "marker"] = np.nan
    study = regression_study("death", ["age"]).model_dump()
    models = {"outcome": "death", "covariates": ["age", "marker"], "missing": "complete"}
    study["regressions"]["second"] = models
    found = regressed(Study.model_validate(study), table).results["regressions"]
    check(found["main"], pooled_fit(table, "death", "age"), "death")
    for name, (estimate, error, *_) in pooled_fit(table, "death", "age + marker").iterrows():
        assert found["second"]["terms"][name]["estimate"] == pytest.approx(
            estimate, abs=0.2 * error
        )
