"""A private round travels in narrow words only where they are sure to hold its sum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hepafed_client.site.vetting import read
from hepafed_server.programs.training import fit
from hepafed_server.transport.federation import Federation
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.models.neural.update import Update
from hepafed_shared.privacy.noise import Noise
from hepafed_shared.protocol import fixed_point
from hepafed_simulation.consortium import Consortium
from tests.support.direct import DirectLink
from tests.support.studies import network_study, sites_of, small_frame


@pytest.mark.parametrize(
    ("patients", "privacy", "training", "bits"),
    [
        (30, {"epsilon": 3.0}, {}, 16),
        (900, {"epsilon": 3.0}, {}, 16),
        (30, {"epsilon": 0.05, "noise": "per-site"}, {}, 16),
        (300, {"epsilon": 50.0}, {}, 32),
        (3000, {"epsilon": 3.0}, {}, 64),
        (30, {"epsilon": 3.0, "noise": "per-site"}, {"local_epochs": 2}, 64),
        (30, {"min_cell": 1}, {}, 64),
    ],
)
def test_the_largest_answers_do_not_wrap(monkeypatch, patients, privacy, training, bits):
    """Every patient moves each value by the whole sensitivity, and the noise is 9 deviations."""
    study = network_study(
        privacy=privacy,
        training={"rounds": 1, "sampling_rate": 1.0} | training,
        validation={"internal_share": 0, "tuning_share": 0},
    )
    consortium = Consortium.of(study, sites_of(study, small_frame((patients,) * 3)))
    proposal, link = consortium.proposal, DirectLink(consortium, record=True)
    plan = plan_of(study := proposal.study, proposal.roles)
    program = fit(plan, plan.roles.training)
    federation = Federation(proposal.fingerprint, plan, link, Journal(None, ""))
    asks = next(program)
    while not isinstance(asks[0].query, Update):
        asks = program.send(federation._exchange(asks))

    terms, most = plan.encoding(asks[0]), min(asks[0].query.sensitivity(study), 64)
    signs = np.resize([1.0, -1.0], terms.size)
    monkeypatch.setattr(Update, "answer", lambda *_: signs * patients * most)
    monkeypatch.setattr(Noise, "draw", lambda _, __, deviation: signs * 9 * deviation / 3**0.5)
    (total,) = federation._exchange(asks[:1])
    _, message, reply = link.traffic[-1]
    assert read(tuple(message))[0].request.bits == 8 * len(reply.vectors[0]) / terms.size == bits
    noise = 0 if training else 9 * total.noise
    rounding = 3 * terms.site_noise / 16 * (bits == 16)
    expected = signs * (3 * patients * most + noise)
    np.testing.assert_allclose(total.values, expected, rtol=1e-6, atol=rounding)


def chances(answer, noise, stride):
    """Of each word from -400 to 400, where a site has this answer and this noise, both in steps."""
    drawn = np.arange(-30 * noise, 30 * noise + 1)
    weights = stats.norm.sf((abs(drawn) - 0.5) / noise) - stats.norm.sf((abs(drawn) + 0.5) / noise)
    words = fixed_point.encode(np.full(len(drawn), answer), 1, drawn * 1.0, stride).view(np.int64)
    return np.bincount(words + 400, weights, 801)


@pytest.mark.parametrize("noise", [24, 57, 200, 1001])
def test_a_sum_of_narrow_words_tells_only_the_answers_total(noise):
    """However two sites share the total, their sum has one distribution, far into its tails."""
    stride = fixed_point.stride(noise, 16)
    assert stride > 1

    def summed(first, stride):
        return np.convolve(chances(first, noise, stride), chances(7 - first, noise, stride))

    even, words = summed(0, stride), np.arange(-800, 801)
    for first in (1, 3, stride // 2, -stride - 1):
        np.testing.assert_allclose(summed(first, stride), even, rtol=1e-9, atol=1e-60)
    mean = even @ words * stride
    assert mean == pytest.approx(7)
    assert 1 <= (even @ (words * stride - mean) ** 2 / 2) ** 0.5 / noise < 1.0007
    coarse = 3 * noise | 1  # A unit past the noise would show how they share it.
    assert abs(summed(coarse // 2, coarse) - summed(0, coarse)).max() > 0.01


@given(st.floats(0, 1e12), st.sampled_from([16, 32, 64]))
def test_a_narrow_words_unit_is_at_most_an_eighth_of_the_noise(noise, bits):
    stride = fixed_point.stride(noise, bits)
    assert stride % 2 == 1
    assert stride == 1 or (bits == 16 and noise / 8 - 3 < stride <= noise / 8)
