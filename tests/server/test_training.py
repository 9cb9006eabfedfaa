import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, rel_entr
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from hepafed_server.programs.training import fit
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.data.loading import from_frame
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.neural.learner import rate_share
from hepafed_shared.models.neural.update import Update
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.plain import run_plain
from hepafed_shared.protocol.query import RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles, resolved
from hepafed_shared.study.settings import Training
from hepafed_simulation.consortium import Consortium
from tests.shared.models.neural.test_gradients import TorchLayers
from tests.support.direct import run_study
from tests.support.fitting import NUMBER, Trained, frame_of, study_of
from tests.support.models import random_model, request, tensors, words
from tests.support.studies import TINY_NETWORK, sites_of, small_frame, small_study

STILL = {"augmentation": 0, "sampling_rate": 1.0, "start": "scratch"}
EXACT = {"model": {"kind": "ai-avb", "dropout": 0, "linear_path": True}, "privacy": {"min_cell": 1}}
"""With a cell size of 1, no update is blurred."""


def flat_gradient(module):
    parts = [(each.weight.grad.T.flatten(), each.bias.grad) for each in module.linears]
    return torch.cat([part for pair in parts for part in pair]).numpy()


def flat_weights(module):
    parts = [(each.weight.data.T.flatten(), each.bias.data) for each in module.linears]
    return torch.cat([part for pair in parts for part in pair]).numpy()


def mean_loss(module, features, labels):
    known = ~labels.isnan()
    return torch.nn.BCEWithLogitsLoss(reduction="sum")(
        module(features)[known], labels[known]
    ) / len(labels)


def weights_of(completed):
    return np.concatenate([fitted.weights for fitted in completed.bundle.model.fitted.values()])


@settings(max_examples=6)
@given(st.lists(st.integers(1, 89), min_size=2, max_size=7, unique=True))
def test_a_masked_round_is_the_pooled_gradient_for_any_split_into_sites(ends):
    study = small_study(**EXACT, training=STILL)
    frame = small_frame(np.diff([0, *sorted(ends), 90]))
    pooled, consortium = from_frame(study, frame), Consortium.of(study, sites_of(study, frame))
    update = Update(model=random_model(study, pooled, spread=0.02), sampling_rate=1.0)
    packed = request(consortium.proposal, 1, "training", update)
    total = sum(words(consortium.site(name).reply([packed])) for name in consortium.patients)
    result = update.read(study, fixed_point.decode(total, fixed_point.exact_step(np.inf)))
    for kind, fitted in update.model.fitted.items():
        network, features, labels = tensors(Rows(study, pooled), update.model.encoding, kind, "fit")
        module = TorchLayers(network, torch.tensor(fitted.weights))
        mean_loss(module, features, labels).backward()
        assert result.patients == len(labels)
        assert np.abs(result.changes[kind] / result.patients + flat_gradient(module)).max() < 1e-5


@pytest.mark.parametrize("sizes", [(3, 3, 84), (30, 30, 30), (9,) * 10])
def test_a_federated_step_gives_the_weights_of_torchs_adamw_on_the_pooled_rows(sizes):
    training = STILL | {"rounds": 1, "ridge": 0, "learning_rate": 0.001, "full_rate_patients": 1}
    study = small_study(**EXACT, training=training)
    frame = small_frame(sizes)
    completed = run_study(study, sites_of(study, frame))
    model, rows = completed.bundle.model, Rows(study, from_frame(study, frame))
    network, features, labels = tensors(rows, model.encoding, "ai-avb", "fit")
    shares = np.array([head.threshold for head in model.fitted["ai-avb"].heads])
    first = network.first_weights(np.random.default_rng(study.seed), np.log(shares / (1 - shares)))
    module = TorchLayers(network, torch.tensor(first))
    groups = [
        {"params": module.linears[0].parameters(), "lr": 0.05, "weight_decay": 0},
        {"params": module.linears[1:].parameters(), "lr": 0.001, "weight_decay": 0.01},
    ]
    mean_loss(module, features, labels).backward()
    torch.optim.AdamW(groups).step()
    assert np.abs(model.fitted["ai-avb"].weights - first).max() > 0.04
    assert np.abs(model.fitted["ai-avb"].weights - flat_weights(module)).max() < 1e-5


