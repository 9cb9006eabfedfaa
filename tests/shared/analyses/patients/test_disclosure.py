"""No small count follows from the tables, the curves and the validation's counts together."""

import os
import re
from itertools import pairwise, takewhile

import numpy as np
import pandas as pd
import pytest

from hepafed_server.report.findings import Figure
from hepafed_shared.analyses.patients.levels import LevelCounts
from hepafed_shared.analyses.patients.lines import Lines
from hepafed_shared.analyses.patients.measurements import Histograms
from hepafed_shared.data.loading import from_frame
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study
from hepafed_simulation.cohorts.avb.cohort import draw, preset
from tests.support.clinical import run, run_trial, sites_of, trial_study, trial_table
from tests.support.direct import run_study
from tests.support.disclosure import Reader

GATE = Gate(5)
COHORTS = ("training", "internal", "external")
SEEDS = int(os.environ.get("HEPAFED_DISCLOSURE_SEEDS", "12"))


def awkward_trial(seed):
    """Small cohorts, few held-out sites, unknown arms, and a model built on one arm only."""
    random = np.random.default_rng(seed)
    size, missing = random.choice([150, 400, 900, 2000]), random.choice([0, 0.005, 0.03])
    table = trial_table(seed, size, missing, sites=7)
    training = {"rounds": 3, "max_missing": 1.0}
    table.loc[: random.choice([-1, -1, 2, 14]), "drug"] = None
    if random.random() < 0.4:
        training["include"] = {"column": "drug", "values": ["usual"], "others": [""]}
    if random.random() < 0.4:  # Follow-up ends at the horizon.
        table = table.assign(died=table.died * (table.days <= 300), days=table.days.clip(0, 300))
    held_out = ["0", "1", "2"][: random.integers(4)]
    return run_trial(table, held_out=held_out, training=training, adjust_for=())


def count_in(cell):
    found = re.match(r"([\d,]+)( \(|$)", cell)
    return found and int(found[1].replace(",", ""))


def patients_of(atoms, title):
    if (cohort := title.split()[0].lower()) in COHORTS:
        return atoms.cohort == cohort
    group = atoms.high == ("High" in title) if "risk" in title else True
    return group & ((atoms.arm == ("novel" in title)) | ((atoms.arm == 2) & ("unknown" in title)))


def level_names(study):
    names = {
        name: ("missing", *getattr(v, "levels", ["recorded"])) for name, v in study.columns.items()
    }
    return names | dict.fromkeys(study.outcomes, ("unknown", "no", "yes"))


def read_table(reader, table, name, levels):
    """A variable without a row for missing values has none."""
    atoms = reader.atoms
    at = next(i for i, row in enumerate(table.rows) if re.split("[:,]", row[0])[0] == name)
    rows = [table.rows[at], *takewhile(lambda row: row[0][0] == " ", table.rows[at + 1 :])]
    lacking = [row for row in rows if row[0].startswith((" Missing", " Censored"))]
    for position, title in enumerate(table.columns):
        if not position or title in ("SMD", "P"):
            continue
        who = patients_of(atoms, title)
        reader.reads(who, count_in(re.search(r"n = ([\d,]+)", title)[1]))
        if not lacking and "withheld" not in rows[0][position]:
            reader.reads(who & (atoms.level == 0), 0)
        for row in rows:
            count = count_in(row[position])
            if count is not None and (len(levels) > 2 or row in lacking):
                words = levels[-1:] if len(levels) == 3 else row[0].strip().split(" or ")
                chosen = [0] if row in lacking else map(levels.index, words)
                reader.reads(who & atoms.level.isin(chosen), count)


def read_validation(reader):
    """Known patients, events and the confusion matrix, where those obey the rule alone."""
    atoms = reader.atoms
    for cohort in COHORTS[1:]:
        unknown, no, yes = ((atoms.cohort == cohort) & (atoms.level == i) for i in range(3))
        cells = [own & (atoms.high == high) for own in (no, yes) for high in (True, False)]
        if not GATE.small(reader.count(no), reader.count(yes)):
            reader.reads(yes)
            if not GATE.small(reader.count(unknown)):
                reader.reads(no)
            if not GATE.small(*map(reader.count, [*cells, cells[1] | unknown])):
                for cell in cells[:1] + cells[2:]:  # The true negatives follow, if anything.
                    reader.reads(cell)


def effects_drawn(done):
    figures = (part for finding in done.found for part in finding.parts if isinstance(part, Figure))
    return next((f.draw.args[1] for f in figures if f.name == "kaplan-meier-death"), {})


