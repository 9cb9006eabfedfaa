"""Untrained models of the small study, and requests built by hand."""

import numpy as np

from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.models.distributions import fit_preprocessing
from hepafed_shared.models.neural.network import network_of
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Encoding, Fitted, Head
from hepafed_shared.protocol.plain import run_plain
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.protocol.wire import request_bytes
from hepafed_shared.study.proposal import Roles


def random_model(study, patients, seed=0, spread=0.1):
    """Every weight is off zero, so that every layer has a gradient."""
    program = fit_preprocessing(plan_of(study, Roles(("a",), ())), ("a",))
    encoding = Encoding(preprocessing=run_plain(program, {"a": Rows(study, patients)})[0])
    random, fitted = np.random.default_rng(seed), {}
    for kind in study.kinds[:1]:
        network = network_of(study, encoding, kind)
        weights = network.first_weights(random, np.zeros(network.heads))
        weights += random.normal(0, spread, len(weights)).astype(np.float32)
        fitted[kind] = Fitted(weights=weights, heads=(Head(),) * network.heads)
    return RiskModel(encoding=encoding, fitted=fitted)


def request(proposal, sequence, release, query, sites=None):
    sites = sites or proposal.roles.training
    return request_bytes(proposal.fingerprint, sequence, sites, [Ask(release, query, sites)])


def words(reply):
    assert reply.code == "ok"
    return np.frombuffer(b"".join(reply.vectors), "<u8")


def tensors(rows, encoding, kind, cohort):
    network = network_of(rows.study, encoding, kind)
    return network, *network.tensors(rows, cohort)
