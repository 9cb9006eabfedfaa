import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.stock_graph import StockGraph
from hepafed_shared.analyses.outcome_map import OutcomeMap
from hepafed_shared.models.neural.gradients import Bounds, gradient_sum
from hepafed_shared.models.neural.network import network_of
from hepafed_shared.models.state import Encoding
from hepafed_simulation.pooled import pool, train_pooled
from tests.support.direct import run_study
from tests.support.graphs import graph_frame, graph_study
from tests.support.models import tensors
from tests.support.studies import sites_of


@pytest.fixture(scope="module")
def trained():
    model = {
        "dropout": 0,
        "positive_weights": {"z": 10},
        "influence_weight": 5,
        "linear_path": True,
    }
    study = graph_study(model=model, training={"rounds": 20, "start": "scratch"})
    sites = sites_of(study, graph_frame())
    return run_study(study, sites).bundle, pool(study, sites)


@pytest.fixture
def batch(trained):
    bundle, rows = trained
    network, features, labels = tensors(rows, bundle.model.encoding, "graph", "fit")
    weights = torch.tensor(bundle.model.fitted["graph"].weights)
    weights += 0.2 * torch.randn(len(weights), generator=torch.Generator().manual_seed(0))
    return network, weights, features[:60], labels[:60]


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_clipped_sums_match_opacus_on_the_stock_network(batch):
    network, weights, features, labels = batch
    stock = StockGraph(network, weights)
    logits = GradSampleModule(stock, loss_reduction="sum")(features)
    torch.testing.assert_close(logits, network.evaluate(weights.numpy(), features))
    stock.loss(logits, labels, features).backward()
    samples = (p.grad_sample.reshape(len(features), len(p), -1) for p in stock.parameters())
    each = torch.cat([sample.mT.flatten(1) for sample in samples], 1)

    paths = each.tensor_split([network.linear_size], dim=1)
    norms = [path.norm(dim=1) for path in paths]
    bounds = Bounds(*(float(own.median()) for own in norms))
    scales = [(bound / own).clamp(max=1) for bound, own in zip(bounds, norms, strict=True)]
    clipped = torch.cat([scale @ path for scale, path in zip(scales, paths, strict=True)])
    for limits, expected in ((None, each.sum(0)), (bounds, clipped)):
        ours, _ = gradient_sum(network, weights, features, labels, np.random.default_rng(0), limits)
        assert (ours - expected).norm() <= 2e-4 * expected.norm()


def test_an_empty_batch_has_a_gradient_of_zero(batch):
    network, weights, features, labels = batch
    total, _ = gradient_sum(
        network, weights, features[:0], labels[:0], np.random.default_rng(0), Bounds(1, 1)
    )
    assert total.shape == weights.shape
    assert not total.any()


def test_the_loss_is_equation_12_with_a_floor(trained):
    bundle, rows = trained
    network, features, _ = tensors(rows, bundle.model.encoding, "graph", "fit")
    values, zeros = rows.of("fit").values, torch.zeros(len(features), 3)
    influence = network.graphs.influence[network.layout.group_of(values)]
    weight = 1 + 5 * np.einsum("pn,pn->p", values[["a", "b", "c"]], influence[..., 0])
    losses = network.losses(zeros, zeros, features).numpy() / np.log(2)
    np.testing.assert_allclose(losses[:, 0], np.maximum(weight, 0.1), rtol=1e-5)
    np.testing.assert_allclose(losses[:, 1], 1, rtol=1e-5)  # Death is not weighted.

    context = bundle.model.encoding.context
    negative = context | {"influence": -np.ones_like(context["influence"])}
    encoding = Encoding(preprocessing=bundle.model.encoding.preprocessing, context=negative)
    assert network_of(bundle.study, encoding, "graph").losses(zeros, zeros, features).min() > 0.06


def test_a_present_condition_stays_above_zero_and_grows_with_its_duration(trained):
    bundle, rows = trained
    network = network_of(bundle.study, bundle.model.encoding, "graph")
    values = rows.of("fit").values[:3].assign(age=50, sex=0, a=1, b=1, c=0, a_years=[0, 4, 12])
    chronicity = network.features(values)[:, -3:]
    assert 0 < chronicity[0, 0] < chronicity[1, 0] < 1 < chronicity[2, 0]
    assert chronicity[:, 1:].tolist() == [[1, 0]] * 3
    assert (network.patient_edges(values)[1] > 0).sum() == 2
    removed = network.layout.without(values, "a")
    assert not network.features(removed)[:, [-6, -3]].any()
    assert not network.patient_edges(removed).any()


@pytest.mark.parametrize(
    "change",
    [{"vectors": np.zeros((2, 3, 4))}, {"own": np.full(7, np.nan)}, {"edges": np.zeros(1)}],
)
def test_graphs_of_another_shape_are_refused(trained, change):
    bundle, _ = trained
    own = bundle.model.encoding
    crafted = Encoding(preprocessing=own.preprocessing, context=own.context | change)
    with pytest.raises(ValueError, match="the graphs"):
        network_of(bundle.study, crafted, "graph")


def test_the_deep_path_learns_what_a_logistic_model_cannot():
    frame = graph_frame(3000)
    frame["y"] = frame.a ^ frame.b
    study = graph_study(training={"rounds": 60, "learning_rate": 0.01}, model={"dropout": 0.1})
    rows = pool(study, sites_of(study, frame))
    model, labels = train_pooled(rows), rows.of("internal").labels["y"]
    graph, logistic = (
        roc_auc_score(labels, model.logits(rows, kind, "internal")[:, 0]) for kind in study.kinds
    )
    assert graph > 0.99
    assert logistic < 0.85


def test_the_outcome_map_is_scikit_learns_on_the_pooled_rows(trained):
    bundle, rows = trained
    found, names = OutcomeMap.of(bundle.results), bundle.study.predicted
    risks, labels = (
        expit(bundle.model.logits(rows, "graph", "training")),
        rows.of("training").labels,
    )
    np.testing.assert_allclose(list(found.medians.values()), np.median(risks, 0), rtol=0.04)
    patient = dict(zip(names, risks[0], strict=True))
    for index, name in enumerate(names):
        known, x = labels[name].notna(), np.delete(risks, index, 1)
        stacker = LogisticRegression(tol=1e-9).fit(x[known], labels[name][known])
        coefficients = found.stackers[name].coefficients
        np.testing.assert_allclose(list(coefficients.values()), stacker.coef_[0], atol=0.007)
        source = next(iter(coefficients))
        before, after = stacker.predict_proba([x[0], [found.medians[source], x[0, 1]]])[:, 1]
        assert found.shifts(patient)[source, name] == pytest.approx(after - before, abs=0.003)


def test_under_privacy_the_graphs_are_charged_and_the_map_is_left_out():
    study = graph_study(privacy={"epsilon": 3.0})
    sites = sites_of(study, graph_frame())
    bundle = run_study(study, sites).bundle
    assert bundle.results["privacy"]["epsilon"] <= 3
    assert "privacy budget" in OutcomeMap.of(bundle.results)
    exact = train_pooled(pool(graph_study(), sites)).encoding.context["influence"]
    assert abs(bundle.model.encoding.context["influence"] - exact).max() > 0.02
