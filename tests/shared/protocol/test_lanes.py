"""Values that are held within limits, four to a word."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.models.neural.update import LIMIT, Update
from hepafed_shared.protocol.lanes import Lanes
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.wire import Code
from hepafed_simulation.consortium import Consortium
from tests.support.models import random_model, request, words
from tests.support.studies import network_study, sites_of, small_frame


def drawing(normal):
    return SimpleNamespace(draw=lambda count, deviation, dtype: deviation * normal)


@given(st.integers(3, 1000), st.integers(1, 9), st.integers(0, 99), st.booleans())
def test_the_sum_is_that_of_the_clipped_values_and_the_noise(sites, size, seed, shared):
    random, part = np.random.default_rng(seed), (sites - 1) ** -0.5 if shared else 1.0
    lanes = Lanes(10 ** random.uniform(-6, 6, size), sites, part)
    values, normal = random.normal(size=(2, sites, size))
    total = sum(map(lanes.encode, values * lanes.limits, map(drawing, normal)))
    expected = (values.clip(-1, 1) + part * normal).sum(0)
    rounding = (1 + 6 * part) / (32767 // sites) * (sites / 12) ** 0.5
    assert lanes.decode(total) / lanes.limits == pytest.approx(expected, abs=6 * rounding)
    assert rounding < max(0.4, part * sites**0.5 / 10)


@pytest.mark.parametrize("sites", [3, 30, 255, 1000])
def test_the_largest_values_never_reach_the_next_lane(sites):
    lanes, signs = Lanes(np.ones(8), sites, 0.5), np.array([1.0, 0, 1, 1, -1, 0, -1, 1])
    total = sum(lanes.encode(1e30 * signs, drawing(100 * signs)) for _ in range(sites))
    assert lanes.decode(total) == pytest.approx(4 * sites * signs)


@pytest.mark.parametrize("limit", [1e-5, 1e-2, 100.0])
def test_a_rounds_noise_is_as_large_as_all_that_a_site_can_add(limit):
    """Only site a has patients in the sample, so the rest of each sum is the sites' noise."""
    study = network_study(validation={"internal_share": 0, "tuning_share": 0})
    frame = small_frame((40, 1, 1))
    frame.loc[frame.site != "a", ["died", "bled"]] = np.nan
    consortium = Consortium.of(study, sites_of(study, frame))
    study, model = consortium.proposal.study, random_model(study, consortium.patients["a"])
    layers = len(Update(model=model, sampling_rate=1.0)._layers(study))
    update = Update(model=model, sampling_rate=1.0, layer_limits=(limit,) * layers)
    packed = request(consortium.proposal, 1, "training", update)
    total = sum(words(consortium.site(name).reply([packed])) for name in "abc")
    encoding = plan_of(study, consortium.proposal.roles).encoding(Ask("training", update, "abc"))
    changes = update.read(study, encoding.decode(total)).changes["ai-avb"] / limit
    assert 1.5 * 0.9 < changes.var() < 2.5 * 1.1  # Two honest sites add a variance of 1.

    misfit = update.model_copy(update={"layer_limits": (limit,) * (layers + 1)})
    reply = consortium.site("a").reply([request(consortium.proposal, 2, "training", misfit)])
    assert reply.code == Code.MALFORMED


@pytest.mark.parametrize("change", [0.5, 1e4, 1e7])
def test_the_limits_follow_changes_of_any_size(change, monkeypatch):
    """A batch of many thousands has sums of squares that no word could hold."""
    study = network_study(privacy={"min_cell": 1}, training={"rounds": 12})
    consortium = Consortium.of(study, sites_of(study, small_frame((20, 20, 20))))
    study, model = consortium.proposal.study, random_model(study, consortium.patients["a"])
    update, plan = Update(model=model, sampling_rate=1.0), plan_of(study, consortium.proposal.roles)
    monkeypatch.setattr(Update, "_train", lambda *_: np.full(update.size(study), change))
    for number in range(1, 13):
        packed = request(consortium.proposal, number, "training", update)
        total = sum(words(consortium.site(name).reply([packed])) for name in "abc")
        found = update.read(study, plan.encoding(Ask("training", update, "abc")).decode(total))
        update = update.model_copy(update={"layer_limits": found.limits})
    assert np.array(found.limits) == pytest.approx(LIMIT * 3**0.5 * change, rel=0.02)
