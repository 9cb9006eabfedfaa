"""The baseline is fair only if it is the same network, and if Opacus really runs on it."""

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.stock import step
from benchmarks.stock.network import StockAiAvb
from hepafed_shared.models.distributions import fit_preprocessing
from hepafed_shared.models.state import Encoding
from hepafed_simulation import pooled
from hepafed_simulation.cohorts.avb.cohort import draw, preset
from tests.support.models import tensors


def test_the_same_weights_give_the_same_logits():
    study = pooled.centralized(preset())
    study = study.model_copy(update={"model": study.model.model_copy(update={"linear_path": True})})
    rows = pooled.pool(study, draw(1, 0.2).patients(study))
    encoding = Encoding(preprocessing=pooled.run_pooled(fit_preprocessing, rows)[0])
    network, features, _ = tensors(rows, encoding, "ai-avb", "tuning")
    weights = np.random.default_rng(0).normal(0, 0.1, network.size)
    stock = StockAiAvb(encoding.preprocessing.owners, network.heads).double().eval()
    parts = torch.tensor(weights).split([size for layer in network.layers for size in layer.sizes])
    layers = [each for each in stock.modules() if isinstance(each, nn.Conv1d | nn.Linear)]
    for layer, matrix, bias in zip(layers, parts[::2], parts[1::2], strict=True):
        shape = layer.weight.shape[::-1]
        layer.weight.data = matrix.view(shape).permute(*reversed(range(len(shape))))
        layer.bias.data = bias
    torch.testing.assert_close(
        stock(features.double()), network.evaluate(weights, features.double())
    )


@pytest.mark.parametrize("mode", [step.PLAIN, *step.MODES])
def test_each_mode_moves_every_weight(mode):
    torch.manual_seed(0)
    network = StockAiAvb([0, 1, 1, 2], heads=2)
    before = [weight.detach().clone() for weight in network.parameters()]
    step.stepper(network, mode)(torch.randn(5, 4), torch.tensor([[1, torch.nan], *[[0, 1]] * 4]))
    for old, new in zip(before, network.parameters(), strict=True):
        assert new.isfinite().all()
        assert not torch.equal(old, new)
