"""A private round travels in 32-bit words only where they are sure to hold its sum."""

import numpy as np
import pytest

from hepafed_client.site.vetting import read
from hepafed_server.programs.training import fit
from hepafed_server.transport.federation import Federation
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.models.neural.update import Update
from hepafed_shared.privacy.noise import Noise
from hepafed_simulation.consortium import Consortium
from tests.support.direct import DirectLink
from tests.support.studies import network_study, sites_of, small_frame


@pytest.mark.parametrize(
    ("patients", "privacy", "training", "bits"),
    [
        (30, {"epsilon": 3.0}, {}, 32),
        (300, {"epsilon": 3.0}, {}, 32),
        (900, {"epsilon": 3.0}, {}, 64),
        (30, {"epsilon": 0.05, "noise": "per-site"}, {}, 64),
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
    assert read(tuple(message))[0].request.bits == 8 * len(reply.vector) / terms.size == bits
    noise = 0 if training else 9 * total.noise
    np.testing.assert_allclose(total.values, signs * (3 * patients * most + noise), rtol=1e-6)
