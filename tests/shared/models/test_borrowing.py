"""A network's start, where several outcomes learn from each other."""

import numpy as np
import pytest
from scipy.special import expit

from hepafed_shared.models.kind import risk_function
from hepafed_shared.models.neural.network import START
from hepafed_shared.models.state import Fitted
from tests.support.fitting import NUMBER, Trained, frame_of, study_of

NAMES = [f"x{i}" for i in range(12)]
SLOPES = np.array([0.6, -0.5, 0.5, 0.4, -0.4, 0.3, -0.3, 0.3, 0.2, -0.2, 0.2, 0.1])


def errors(rare_slopes, seed, *, nested=False):
    """Of each outcome's log odds against the truth: the spline model's, and then the start's."""
    x = (random := np.random.default_rng(seed)).normal(size=(2500, 12))
    truth = np.column_stack([x @ SLOPES - 1, x @ rare_slopes - 4])
    luck = random.random(truth.shape)
    if nested:  # As death by two horizons is, with weak inputs.
        truth, luck = x @ SLOPES[:, None] / 10 - [1, 1.3], luck[:, :1]
    common, rare = (luck < expit(truth)).T.astype(int)
    frame = frame_of(**dict(zip(NAMES, x.T, strict=True)), status=common, rare=rare)
    outcomes = {"rare": {"column": "rare", "positive": [1], "negative": [0]}}
    study = study_of(
        "ai-avb", dict.fromkeys(NAMES, NUMBER), outcomes=outcomes, training={"rounds": 1}
    )
    network = Trained(study, frame)
    alone = Trained(study_of("spline", dict.fromkeys(NAMES, NUMBER), outcomes=outcomes), frame)
    encoding, values = network.model.encoding, network.values(frame)
    start = Fitted(weights=encoding.context[START], heads=())
    found = (
        alone.function.predict(alone.fitted, values),
        risk_function(alone.study, encoding, "spline").predict(start, values),
    )
    return [(own - truth).var(axis=0) for own in found]


@pytest.mark.parametrize(
    ("slopes", "most"),
    [(SLOPES, 0.85), (-SLOPES, 0.85), (abs(SLOPES) * np.resize([1, 1, -1], 12), 1.1)],
)
def test_a_rare_outcome_gains_from_a_related_one_and_a_common_one_stays(slopes, most):
    alone, borrowing = np.mean([errors(slopes, seed) for seed in range(4)], axis=0)
    assert borrowing[1] < most * alone[1]
    assert borrowing[0] == pytest.approx(alone[0], rel=0.1)


def test_an_outcome_does_not_take_its_own_luck_from_one_that_shares_its_events():
    alone, borrowing = errors(SLOPES, 0, nested=True)
    assert borrowing == pytest.approx(alone, rel=0.02)