@pytest.mark.parametrize("proximal", [0.0, 2.0])
def test_local_epochs_are_torchs_sgd_with_the_proximal_term(proximal):
    study = small_study(**EXACT, training=STILL | {"local_epochs": 4, "proximal": proximal})
    rows = Rows(study, patients := from_frame(study, small_frame()))
    update = Update(model=random_model(study, patients, spread=0.02), sampling_rate=1.0)
    result = update.read(
        study, update.answer(rows, RandomSource(np.random.default_rng(), lambda v: v))
    )
    first = update.model.fitted["ai-avb"].weights
    network, features, labels = tensors(rows, update.model.encoding, "ai-avb", "fit")
    module = TorchLayers(network, torch.tensor(first))
    start, optimizer = (
        [p.detach().clone() for p in module.parameters()],
        torch.optim.SGD(module.parameters(), 0.1),
    )
    for _ in range(4):
        optimizer.zero_grad()
        pull = sum((p - s).square().sum() for p, s in zip(module.parameters(), start, strict=True))
        (mean_loss(module, features, labels) + proximal / 2 * pull).backward()
        optimizer.step()
    assert (
        np.abs(first + result.changes["ai-avb"] / result.patients - flat_weights(module)).max()
        < 1e-5
    )


def test_the_deep_path_learns_what_logistic_regression_cannot():
    study = small_study(
        model={"kind": "ai-avb"},
        training={"rounds": 60, "batch_size": 128},
    )
    frame = small_frame((3000,))
    frame["died"] = ((frame.age > 55) ^ (frame.sex == "M")).astype(int)
    rows = Rows(study, from_frame(study, frame))
    model = run_plain(fit(plan_of(study, Roles(("a",), ())), ("a",)), {"a": rows}).model
    label = rows.of("internal").labels.death
    deep, linear = (
        roc_auc_score(label, model.logits(rows, k, "internal")[:, 0]) for k in study.kinds
    )
    assert deep > 0.9
    assert linear < 0.6


@pytest.mark.slow
def test_with_every_default_a_network_finds_interactions_through_masks_and_blur():
    def patients(size, seed):
        x = (random := np.random.default_rng(seed)).normal(size=(12, size))
        truth = 0.5 * x[0] + np.where(x[2] > 0, 1.5, -0.5) * x[1] + 0.7 * x[3] * x[7] - 1
        status = (random.random(size) < expit(truth)).astype(int)
        sites = [f"s{i % 10}" for i in range(size)]
        return frame_of(**dict(zip(variables, x, strict=True)), status=status, site=sites)

    variables = {f"x{i}": NUMBER for i in range(12)}
    study = study_of("spline", variables, model={"kind": "ai-avb"})
    trained, frame, fresh = Trained(study, patients(4000, 0)), patients(4000, 0), patients(4000, 1)
    trees = HistGradientBoostingClassifier(max_leaf_nodes=8, random_state=0)
    trees.fit(frame[list(variables)], frame.status)
    theirs = roc_auc_score(fresh.status, trees.decision_function(fresh[list(variables)]))
    ours, linear = (roc_auc_score(fresh.status, trained.log_odds(fresh, k)) for k in study.kinds)
    assert ours > theirs - 0.03 > linear + 0.05


@pytest.mark.slow
def test_in_a_small_cohort_without_interactions_a_network_stays_near_its_start():
    x = (random := np.random.default_rng(1)).normal(size=(8, 3000))
    truth = [0.8, -0.6, 0.5, 0.3, 0.2, 0, 0, 0] @ x - 1
    variables = {f"x{i}": NUMBER for i in range(8)}
    status = (random.random(3000) < expit(truth)).astype(int)
    frame = frame_of(**dict(zip(variables, x, strict=True)), status=status)
    network, spline = (
        Trained(study_of("spline", variables, model={"kind": kind}), frame[:1000])
        for kind in ("ai-avb", "spline")
    )
    ours, start = (
        rel_entr([expit(truth), expit(-truth)], [risks, 1 - risks]).sum(0)[1000:].mean()
        for risks in (network.risks(frame), spline.risks(frame))
    )
    assert ours < start + 0.005


