import copy
from functools import partial

import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from torch import nn

from hepafed_shared.data.loading import from_frame
from hepafed_shared.models.neural.gradients import Bounds, gradient_sum
from hepafed_shared.models.neural.layers import neighbours
from hepafed_shared.protocol.rows import Rows
from tests.support.models import random_model, tensors
from tests.support.studies import small_frame, small_study


class TorchLayers(nn.Module):
    """The same network over torch's own linear layers, which Opacus knows."""

    def __init__(self, network, weights):
        super().__init__()
        self.network = network
        self.linears = nn.ModuleList(nn.Linear(d.inputs, d.outputs) for d in network.layers)
        parts = iter(weights.split([size for layer in network.layers for size in layer.sizes]))
        for linear in self.linears:
            linear.weight.data = next(parts).view(linear.in_features, -1).T.clone()
            linear.bias.data = next(parts).clone()

    def forward(self, features):
        def run(layer, x):
            return self.linears[layer.index](x)

        run.dropout = lambda x, rate: x
        return self.network.logits(run, features)


def opacus_gradients(network, weights, features, labels):
    module = TorchLayers(network, weights)
    logits = GradSampleModule(module, loss_reduction="sum")(features)
    known = ~labels.isnan()
    nn.BCEWithLogitsLoss(reduction="sum")(logits[known], labels[known]).backward()
    parts = [
        (each.weight.grad_sample.mT.flatten(1), each.bias.grad_sample) for each in module.linears
    ]
    return torch.cat([part for pair in parts for part in pair], dim=1)


def prepared(kind, **model):
    study = small_study(model={"kind": kind, "linear_path": True, **model})
    patients = from_frame(study, small_frame((40,)))
    model = random_model(study, patients)
    network, features, labels = tensors(Rows(study, patients), model.encoding, kind, "fit")
    return network, torch.tensor(model.fitted[kind].weights), features, labels


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("ai-avb", {"dropout": 0}),
        ("ai-avb", {"dropout": 0, "linear_path": False}),
    ],
)
def test_sums_match_opacus_with_and_without_clipping(kind, model):
    network, weights, features, labels = prepared(kind, **model)
    each = opacus_gradients(network, weights, features, labels)
    paths = each.tensor_split([network.linear_size], dim=1)
    bounds = Bounds(*(float(path.norm(dim=1).median()) or 1.0 for path in paths))  # Half are cut.
    clipped = [
        (path * (bound / path.norm(dim=1, keepdim=True)).clamp(max=1)).sum(0)
        for path, bound in zip(paths, bounds, strict=True)
    ]
    for limits, expected in ((None, each.sum(0)), (bounds, torch.cat(clipped))):
        ours, _ = gradient_sum(network, weights, features, labels, np.random.default_rng(), limits)
        assert (ours - expected).norm() <= 2e-4 * expected.norm()


@pytest.mark.parametrize("scale", [1e-20, 1e3, 1e10, 1e19, 1e38, np.inf, np.nan])
def test_weights_that_overflow_leave_each_patient_within_the_bound(scale):
    network, weights, features, labels = prepared("ai-avb")
    random, bounds = np.random.default_rng(0), Bounds(1.0, 0.5)
    for share in (1.0, 0.01, 0.0002):
        crafted = torch.where(
            torch.tensor(random.random(len(weights))) < share, weights * scale, weights
        )
        for patient in range(4):
            one = slice(patient, patient + 1)
            total, _ = gradient_sum(network, crafted, features[one], labels[one], random, bounds)
            for path, bound in zip(total.tensor_split([network.linear_size]), bounds, strict=True):
                assert path.double().norm() <= bound


def test_a_patient_who_overflows_counts_as_zero_and_spoils_no_other():
    network, weights, features, labels = prepared("ai-avb", dropout=0)
    spoiled, bounds = features.clone(), Bounds(1.0, 0.5)
    spoiled[0] = 3e38
    total, _ = gradient_sum(network, weights, spoiled, labels, np.random.default_rng(), bounds)
    others, _ = gradient_sum(
        network, weights, features[1:], labels[1:], np.random.default_rng(), bounds
    )
    torch.testing.assert_close(total, others, atol=1e-5, rtol=1e-4)


def test_no_bit_of_a_private_score_depends_on_the_other_patients():
    """Crafted weights could magnify a last bit into a whole patient's worth of change."""
    network, weights, features, _labels = prepared("ai-avb", dropout=0)
    logits = set()
    for count in range(1, 20):
        x = features[:1].repeat(count, 1)
        logits |= {tuple(row) for row in network.evaluate(weights.numpy(), x, steady=True).tolist()}
    assert len(logits) == 1


def with_logits(logits):
    network, weights, features, labels = prepared("ai-avb")
    network, weights = copy.copy(network), weights[: network.linear_size]
    network.layers, network.size = network.layers[:1], network.linear_size
    network.design, network.rows, network.logits = object(), 4, partial(logits, network.linear)
    return network, weights, features[:3], labels[:3]


@pytest.mark.parametrize("positions", [2, 3, 4])
def test_a_layer_whose_patients_are_not_first_is_refused(positions):
    """One patient's gradient would be clipped as several patients'."""
    case = with_logits(lambda layer, run, x: run(layer, x.expand(positions, -1, -1)).sum(0))
    with pytest.raises(ValueError, match="patients must be the first dimension"):
        gradient_sum(*case, np.random.default_rng(), Bounds(1, 1))


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_padding_does_not_spoil_a_network_that_divides_by_its_input():
    case = with_logits(lambda layer, run, x: run(layer, x / x.norm(dim=1, keepdim=True)))
    total, _ = gradient_sum(*case, np.random.default_rng())
    torch.testing.assert_close(total, opacus_gradients(*case).sum(0))


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_a_network_that_declines_replay_may_let_values_steer_it():
    def steered(layer, run, x):
        levels = nn.functional.one_hot((x[:, 0] > 0).long(), 2)
        return run(layer, x * levels[:, 1:] if x.isfinite().all() else x) + run.dropout(x, 0)[:, :2]

    with pytest.raises(ValueError, match="set `replayed = False`"):
        gradient_sum(*with_logits(steered), np.random.default_rng())
    case = with_logits(steered)
    case[0].replayed = False
    total, _ = gradient_sum(*case, np.random.default_rng(), Bounds(0.1, 0))
    each = opacus_gradients(*case)
    clipped = each * (0.1 / each.norm(dim=1, keepdim=True)).clamp(max=1)
    torch.testing.assert_close(total, clipped.sum(0), rtol=1e-3, atol=1e-6)


def test_an_empty_batch_has_a_gradient_of_zero():
    network, weights, features, labels = prepared("ai-avb")
    total, _ = gradient_sum(
        network, weights, features[:0], labels[:0], np.random.default_rng(), Bounds(1, 1)
    )
    assert total.shape == weights.shape
    assert not total.any()


@pytest.mark.parametrize("dilation", [1, 3, 7])
def test_a_dense_layer_on_neighbours_is_torchs_convolution(dilation):
    torch.manual_seed(0)
    conv, x = (
        nn.Conv1d(5, 4, 3, padding=dilation, dilation=dilation),
        torch.randn(2, 5, 5).requires_grad_(),
    )
    ours = neighbours(x, dilation) @ conv.weight.permute(2, 1, 0).reshape(15, 4) + conv.bias
    torch.testing.assert_close(ours, theirs := conv(x.mT).mT)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs)))
