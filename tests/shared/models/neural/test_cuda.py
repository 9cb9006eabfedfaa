"""A GPU must agree with the CPU. The same studies run on the meta device where there is none."""

import numpy as np
import pytest
import torch

from hepafed_server.programs.training import fit
from hepafed_shared.models.neural.augmentation import augmented
from hepafed_shared.models.neural.gradients import Bounds, gradient_sum
from hepafed_shared.models.neural.update import Update
from hepafed_shared.protocol.query import RandomSource
from hepafed_simulation import demo, pooled
from hepafed_simulation.simulate import assemble, rehearse
from tests.support.models import tensors

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
PRIVATE = ["privacy.epsilon=3", "training.sampling_rate=0.2"]


@pytest.fixture(scope="module", params=[("avb", 0.5), ("decompensation", 0.05)], ids=lambda p: p[0])
def preset(request, tmp_path_factory):
    """Makes the preset's consortium, for two rounds, with any further settings."""
    folder, (cohort, scale) = tmp_path_factory.mktemp("preset"), request.param
    demo.synthesize(cohort, folder, scale=scale)
    paths = folder / demo.STUDY, folder / demo.SITES
    return lambda *settings, device="cpu": assemble(
        *paths, ["training.rounds=2", *settings], device
    )


def trained(consortium):
    rows = pooled.pool(pooled.centralized(consortium.proposal.study), consortium.patients)
    return pooled.run_pooled(fit, rows).model.only(rows.study.model.kind)


@pytest.mark.slow
def test_a_step_leaves_no_tensor_on_another_device(preset):
    """The meta device stands in for a GPU: mixing it with the CPU is an error too."""
    model, random = trained(consortium := preset()), np.random.default_rng(0)
    rows = pooled.pool(consortium.proposal.study, consortium.patients, "meta")
    for kind, fitted in model.fitted.items():
        network, features, labels = tensors(rows, model.encoding, kind, "tuning")
        features, labels = augmented(model.encoding.preprocessing, features, labels, 0.5, random)
        weights = torch.tensor(fitted.weights, device="meta")
        assert network.evaluate(fitted.weights, features, steady=True).is_meta
        for bounds in (None, Bounds(1, 1)):
            sums = gradient_sum(network, weights, features, labels, random, bounds)
            assert all(each.is_meta for each in sums)


@pytest.mark.slow
@pytest.mark.cuda
@needs_cuda
@pytest.mark.parametrize("settings", [[], PRIVATE])
def test_an_update_on_the_gpu_is_the_cpus(preset, settings):
    consortium, answers = preset(*settings), []
    update = Update(model=trained(consortium), sampling_rate=0.2)
    for device in ("cpu", "cuda"):
        rows = pooled.pool(consortium.proposal.study, consortium.patients, device)
        answers.append(update.answer(rows, RandomSource(np.random.default_rng(0), lambda v: v)))
    assert np.linalg.norm(answers[1] - answers[0]) <= 1e-3 * np.linalg.norm(answers[0])


@pytest.mark.slow
@pytest.mark.cuda
@needs_cuda
def test_a_private_study_on_the_gpu_repeats_to_the_bit(preset):
    first, second = (rehearse(preset(*PRIVATE, device="cuda")) for _ in range(2))
    assert first.results == second.results
    for kind, fitted in first.bundle.model.fitted.items():
        assert (fitted.weights == second.bundle.model.fitted[kind].weights).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, needs_cuda])]
)
def test_no_bit_of_a_clipped_gradient_depends_on_the_patients_place(preset, device):
    """Crafted weights could magnify a bit. The others have no labels, so they add exactly zero.

    At a few other places a blocked sum splits the patient's positions. Nothing magnifies that.
    """
    model, random = trained(consortium := preset("model.dropout=0")), np.random.default_rng(0)
    rows = pooled.pool(consortium.proposal.study, consortium.patients, device)
    for kind, fitted in model.fitted.items():
        network, features, labels = tensors(rows, model.encoding, kind, "fit")
        weights = features.new_tensor(fitted.weights + random.normal(0, 0.1, network.size))
        found = set()
        for size, place in [
            (1, 0),
            (4, 3),
            (7, 5),
            (12, 9),
            (13, 12),
            (32, 17),
            (45, 44),
            (150, 77),
        ]:
            x, y = features[:size].roll(place, 0), torch.full_like(labels[:size], torch.nan)
            y[place] = labels[0].nan_to_num()
            total, losses = gradient_sum(network, weights, x, y, random, Bounds(0.01, 0.01))
            assert total.count_nonzero() > network.size / 20
            found.add((*total.tolist(), float(losses[place])))
        assert len(found) == 1, kind