@pytest.mark.parametrize(
    ("sections", "patients", "rounds"),
    [
        ({}, 1024, 30),
        ({}, 100, 15),
        ({}, 10_000, 60),
        ({"training": {"rounds": 70}}, 100, 70),
        ({"training": {"start": "scratch"}}, 100, 60),
        ({"training": {"sampling_rate": 0.5}, "privacy": {"epsilon": 3}}, 100, 60),
        ({"training": {"rounds": 70, "max_epochs": 4}}, 100, 4),
    ],
)
def test_a_small_cohort_takes_fewer_rounds_unless_the_study_says(sections, patients, rounds):
    study = study_of("spline", {"x": NUMBER}, model={"kind": "ai-avb"}, **sections)
    assert resolved(study).training.rounds_for(patients) == rounds


@pytest.mark.parametrize(
    "sections",
    [
        {"training": {"rounds": 15, "local_epochs": 3, "proximal": 0.1}},
        {
            "training": {"rounds": 15, "local_epochs": 1},
            "privacy": {"epsilon": 8, "noise": "per-site"},
        },
        {"training": {"rounds": 30}, "privacy": {"epsilon": 3}},
    ],
)
def test_each_way_of_training_learns_calibrated_risks(sections):
    study = small_study(model=TINY_NETWORK, **sections)
    model = run_study(study, sites_of(study, small_frame((500, 300, 200)))).bundle.model
    fresh = Rows(study, from_frame(study, small_frame((2000,), seed=1)), held_out=True)
    label, risk = (
        fresh.of("external").labels.death,
        expit(model.logits(fresh, "ai-avb", "external")[:, 0]),
    )
    assert roc_auc_score(label, risk) > 0.74  # The true risks reach 0.78.
    assert risk.mean() == pytest.approx(label.mean(), abs=0.06)


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 3}])
def test_held_out_and_internal_rows_change_no_weight_or_calibration(privacy):
    study = small_study(model=TINY_NETWORK, validation={"held_out": ["d"]}, privacy=privacy)
    frame = small_frame((60, 50, 40, 50))
    internal = Rows(study, from_frame(study, frame)).of("internal").ids
    changed = frame.iloc[:-7].copy()
    evaluated = (changed.site == "d") | changed.id.isin(internal)
    changed.loc[evaluated, ["age", "bilirubin", "died"]] = [99, np.nan, 1]
    first, second = (run_study(study, sites_of(study, rows)) for rows in (frame, changed))
    assert (weights_of(first) == weights_of(second)).all()
    assert first.bundle.model.model_dump_json() == second.bundle.model.model_dump_json()
    assert first.results["cohorts"] != second.results["cohorts"]


@pytest.mark.parametrize("patient_id", ["id", None])
def test_the_order_of_the_rows_changes_nothing(patient_id):
    study, frame = small_study(model=TINY_NETWORK, data={"patient_id": patient_id}), small_frame()
    first, second = (run_study(study, sites_of(study, rows)) for rows in (frame, frame[::-1]))
    assert (weights_of(first) == weights_of(second)).all()


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 3}])
def test_sites_of_one_patient_or_one_class_or_without_a_variable_all_work(privacy):
    study = small_study(model=TINY_NETWORK, validation={"held_out": ["e"]}, privacy=privacy)
    frame = small_frame((300, 1, 20, 20, 1))
    frame.loc[frame.site == "c", ["died", "bled"]] = 0
    frame.loc[frame.site == "d", "bilirubin"] = np.nan
    completed = run_study(study, sites_of(study, frame))
    assert np.isfinite(weights_of(completed)).all()
    assert "bilirubin" in completed.bundle.model.encoding.preprocessing.variables
    external = completed.results["metrics"]["ai-avb"]["external"]["death"]
    assert external["auc"] is None
    assert external["reason"]


