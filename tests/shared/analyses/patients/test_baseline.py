"""The tables' cells against pandas, SciPy and statsmodels on the pooled rows."""

import numpy as np
import pytest
from scipy import stats

from hepafed_shared.stats import contrasts
from tests.support import truth
from tests.support.clinical import run_trial, sites_of, trial_study, trial_table
from tests.support.direct import run_study
from tests.support.truth.studies import Pooled


def checked(table, **sections):
    """The study's baseline tables, once each of their numbers has been found true."""
    study = trial_study(**{"adjust_for": ()} | sections)
    sites = sites_of(study, table)
    pooled = Pooled("trial", sites, run_study(study, sites), 0)
    results = {key: pooled.completed.results[key] for key in ("flow", "cohorts")}
    findings = [finding for finding in pooled.findings if finding.title == "Patients"]
    tally = truth.compare(pooled, results, findings)
    assert not tally.wrong + tally.unchecked, "\n".join(tally.wrong + tally.unchecked)
    return {part.name: part for part in findings[0].parts if hasattr(part, "rows")}


def rows_of(table, title):
    """A variable's rows by title, the first under ""."""
    at = next(i for i, row in enumerate(table.rows) if row[0].startswith(title))
    rest = table.rows[at + 1 :]
    end = next((i for i, row in enumerate(rest) if not row[0].startswith(" ")), len(rest))
    return {"": table.rows[at][1:]} | {row[0].strip(): row[1:] for row in rest[:end]}


def test_both_tables_of_a_large_trial_are_whole_and_true():
    table = trial_table(1, 4000, missing=0.1, sites=7)
    tables = checked(table, held_out=["0", "1", "2"], eligibility={"age": {"range": [30, 85]}})
    for name in ("baseline-by-cohort", "baseline-by-treatment"):
        assert not any("withheld" in cell for row in tables[name].rows for cell in row)
    assert list(rows_of(tables["baseline-by-cohort"], "stage")) == [
        "",
        "I",
        "II",
        "III",
        "IV",
        "Missing",
    ]
    assert tables["baseline-by-treatment"].columns[1].startswith("High risk, usual")


@pytest.mark.parametrize(("size", "held_out"), [(90, []), (400, ["0"]), (3000, ["0", "1"])])
def test_what_is_shown_of_an_awkward_trial_is_true(size, held_out):
    table = trial_table(size, size, missing=0.01)
    table.loc[:1, "drug"] = None
    checked(table, held_out=held_out)


def test_a_risk_allows_for_censoring_and_for_competing_events():
    random = np.random.default_rng(0)
    times = random.exponential([600, 900, 700], (3000, 3))
    table = trial_table(0, 3000).assign(died=times.argmin(axis=1), days=times.min(axis=1))
    death = trial_study().outcomes["death"].model_copy(update={"competing": (2,)})
    found = rows_of(checked(table, outcomes={"death": death})["baseline-by-cohort"], "death")
    rate = 1 / 900 + 1 / 700
    true = (1 - np.exp(-300 * rate)) / (900 * rate)
    assert float(found[""][0].partition("%")[0]) / 100 == pytest.approx(true, abs=0.02)
    assert "%" not in found["Events by then"][0]


@pytest.mark.parametrize("held_out", [[], ["0"]])
@pytest.mark.parametrize(
    ("ends", "draw"),
    [
        ([0, 100_000], lambda random: random.lognormal(2, 1.2, 2000)),
        ([0, 50], lambda random: random.lognormal(-4, 1, 2000)),
        ([0, 1e6], lambda random: random.normal(1000, 3, 2000)),
        ([-500, 500], lambda random: random.normal(-0.2, 0.01, 2000)),
        ([0, 70], lambda random: random.poisson(0.8, 2000)),
    ],
)
def test_quartiles_and_means_follow_the_data_and_not_the_range(ends, draw, held_out):
    table = trial_table(0, 2000, sites=4).assign(assay=draw(np.random.default_rng(0)))
    variables = {"age": trial_study().variables["age"]}
    variables["assay"] = {"type": "number", "range": ends, "input": False}
    tables = checked(table, variables=variables, comparison=None, held_out=held_out)
    found = rows_of(tables["baseline-by-cohort"], "assay")
    assert not any("withheld" in cell for row in found.values() for cell in row)


def test_a_few_missing_values_are_never_counted_as_a_level():
    table = trial_table(2, 1500, missing=0)
    table.loc[:1, ["stage", "sex"]] = None
    variables = trial_study().model_dump()["variables"]
    variables["sex"]["labels"] = {"M": "Male"}
    shown = checked(table, variables=variables, comparison=None)["baseline-by-cohort"]
    stage, sex = rows_of(shown, "stage"), rows_of(shown, "sex: Male")
    hidden = [[title for title, row in stage.items() if "withheld" in row[i]] for i in (0, 1)]
    assert ["IV", "Missing"] in hidden and all(len(own) in (0, 2) for own in hidden)
    assert all("%" in cell for cell in sex[""][:2])


def test_a_label_must_name_a_level():
    variables = trial_study().model_dump()["variables"]
    variables["sex"]["labels"] = {"X": "Other"}
    with pytest.raises(ValueError, match="'X' is not one of the levels"):
        trial_study(variables=variables)


def test_the_flow_gives_the_number_analysed():
    table = trial_table(4, 1000)
    table.loc[:59, "days"] = np.nan
    checked(table, comparison=None)
    done = run_trial(table, comparison=None)
    leaves = done.found[0].parts[1].draw.args[1]
    assert sum(int(leaf[-1].removeprefix("Analysed: ")) for leaf in leaves) == 940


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
    assert done.table("baseline-by-cohort").rows[0][1].startswith("withheld")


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
