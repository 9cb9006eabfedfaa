"""Studies of the kind "none", which count and describe."""

import json

import numpy as np
import pandas as pd
import pytest

import hepafed
from hepafed_shared.errors import HepafedError
from tests.support import truth
from tests.support.clinical import sites_of, trial_study, trial_table
from tests.support.direct import run_study
from tests.support.disclosure import Reader
from tests.support.truth.studies import Pooled
from tests.truths.patients import frame, grouped, incidence

DEATH = trial_study().outcomes["death"]


def described(table, **sections):
    study = trial_study(**{"model": {"kind": "none"}, "comparison": None} | sections)
    sites = sites_of(study, table)
    return Pooled("trial", sites, run_study(study, sites), 0)


def parts_of(pooled):
    return {p.name: p for own in pooled.completed.findings for p in own.parts if hasattr(p, "name")}


@pytest.mark.parametrize(
    "sections",
    [
        {"description": {"group_by": "stage"}, "held_out": ["0"]},
        {
            "description": {"group_by": "age", "cuts": [50, 65]},
            "eligibility": {"age": {"range": [30, 90]}},
        },
        {"description": {"group_by": "rash"}},
        {"outcomes": {"death": DEATH.model_copy(update={"horizon": None})}},
        {"outcomes": {}},
    ],
)
def test_every_number_is_true(sections):
    pooled = described(trial_table(1, 2500, missing=0.05), **sections)
    results, parts = pooled.completed.results, parts_of(pooled)
    numbers = {key: results[key] for key in ("cohorts", "flow", "sample_size")}
    tally = truth.compare(pooled, numbers, pooled.completed.findings)
    assert not tally.wrong + tally.unchecked, "\n".join(tally.wrong + tally.unchecked)
    assert ("baseline-by-group" in parts) == ("description" in sections)
    assert ("risk-death" in parts) == bool(pooled.study.outcomes)
    assert results["exchanges"] <= 9


def test_it_needs_no_outcome_and_writes_no_model(tmp_path):
    study = tmp_path / "count.toml"
    study.write_text(
        'name = "count"\n[data]\nsite_column = "site"\n[model]\nkind = "none"\n'
        '[variables]\nage = { type = "number", range = [0, 120] }\n'
        "[eligibility]\nage = { range = [50, 120] }\n"
    )
    table = trial_table(0, 300)[["site", "age"]]
    done = hepafed.simulate(study, table, tmp_path / "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["cohorts"]["eligible"]["patients"] == (table.age >= 50).sum()
    assert (tmp_path / "out/report.html").exists() and not (tmp_path / "out/model").exists()
    with pytest.raises(HepafedError, match="has no model"):
        _ = done.bundle


def test_a_rare_group_joins_its_neighbour():
    table = trial_table(1, 400, missing=0)
    table.loc[table.index[table.stage == "IV"][3:], "stage"] = "III"
    columns = parts_of(described(table, description={"group_by": "stage"}))[
        "baseline-by-group"
    ].columns
    assert columns[-3] == f"III or IV (n = {table.stage.isin(['III', 'IV']).sum()})"


@pytest.mark.parametrize("seed", range(6))
def test_the_curves_give_no_small_count(seed):
    pooled = described(
        trial_table(seed, 120 + 100 * seed, missing=0), description={"group_by": "sex"}
    )
    patients, curves = frame(pooled, "eligible"), parts_of(pooled)["risk-death"].draw.args[1]
    times = np.unique([300, *(t for own in curves for t in (*own.times, *own.at_risk))])
    time, died = patients["death time"], patients["death status"] == 1
    # Before, at or after each time, and whether by death.
    fate = 2 * (np.searchsorted(times, time) + np.searchsorted(times, time, "right")) + died
    reader = Reader(pd.DataFrame({"cohort": 0, "arm": patients.sex, "fate": fate}))
    place, event = reader.atoms.fate // 2, reader.atoms.fate % 2 == 1
    for curve in curves:
        who = reader.atoms.arm.isin(grouped(pooled, curve.title).sex)
        reader.reads(who)
        for own in (*curve.times, 300):
            reader.reads(who & event & (place <= 2 * np.searchsorted(times, own) + 1))
        for own, count in curve.at_risk.items():
            if isinstance(count, int):
                reader.reads(who & (place > 2 * np.searchsorted(times, own)), count)
    assert reader.finds() is None


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"description": {"group_by": "stag"}}, "Did you mean 'stage'"),
        ({"description": {"group_by": "age"}}, "description.cuts"),
        ({"description": {"group_by": "age", "cuts": [500]}}, "within the range"),
        ({"description": {"group_by": "death"}}, "has a time"),
        ({"description": {"group_by": "sex"}, "model": {"kind": "logistic"}}, 'kind = "none"'),
        ({"outcomes": {}, "model": {"kind": "logistic"}}, "without a model"),
    ],
)
def test_a_study_that_does_not_fit_is_refused(sections, cause):
    with pytest.raises(ValueError, match=cause):
        trial_study(**{"model": {"kind": "none"}, "comparison": None} | sections)


def test_under_differential_privacy_the_figures_add_up_and_are_near_the_truth():
    table = trial_table(2, 20_000, missing=0.05)
    pooled = described(table, description={"group_by": "sex"}, privacy={"epsilon": 3.0})
    results, shown = pooled.completed.results, parts_of(pooled)["baseline-by-cohort"]
    assert results["privacy"]["epsilon"] <= 3 and results["exchanges"] <= 5
    total, *groups = (
        int(head.split("≈ ")[1].strip(")").replace(",", "")) for head in shown.columns[1:]
    )
    assert total == sum(groups) == results["cohorts"]["eligible"]["patients"]
    assert total == pytest.approx(20_000, abs=60)
    at = next(i for i, row in enumerate(shown.rows) if row[0] == "stage")
    stages = [int(row[1].split()[0].replace(",", "")) for row in shown.rows[at + 1 : at + 6]]
    true = table.stage.fillna("missing").value_counts().sort_index()
    assert sum(stages) == total and stages == pytest.approx(true.tolist(), abs=80)
    rows = {row[0].split(",")[0]: row[1] for row in shown.rows if len(row) > 1}
    quartiles = [
        float(text) for text in rows["marker"].strip(")").replace("(", "to ").split(" to ")
    ]
    ranks = [(table.marker.dropna() < own).mean() for own in quartiles]
    assert ranks == pytest.approx([0.5, 0.25, 0.75], abs=0.02)
    risk = incidence(frame(pooled, "eligible"), "death", 300)[0]
    assert float(rows["death"].partition("%")[0]) / 100 == pytest.approx(risk, abs=0.01)