def test_preprocessing_is_that_of_the_pooled_training_rows():
    study, frame = small_study(training={"max_missing": 0.2}), small_frame((200, 90, 10))
    frame.loc[frame.index % 3 == 0, "sex"] = None
    found = run_study(study, sites_of(study, frame)).bundle.model.encoding.preprocessing
    rows = frame[frame.id.isin(Rows(study, from_frame(study, frame)).of("training").ids)]
    assert found.dropped == ("sex",)
    for name, column, span in (("age", rows.age, 82), ("bilirubin", np.log(rows.bilirubin), 6.9)):
        summary = found.variables[name]
        assert summary.mean == pytest.approx(column.mean(), abs=0.005 * column.std())
        assert summary.sd == pytest.approx(column.std(ddof=0), rel=0.005)
        assert summary.median == pytest.approx(column.median(), abs=0.01 * span)
    assert (
        study.variables["ascites"].levels[found.variables["ascites"].mode] == rows.ascites.mode()[0]
    )


def test_equal_rows_without_ids_are_spread_over_the_cohorts_and_one_more_moves_no_other():
    study = small_study(data={"patient_id": None})
    frame = pd.concat([small_frame((1,))] * 1000)
    counts = [
        np.array(
            [
                Rows(study, from_frame(study, rows)).mask(c).sum()
                for c in ("fit", "tuning", "internal")
            ]
        )
        for rows in (frame, frame[1:])
    ]
    assert counts[0] == pytest.approx([720, 80, 200], abs=40)
    assert sorted(counts[0] - counts[1]) == [0, 0, 1]


def test_early_stopping_keeps_the_weights_from_before_the_network_overfitted():
    training = {
        "rounds": 200,
        "learning_rate": 0.005,
        "full_rate_patients": 1,
        "augmentation": 0,
        "patience": 3,
        "start": "scratch",
    }
    study = small_study(
        model={"kind": "ai-avb", "dropout": 0, "widths": [8, 16, 16], "linear_path": True},
        training=training,
        validation={"tuning_share": 0.6},
    )
    rows = Rows(study, from_frame(study, small_frame((200,))))
    curve = run_plain(fit(plan_of(study, Roles(("a",), ())), ("a",)), {"a": rows}).results["rounds"]
    assert curve.kept == max(curve.tuning) - 9 < 190
    assert curve.tuning[curve.kept] < curve.tuning[max(curve.tuning)]


def test_the_schedule_is_torchs_cosine_annealing_with_warm_restarts():
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 8, eta_min=0.0002)
    for done in range(20):
        assert 0.1 * rate_share(Training(restart_every=8), done, 20) == pytest.approx(
            schedule.get_last_lr()[0]
        )
        optimizer.step()
        schedule.step()


def test_a_private_network_without_rounds_has_the_risks_of_a_whole_pass():
    study = small_study(model=TINY_NETWORK, privacy={"epsilon": 50})
    sites = sites_of(study, small_frame((200,) * 3))
    completed = run_study(study, sites)
    assert "training" not in completed.results["privacy"]["budget"]["training"]
    model, rows = completed.model, Rows(study, sites["a"])
    network, features, _ = tensors(rows, model.encoding, "ai-avb", "training")
    whole = network.evaluate((fitted := model.fitted["ai-avb"]).weights, features).numpy()
    assert whole.std() > 0.3
    np.testing.assert_array_equal(network.predict_cohort(fitted, rows, "training"), whole)
    np.testing.assert_array_equal(network.predict(fitted, rows.of("training").values), whole)


def test_an_outcome_that_nobody_had_is_named():
    study, frame = small_study(), small_frame().assign(died=0)
    with pytest.raises(HepafedError, match="death cannot be learnt"):
        run_study(study, sites_of(study, frame))
