"""The tables' cells against SciPy on the pooled rows."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hepafed_server.report.wording import p_value
from hepafed_shared.analyses.patients.measurements import Measurements, NumberSums
from hepafed_shared.data.loading import from_frame, load_sites
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.stats import contrasts
from hepafed_shared.study.file import load_study
from tests.support.clinical import run, run_trial, trial_study, trial_table


def figures(cell):
    return [float(text) for text in re.findall(r"-?[\d.]+", cell.replace(",", ""))]


def check_numbers(table, study, columns):
    """`columns` maps a column's position to its patients. Returns how many cells were shown."""
    checked = 0
    for name, variable in study.columns.items():
        if variable.type == "category":
            continue
        at = next(
            i for i, row in enumerate(table.rows) if row[0].split(",")[0] == study.label(name)
        )
        for position, patients in columns.items():
            values, (mean, median) = (
                patients[name].dropna(),
                (r[position] for r in table.rows[at : at + 2]),
            )
            if mean != "withheld":
                digits = len(mean.rpartition(".")[2])
                assert figures(mean) == pytest.approx(
                    [values.mean(), values.std()], abs=0.5001 * 10**-digits
                )
                checked += 1
            if median != "withheld":
                expected = values.quantile([0.5, 0.25, 0.75]).tolist()
                assert figures(median) == pytest.approx(expected, abs=np.ptp(variable.range) / 100)
    return checked


@pytest.mark.parametrize(("name", "cells"), [("pbc3", 7), ("ist30", 9)])
def test_table_1_on_real_data(real_data, name, cells):
    study = load_study(real_data / f"{name}.toml", ["model.kind=logistic", "training.rounds=2"])
    done = run(study, load_sites(study, real_data / f"{name}.csv"))
    cohorts = dict(list(done.pooled.groupby("cohort")))
    columns = {2: cohorts["training"], 3: cohorts["internal"], 6: cohorts["external"]}
    assert check_numbers(done.table("baseline-by-cohort"), study, columns) == cells


def test_table_2_and_its_tests():
    done = run_trial(trial_table(1, 2500, missing=0))
    table, groups = (
        done.table("baseline-by-treatment"),
        dict(list(done.pooled.groupby(["high", "arm"]))),
    )
    first, second = groups[True, 0], groups[True, 1]
    columns = {2: first, 3: second, 6: groups[False, 0], 7: groups[False, 1]}
    assert check_numbers(table, done.study, columns) == 8
    assert table.columns[2] == f"High risk, usual (n = {len(first)})"
    rows = {row[0]: row for row in reversed(table.rows)}
    marker = first.marker, second.marker
    assert rows["marker"][5] == p_value(stats.ttest_ind(*marker, equal_var=False).pvalue)
    smd = abs(first.age.mean() - second.age.mean()) / np.sqrt(
        (first.age.var() + second.age.var()) / 2
    )
    assert rows["age"][4] == f"{smd:.2f}"
    crossed = [group.stage.clip(0, 2).value_counts().sort_index() for group in (first, second)]
    assert rows["stage"][5] == p_value(stats.chi2_contingency(crossed).pvalue)
    assert rows[" III or IV"][3] == f"{crossed[1][2]} ({crossed[1][2] / len(second):.1%})"


@given(st.integers(0, 1000), st.integers(20, 300))
def test_a_sample_gives_scipys_figures(seed, size):
    study, samples, columns = trial_study(), [], []
    for offset in (0, 1):
        table, query = trial_table(seed + offset, size), Measurements(cohort="eligible")
        sums = query.read(study, query.tally(Rows(study, from_frame(study, table))))
        samples.append({n: NumberSums(study.columns[n], own[0, 0]) for n, own in sums.items()})
        columns.append(table)
    for name, sample in samples[0].items():
        values = columns[0][name].dropna()
        assert (sample.mean, sample.sd) == pytest.approx((values.mean(), values.std()), rel=1e-8)
        quartiles = values.quantile([0.25, 0.5, 0.75]).to_numpy()
        assert sample.quartiles() == pytest.approx(
            quartiles, abs=np.ptp(sample.variable.range) / 300
        )
        assert sample.quartiles() == pytest.approx(quartiles, rel=0.03)
    found = contrasts.of_ranks(*(own["age"].histogram for own in samples))
    expected = stats.mannwhitneyu(*(table.age for table in columns), method="asymptotic")
    assert found.p == pytest.approx(expected.pvalue)


def test_sparse_counts_get_fishers_test_and_equal_ones_none():
    sparse = np.array([[40.0, 8], [0, 5]])
    assert contrasts.of_counts(sparse).p == pytest.approx(stats.fisher_exact(sparse).pvalue)
    assert contrasts.of_counts(np.array([[60.0, 40], [40, 60]])).smd == pytest.approx(
        0.2 / 0.24**0.5
    )
    assert contrasts.of_counts(np.array([[9.0, 7], [0, 0]])) == contrasts.Contrast()


def test_a_mean_does_not_count_the_few_who_stand_apart():
    table = trial_table(2).assign(age=50.0)
    table.loc[:2, "age"] = 51
    done = run_trial(table, validation={"internal_share": 0.0})
    assert done.table("baseline-by-cohort").rows[0][2] == "withheld"


def test_the_flow_counts_each_patient_once_and_merges_rare_reasons():
    table = trial_table(3, missing=0)
    table.loc[:2, "sex"] = None
    rules = {"age": {"range": [40, 80]}, "sex": {"levels": ["F", "M"]}}
    done = run_trial(table, eligibility=rules)
    excluded = (~table.age.between(40, 80) | table.sex.isna()).sum()
    flow = done.results("flow")
    assert (flow["screened"], flow["excluded"], flow["eligible"]) == (500, excluded, 500 - excluded)
    assert list(flow["excluded_by"].values()) == [excluded]

    flow = run_trial(table, eligibility={"sex": rules["sex"]}).results("flow")
    assert (flow["screened"], flow["excluded"], flow["eligible"]) == (None, None, 497)
    assert "withheld" in flow["reason"]
