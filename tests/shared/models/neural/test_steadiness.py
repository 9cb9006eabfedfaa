import copy

import numpy as np
import pytest
import torch

from hepafed_shared.data.loading import from_frame
from hepafed_shared.models.neural import steadiness
from hepafed_shared.models.neural.gradients import Bounds, gradient_sum, steady_sum
from hepafed_shared.protocol.rows import Rows
from tests.support.models import random_model, tensors
from tests.support.studies import TINY_NETWORK, small_frame, small_study

BOUNDS = Bounds(0.5, 0.25)


def prepared(**model):
    study = small_study(model=TINY_NETWORK | model, privacy={"epsilon": 3})
    rows = Rows(study, patients := from_frame(study, small_frame((30,))))
    model = random_model(study, patients)
    return rows, model.fitted["ai-avb"], *tensors(rows, model.encoding, "ai-avb", "fit")


@pytest.mark.parametrize("model", [{}, {"widths": [32, 64, 128], "head": 64}])
def test_a_steady_device_passes_in_silence(model, caplog):
    rows, fitted, network, features, labels = prepared(**model)
    given = network, torch.tensor(fitted.weights), features, labels
    ours, plain = (f(*given, np.random.default_rng(0), BOUNDS) for f in (steady_sum, gradient_sum))
    network.predict_cohort(fitted, rows, "fit")
    assert torch.equal(ours[0], plain[0])
    assert not caplog.messages


def test_a_device_that_fails_gives_way_to_the_cpu_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(steadiness, "_steady", lambda device, *_: device == "cpu")
    assert steadiness.placement(object(), "cuda", 3, None) == ("cpu", False)
    assert "On cuda" in caplog.text and "computed on the CPU." in caplog.text


def test_a_processor_that_rounds_by_place_takes_one_patient_at_a_time(caplog):
    rows, fitted, steady, features, labels = prepared(dropout=0)

    def logits(run, x):
        return steady.logits(run, x) * (1 + 2**-22 * (torch.arange(len(x)) % 4)[:, None])

    shaky = copy.copy(steady)
    shaky.design, shaky.logits, shaky.replayed = object(), logits, False
    weights, random = torch.tensor(fitted.weights), np.random.default_rng()
    ahead, behind = (
        steady_sum(shaky, weights, features.roll(by, 0), labels.roll(by, 0), random, BOUNDS)
        for by in (0, 1)
    )
    assert torch.equal(ahead[1].roll(1), behind[1])
    expected, _ = gradient_sum(steady, weights, features, labels, random, BOUNDS)
    torch.testing.assert_close(ahead[0].float(), expected, atol=1e-5, rtol=1e-4)
    alone = [steady.evaluate(fitted.weights, one.clone()).numpy() for one in features.split(1)]
    assert (shaky.predict_cohort(fitted, rows, "fit") == np.concatenate(alone)).all()
    assert caplog.text.count("one patient at a time") == 2
