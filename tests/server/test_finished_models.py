"""A finished model is validated at other sites, with no training."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import hepafed
from hepafed.scoring.predictor import Predictor
from hepafed_server.conduct import conduct
from hepafed_server.report.study import study_file
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.performance.sizes import GroupSizes
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.data.loading import from_frame, load_sites
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.bundle import load_bundle
from hepafed_shared.models.given import validating
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.wire import Code, request_bytes
from hepafed_shared.study.file import study_from
from hepafed_shared.study.proposal import resolved
from hepafed_simulation.cohorts import COHORTS
from hepafed_simulation.consortium import Consortium
from tests.support.awkward import awkward_study, awkward_table
from tests.support.direct import DirectLink, run_study
from tests.support.finished import DECLARED, cohort, published_study, run, trained, validated
from tests.support.released import run_released
from tests.support.studies import sites_of
from tests.support.terms import Terms, recorded

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests" / "fixtures" / "0.1.0"


def log_odds(bundle, frame, kind=None):
    return Predictor(bundle, kind).log_odds(from_frame(bundle.study, frame).values)[:, 0]


def consortium_of(frame, **sections):
    study = validating({"name": "second"} | sections, trained(), "the study")
    return Consortium.of(study, sites_of(study, frame), given=trained())


@pytest.mark.parametrize(
    ("kind", "sites"),
    [("logistic", 1), ("logistic", 2), ("spline", 3), ("cox", 1), ("boosted", 3), ("ai-avb", 1)],
)
def test_every_kind_gets_the_auc_of_its_own_risks(kind, sites):
    bundle, frame = trained(kind), cohort(400, sites, competing=0.2)
    done = validated(bundle, frame)
    for own in bundle.study.kinds:
        found = done.results["metrics"][own]["external"]["death"]
        assert (found["patients"], found["events"]) == (400, frame.truth.sum())
        auc = roc_auc_score(frame.truth, log_odds(bundle, frame, own))
        assert found["auc"] == pytest.approx(auc, abs=0.002)
    assert done.bundle.model.checksum == done.results["given"]["checksum"] == bundle.model.checksum
    assert done.results["exchanges"] <= 15
    releases = plan_of(done.proposal.study, done.proposal.roles).releases
    assert all(name.startswith("external") for name in releases)


def test_a_network_of_the_first_release_is_validated_on_the_risks_that_it_gave():
    frame, risks = (pd.read_csv(RELEASED / f"ai-avb.{own}.csv") for own in ("patients", "risks"))
    frame = pd.concat([frame.join(risks)] * (300 // len(frame) + 1), ignore_index=True).dropna()
    noise = np.random.default_rng(0).normal(0, frame.death_risk.std(), len(frame))
    died = 1 * (frame.death_risk + noise > frame.death_risk.median())
    frame = frame.assign(id=frame.index, site="new", died=died, bled=1 - died)
    found = validated(load_bundle(RELEASED / "ai-avb"), frame).results["metrics"]["ai-avb"]
    for outcome, column in (("death", "died"), ("bleed", "bled")):
        auc = roc_auc_score(frame[column], frame[f"{outcome}_risk"])
        assert found["external"][outcome]["auc"] == pytest.approx(auc, abs=0.005)


@pytest.mark.slow
def test_a_graph_model_of_the_first_release_is_validated_on_dated_records(tmp_path):
    COHORTS["decompensation"](tmp_path, 5, 0.2)
    bundle = load_bundle(RELEASED / "graph")
    study = validating({"name": "second"}, bundle, "the study")
    sites = load_sites(study, tmp_path / "sites")
    done = run_study(study, sites, bundle)
    values = pd.concat([own.values for own in sites.values()])
    risks = 1 / (1 + np.exp(-Predictor(bundle).log_odds(values)[:, -1]))
    found = done.results["calibration"]["graph"]["external"]["death"]
    assert found["expected"] == pytest.approx(risks.mean(), abs=2e-4)
    assert any("synthetic patients" in own.headline for own in done.findings)


@pytest.mark.slow
def test_a_model_of_the_first_release_has_scikit_learns_auc_at_held_out_sites(real_data, tmp_path):
    data, old, study = real_data / "ist30.csv", tmp_path / "old", ROOT / "examples" / "ist30.toml"
    script = (
        "import sys, hepafed; _, data, out = sys.argv; "
        "hepafed.simulate('examples/ist30.toml', data, out, settings=['training.rounds=3']); "
        "hepafed.load_model(out).predict(data).to_csv(out + '.csv')"
    )
    run_released(tmp_path, script, data, old)
    assert json.loads((old / "model" / "model.json").read_bytes())["format"] == 1
    results = hepafed.simulate(study, data, model=old).results
    rows = pd.read_csv(data).join(pd.read_csv(tmp_path / "old.csv").death_14d_risk)
    rows = rows[rows.HOSPNUM.isin([2, 25, 48, 81, 264, 344])]
    found = results["metrics"]["ai-avb"]["external"]["death_14d"]
    assert found["patients"] == len(rows) and results["cohorts"]["external"]["sites"] == 6
    assert found["auc"] == pytest.approx(roc_auc_score(rows.ID14, rows.death_14d_risk), abs=5e-4)


def test_a_private_validation_spends_its_budget_on_the_validation_alone():
    frame = cohort(4000, 3, seed=3)
    results = validated(trained(), frame, privacy={"epsilon": 2.0}).results
    low, high = results["metrics"]["logistic"]["external"]["death"]["auc_ci"]
    assert low < roc_auc_score(frame.truth, log_odds(trained(), frame)) < high < low + 0.06
    assert 1.9 < results["privacy"]["epsilon"] <= 2
    assert list(results["privacy"]["budget"]) == ["held-out"]


def test_a_site_answers_for_the_pinned_model_and_for_no_other():
    consortium, model = consortium_of(cohort(200, 1)), trained().model
    proposal, (name,) = consortium.proposal, consortium.patients
    site, own = consortium.site(name), model.fitted["logistic"]
    moved = own.with_heads([own.heads[0].model_copy(update={"intercept": 1.0})])
    others = [own.model_copy(update={"weights": own.weights * 1.001}), moved]
    models = [RiskModel(encoding=model.encoding, fitted={"logistic": each}) for each in others]

    def reply(number, sent):
        query = GroupSizes.model_construct(model=sent, cohort="external", detailed=True)
        asks = [Ask("external group sizes", query, (name,))]
        return site.reply([request_bytes(proposal.fingerprint, number, (name,), asks)]).code

    codes = [reply(number, sent) for number, sent in enumerate([*models, model])]
    assert codes == [Code.NOT_PLANNED, Code.NOT_PLANNED, Code.OK]
    with pytest.raises(HepafedError, match="pins the model"):
        conduct(proposal, DirectLink(consortium), Journal(None, ""), given=trained("spline"))


def test_held_out_chooses_the_sites_and_a_misspelt_one_is_refused():
    frame = cohort(90, 3)
    chosen = consortium_of(frame, validation={"held_out": ["S0-1"]})
    assert [own.name for own in chosen.proposal.roster] == list(chosen.patients) == ["s0-1"]
    chosen.proposal.check()
    with pytest.raises(HepafedError, match="no site 's0-7'"):
        consortium_of(frame, validation={"held_out": ["s0-1", "s0-7"]})


def test_one_hospitals_file_needs_no_site_column(tmp_path):
    cohort(90, 1).drop(columns="site").to_csv(path := tmp_path / "ours.csv", index=False)
    sites = load_sites(validating({"name": "second"}, trained(), "the study"), path)
    assert {name: len(own) for name, own in sites.items()} == {"ours": 90}


def test_a_validation_at_the_training_sites_says_so():
    headlines = [own.headline for own in validated(trained(), cohort(300, seed=99)).findings]
    assert any("fitted on patients of s99-0, s99-1 and s99-2" in text for text in headlines)


def test_a_lone_site_gives_its_exclusions_unless_they_are_few():
    frame = cohort(300, 1)
    young = int((frame.age < 40).sum())
    flow = validated(trained(), frame, eligibility={"age": {"range": [40, 100]}}).results["flow"]
    assert (flow["screened"], flow["excluded"], flow["eligible"]) == (300, young, 300 - young)
    frame.loc[:1, "age"] = 20
    flow = validated(trained(), frame, eligibility={"age": {"range": [22, 100]}}).results["flow"]
    assert (flow["screened"], flow["excluded"], flow["eligible"]) == (None, None, 298)


def test_a_validation_resumes_and_can_be_finished_without_a_lost_site(tmp_path):
    frame = cohort(600, 3)
    consortium, journal = consortium_of(frame), Journal(tmp_path / "journal", "a run")
    link = DirectLink(consortium)

    def interrupt(progress):
        if progress.exchanges == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        conduct(consortium.proposal, link, journal, interrupt, given=trained())
    del link.sites["s0-2"]
    done = conduct(consortium.proposal, link, journal, without=["s0-2"], given=trained())
    journal.close()
    left, found = frame[frame.site != "s0-2"], done.results["metrics"]["logistic"]["external"]
    auc = roc_auc_score(left.truth, log_odds(trained(), left))
    assert (found["death"]["patients"], found["death"]["auc"]) == (
        400,
        pytest.approx(auc, abs=2e-3),
    )
    with pytest.raises(HepafedError, match="too few sites"):
        consortium.proposal.require_dispensable(list(consortium.patients))


def test_the_study_file_may_order_and_label_things_otherwise_and_add_its_own():
    frame = cohort(400, 1)
    variables = {
        "score": {"type": "number", "range": [-9, 9], "input": False},
        "sex": {"type": "category", "levels": ["m", "f"], "label": "Sex"},
        "bili": {"type": "number", "range": [0.5, 2000], "unit": "µmol/l"},
    }
    comparators = {"old": {"variable": "score", "higher": "worse"}}
    results = validated(trained(), frame, variables=variables, comparators=comparators).results
    assert results["calibration"] == validated(trained(), frame).results["calibration"]
    auc = results["comparators"]["old"]["external"]["death"]["auc"]
    assert auc == pytest.approx(roc_auc_score(frame.truth, frame.score), abs=0.003)


@pytest.mark.parametrize(
    ("section", "name", "change", "message"),
    [
        ("variables", "bili", {"unit": "mg/dL"}, "takes it in umol/L, and not in mg/dL"),
        ("variables", "bili", {"range": [0, 1000]}, r"range, which must stay \[1, 1000\]"),
        ("variables", "sex", {"levels": ["F", "M", "X"]}, "knows F or M, and not 'X'"),
        ("outcomes", "death", {"horizon": 5}, "predicts it by 3 years"),
    ],
)
def test_a_study_that_the_model_would_misread_is_refused(section, name, change, message):
    document = {"name": "second", section: {name: DECLARED[section][name] | change}}
    with pytest.raises(HepafedError, match=message):
        validating(document, trained(), "the study")


def test_another_unit_of_time_or_another_outcome_is_refused():
    with pytest.raises(HepafedError, match="by 3 years"):
        validating({"name": "second", "data": {"time_unit": "days"}}, trained(), "the study")
    with pytest.raises(HepafedError, match="predicts 'death', so declare it"):
        validating(DECLARED | {"outcomes": {"dead": DECLARED["outcomes"]["death"]}}, trained(), "")


@pytest.mark.slow
@pytest.mark.parametrize(("published", "sites"), [(False, 3), (True, 3), (False, 1), (True, 2)])
def test_no_sum_of_a_validation_describes_a_few_patients(published, sites):
    sections = {"comparison": None, "validation": {"held_out": [], "recalibrate": "slope"}}
    sections["eligibility"] = {"age": {"range": [18, 85]}}
    terms = [
        {"variable": "age", "coefficient": 0.08, "add": -60},
        {"variable": "cause", "coefficient": 1.0, "levels": ["fluke"]},
    ]
    equations = {"death": {"baseline_survival": 0.5, "terms": terms}}
    model = {"kind": "published", "typical": {"age": 60, "cause": "viral"}, "equations": equations}
    study, bundle = awkward_study(model=model, **sections), None
    if not published:
        first = awkward_study(comparison=None)
        bundle = run_study(first, sites_of(first, awkward_table(seed=1))).bundle
        study = validating(study.model_dump(mode="json"), bundle, "the study")
    patients = sites_of(study, awkward_table(size=75, sites=sites))
    plan, seen = recorded(study, patients, bundle)
    faults = Terms(plan, [ask for ask, _ in seen], patients).faults()
    assert not faults, "\n".join(["", *faults])


def test_the_reports_study_file_repeats_the_validation_with_that_model_alone(tmp_path):
    frame, first = cohort(300, 1), run(published_study(), cohort(300, 1, seed=1))
    assert (
        resolved(study_from(tomllib.loads(study_file(first.bundle.study)), ""))
        == first.bundle.study
    )
    first.bundle.save(tmp_path / "model")
    done, path = validated(first.bundle, frame), tmp_path / "study.toml"
    path.write_text(study_file(done.proposal.study), encoding="utf-8")
    assert hepafed.simulate(path, frame, model=tmp_path).results == done.results
    with pytest.raises(HepafedError, match="Give its folder with --model"):
        hepafed.simulate(path, frame)
    trained().save(tmp_path / "other")
    with pytest.raises(HepafedError, match=r"\[given\] pins the model"):
        hepafed.simulate(path, frame, model=tmp_path / "other")


def test_a_regression_runs_beside_a_validation_at_three_sites_and_is_left_out_at_two():
    regressions = {"main": {"outcome": "death", "covariates": ["age"]}}
    done = validated(trained(), cohort(300, 3), regressions=regressions)
    assert done.results["regressions"]["main"]["terms"]["age"]["ratio"] > 1
    done = validated(trained(), cohort(300, 2), regressions=regressions)
    assert "regressions" not in done.results
    assert any("regression in the study file was left out" in str(f.parts) for f in done.findings)