def read_follow_up(reader, done):
    """Takes each step of a curve for the exact number of events up to it."""
    atoms = reader.atoms
    groups = {"all": True, "high_risk": atoms.high, "low_risk": ~atoms.high}
    for row, group in zip(done.table("hazard-ratios").rows[1:], groups.values(), strict=False):
        for arm, cell in enumerate(row[1:3]):
            if cell != "withheld":
                events, _, size = map(count_in, cell.partition(" of "))
                reader.reads(group & (atoms.arm == arm) & atoms.event, events)
                if size:
                    reader.reads(group & (atoms.arm == arm), size)
    for name, found in done.results("comparison")["death"].items():
        if found["hazard_ratio"] or found["log_rank_p"]:  # Its error gives the events back.
            for arm in range(2):
                reader.reads(groups[name] & (atoms.arm == arm) & atoms.event)
    for name, effect in effects_drawn(done).items():
        for arm, curve in enumerate(effect.panel.curves):
            who = groups[name] & (atoms.arm == arm)
            for time in curve.times if curve else []:
                reader.reads(who & atoms.event & (atoms.until <= time))
            for time, counts in effect.panel.at_risk.items():
                if counts[arm] is not None:
                    reader.reads(who & (atoms.until >= time), counts[arm])


def reader_of(done, name):
    patients, levels = done.pooled, level_names(done.study)[name]
    level = patients[name].notna() * (1 + patients[name].fillna(0) * (len(levels) > 2))
    factors = patients[["cohort", "arm", "high"]].assign(level=level.astype(int))
    if name == "death":
        event = (patients.death_event == 1) & (patients.death_time <= 500)
        times = {300, 1e9}
        for effect in effects_drawn(done).values():
            times |= {time - 0.25 for time in effect.panel.at_risk}
            times |= {t for curve in effect.panel.curves if curve for t in curve.times}
        times, left = np.sort(list(times)), patients.death_time.clip(0, 500)
        until = times[np.searchsorted(times, left)]
        factors["level"] = list(zip(factors.level, event, until, strict=True))
    reader = Reader(factors)
    if name == "death":
        fates = pd.DataFrame(reader.atoms.level.tolist(), columns=["level", "event", "until"])
        reader.atoms = reader.atoms.drop(columns="level").reset_index(drop=True).join(fates)
        read_validation(reader)
        read_follow_up(reader, done)
    for cohort in COHORTS:
        if size := done.context.sizes.shown(cohort):
            reader.reads(reader.atoms.cohort == cohort, size)
    if size := done.results("flow")["eligible"]:
        reader.reads(reader.atoms.cohort != "excluded", size)
    for table in filter(None, map(done.table, ("baseline-by-cohort", "baseline-by-treatment"))):
        read_table(reader, table, name, levels)
    return reader


@pytest.mark.parametrize("seed", range(SEEDS))
def test_subtraction_finds_no_small_count(seed):
    done = awkward_trial(seed)
    for name in level_names(done.study):
        assert (found := reader_of(done, name).finds()) is None, f"{name}\n{found}"


def test_the_search_does_find_one_without_the_rule():
    done = run_trial(trial_table(0, 400), privacy={"min_cell": 1}, adjust_for=())
    assert reader_of(done, "stage").finds() is not None


def test_the_search_subtracts_between_tables():
    reader = Reader(pd.DataFrame({"cohort": "training", "arm": [0] * 20 + [1] * 20 + [2] * 3}))
    reader.reads(reader.atoms.arm == 0, 20)
    reader.reads(reader.atoms.arm == 1, 20)
    assert reader.finds() is None
    reader.reads(reader.atoms.cohort == "training", 43)
    assert reader.finds().n.tolist() == [3]


def test_a_rare_level_joins_its_neighbour_in_every_column():
    columns = np.array([[2.0, 30, 0, 12, 9], [0, 25, 0, 8, 1]])
    lines = Lines.each(5).merged(columns, GATE)
    assert lines.levels == ((0, 1), (2,), (3, 4))


@pytest.mark.parametrize("size", [3, 12, 60, 200])
def test_a_site_that_answers_alone_sends_no_small_count(size):
    study = trial_study()
    rows = Rows(study, from_frame(study, trial_table(size, size)), held_out=True)
    query = LevelCounts(cohort="external", names=tuple(level_names(study)))
    counts = query.read(study, query.alone(rows))
    assert not GATE.small(*np.concatenate(list(counts.values()), axis=None))
    assert np.isnan(counts["age"]).all() == (size < 5)
    cuts = {"age": np.arange(120.0)}
    query = Histograms(cohort="external", names=("age",), cuts=cuts)
    histogram = query.read(study, query.alone(rows))["age"]
    assert not GATE.small(*histogram.flat) and (size < 5 or histogram.sum() == size)


def test_baveno_less_child_pugh_c_is_no_small_count():
    document = preset().model_dump() | {"model": {"kind": "logistic"}, "comparison": None}
    document["training"]["rounds"] = 2
    document["training"]["include"]["others"] = ["p-TIPS"]
    document["validation"]["held_out"] = ()
    study = Study.model_validate(document)
    sites = dict(list(draw(3, scale=0.15).patients(study).items())[:3])
    done = run(study, sites)
    internal = done.pooled[done.pooled.cohort == "internal"]
    rows = {row[0].partition(":")[0]: row for row in done.table("baseline-by-cohort").rows}
    high, class_c = (internal.baveno_vii == 1).sum(), (internal.child_pugh_class == 2).sum()
    assert high >= 5 and GATE.small(high - class_c)
    assert rows["Baveno VII"][2].startswith("withheld")


@pytest.mark.parametrize(("horizon", "withheld"), [(303, True), (450, False)])
def test_two_horizons_of_one_outcome_differ_by_no_small_count(horizon, withheld):
    death = trial_study().outcomes["death"]
    outcomes = {"death": death, "later": death.model_copy(update={"horizon": horizon})}
    done = run_trial(trial_table(1, 1000), outcomes=outcomes, comparison=None)
    rows = done.table("baseline-by-cohort").rows
    first, later = (row[1] for row in rows if "risk at" in row[0])
    assert "%" in first and later.startswith("withheld") == withheld


@pytest.mark.parametrize("role", ["target", "report"])
@pytest.mark.parametrize("order", [1, -1])
def test_every_table_withholds_the_same_one_of_two_horizons(role, order):
    table = trial_table(1, 1000)
    death = trial_study().outcomes["death"]
    outcomes = {"sooner": death.model_copy(update={"horizon": 290, "role": role}), "death": death}
    study = trial_study(outcomes=dict(list(outcomes.items())[::order]), comparison=None)
    completed = run_study(study, sites_of(study, table))
    parts = (part for finding in completed.findings for part in finding.parts)
    rows = next(p.rows for p in parts if getattr(p, "name", "") == "baseline-by-cohort")
    pairs = pairwise(rows)
    in_table = {a[0].split(",")[0] for a, b in pairs if "Events" in b[0] and count_in(b[2])}
    validated = completed.results["metrics"]["logistic"]["internal"]
    in_validation = {name for name, own in validated.items() if own["events"]}
    assert in_table == in_validation == {"sooner" if role == "target" else "death"}


def test_curves_keep_clear_of_a_second_horizon():
    table, death = trial_table(1, 1000), trial_study().outcomes["death"]
    steps = effects_drawn(run_trial(table, adjust_for=()))["all"].panel.curves[0].times
    deaths = np.sort(table.days[(table.died == 1) & (table.drug == "usual")])
    step = steps[3]
    horizon = deaths[deaths > step][1]
    outcomes = {"death": death, "sooner": death.model_copy(update={"horizon": horizon})}
    done = run_trial(table, outcomes=outcomes, adjust_for=())
    steps = effects_drawn(done)["all"].panel.curves[0].times
    assert len(steps) > 5 and step not in steps
    assert not GATE.small(*(abs((deaths <= t).sum() - (deaths <= horizon).sum()) for t in steps))


def with_deaths_after_the_horizon(table, count):
    late = table.index[(table.died == 1) & table.days.between(301, 500)]
    table.loc[late[count:], "died"] = 0
    return table


@pytest.mark.parametrize(("late", "given"), [(0, True), (2, False), (60, True)])
def test_a_ratio_does_not_tell_the_few_events_after_the_horizon(late, given):
    done = run_trial(with_deaths_after_the_horizon(trial_table(1, 1000), late))
    found = done.results("comparison")["death"]["all"]
    keys = ("hazard_ratio", "adjusted_hazard_ratio", "weighted_hazard_ratio", "log_rank_p")
    assert [found[key] is not None for key in keys] == [given] * 4
    assert any(row[0].startswith(" age") for row in done.table("cox-death").rows) == given
    assert reader_of(done, "death").finds() is None


def test_all_patients_less_one_risk_group_give_no_small_count():
    table = trial_table(3, 300)
    table["died"] = (table.age > 76) | (table.index < 3)
    table = table.assign(
        died=table.died.astype(int), days=np.where(table.died, table.days % 290 + 1, 600)
    )
    done = run_trial(table, adjust_for=())
    rows = done.pooled[(done.pooled.death_event == 1) & (done.pooled.death_time <= 500)]
    events = pd.crosstab(rows.high, rows.arm)
    assert events.loc[True].min() >= 5 and GATE.small(*events.loc[False])
    found = done.results("comparison")["death"]
    assert [bool(own["hazard_ratio"]) for own in found.values()] == [True, False, False]


@pytest.mark.parametrize("modelled", [None, "usual"])
def test_a_few_unknown_treatments_are_counted_with_one_arm(modelled):
    table, training = trial_table(1, 1000), {"rounds": 3, "max_missing": 1.0}
    table.loc[:2, "drug"] = None
    if modelled:
        training["include"] = {"column": "drug", "values": [modelled], "others": [""]}
    done = run_trial(table, training=training, adjust_for=())
    host = int(bool(modelled))
    assert "or unknown (n = " in done.table("baseline-by-treatment").columns[1 + host]
    counts = done.table("hazard-ratios").rows[1][1:3]
    assert counts[host].isdigit() and " of " in counts[1 - host]
    for name in level_names(done.study):
        assert reader_of(done, name).finds() is None
