"""Under differential privacy, nothing about a secret sample can be had for free."""

import shutil
import sqlite3
from unittest import mock

import numpy as np
import pytest

from hepafed_client.site.answering import Answerer
from hepafed_client.site.ledger import Ledger
from hepafed_server.conduct import conduct
from hepafed_server.transport.journal import Journal
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.neural import update as update_module
from hepafed_shared.models.neural.update import Update
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.query import RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.protocol.wire import Code
from tests.client.test_site import PRIVATE, consortium_of, on_disk, update_of
from tests.support.direct import DirectLink
from tests.support.models import request
from tests.support.studies import TINY_NETWORK


def private(sizes=(60, 50, 40), rate=0.2, **training):
    training = {"sampling_rate": rate, "rounds": 12, **training}
    network = TINY_NETWORK | {"dropout": 0}
    return consortium_of(sizes, model=network, training=training, privacy=PRIVATE)


@pytest.fixture
def consortium():
    return private()


@pytest.fixture
def site(consortium, tmp_path):
    (site := on_disk(consortium, tmp_path / "ledger")).approve(consortium.proposal)
    return site


@pytest.fixture
def computed():
    with mock.patch.object(Answerer, "vector", autospec=True, side_effect=Answerer.vector) as spy:
        yield spy


def step(consortium, number, update=None):
    return request(consortium.proposal, number, "training", update or update_of(consortium))


def test_only_the_kept_answer_is_repeated_and_nothing_is_computed_twice(consortium, site, computed):
    old, last = step(consortium, 1), step(consortium, 2)
    replies = [site.reply([packed]) for packed in (old, last, old, last)]
    assert [reply.code for reply in replies] == ["ok", "ok", "number-used", "ok"]
    assert replies[1] == replies[3]
    assert computed.call_count == len(site.ledger.charges()) == 2


def test_a_malformed_update_beside_a_good_one_computes_nothing(consortium, site, computed):
    model = update_of(consortium).model
    short = {k: f.model_copy(update={"weights": f.weights[1:]}) for k, f in model.fitted.items()}
    bad = Update(model=RiskModel(encoding=model.encoding, fitted=short), sampling_rate=0.2)
    assert site.reply([step(consortium, 1), step(consortium, 2, bad)]).code == Code.MALFORMED
    assert (computed.call_count, site.ledger.charges()) == (0, [])


def test_a_computation_that_fails_is_charged_and_tried_again_only_after_a_restart(
    consortium, site, computed, tmp_path
):
    real, computed.side_effect = computed.side_effect, MemoryError
    assert [site.reply([step(consortium, 1)]).code for _ in "123"] == [Code.FAILED] * 3
    assert computed.call_count == len(site.ledger.charges()) == 1
    computed.side_effect = real
    assert on_disk(consortium, tmp_path / "ledger").reply([step(consortium, 1)]).code == Code.OK
    assert len(site.ledger.charges()) == 1
    site.ledger.verify()


@pytest.mark.parametrize(("write", "times"), [("charge", 0), ("release", 1)])
def test_a_full_disk_gives_no_free_computation(consortium, site, computed, write, times):
    with mock.patch.object(Ledger, write, side_effect=sqlite3.OperationalError("disk is full")):
        assert [site.reply([step(consortium, 1)]).code for _ in "123"] == [Code.CANNOT_RECORD] * 3
    assert computed.call_count == len(site.ledger.charges()) == times
    assert site.reply([step(consortium, 1)]).code == Code.OK
    assert computed.call_count == len(site.ledger.charges()) == 1


@pytest.mark.parametrize("rate", [0.003, 0.2])
def test_every_sample_takes_the_same_work_and_the_filling_adds_nothing(monkeypatch, rate):
    consortium = private((400, 10, 10), rate, augmentation=0)
    rows, update = Rows(consortium.proposal.study, consortium.patients["a"]), update_of(consortium)
    monkeypatch.setattr(
        update_module, "steady_sum", spy := mock.Mock(wraps=update_module.steady_sum)
    )
    counts = set()
    for seed in range(6):
        timed, simulated = (
            update.answer(rows, RandomSource(np.random.default_rng(seed), lambda v: v, timed))
            for timed in (True, False)
        )
        np.testing.assert_allclose(timed, simulated, atol=1e-5)
        counts.add(timed[0])
    assert len(counts) > 2
    assert len({len(call.args[2]) for call in spy.call_args_list}) == 1


def test_a_ledger_that_was_put_back_answers_nothing_until_the_newest_returns(
    consortium, site, tmp_path
):
    link, ledger = DirectLink(consortium), tmp_path / "ledger"
    link.sites["a"] = site

    def put_back(name):
        link.sites["a"].ledger.close()
        shutil.copy(tmp_path / name, ledger)
        link.sites["a"] = on_disk(consortium, ledger)

    def meddle(progress):
        if progress.exchanges in (5, 8):
            shutil.copy(ledger, tmp_path / str(progress.exchanges))
        if progress.exchanges == 8:
            put_back("5")

    journal = Journal(tmp_path / "journal", "run")
    with pytest.raises(HepafedError, match="Site a has a ledger that lacks an answer"):
        conduct(consortium.proposal, link, journal, meddle)
    assert list(link.sites["a"].ledger.audit.entries())[-1].fields["code"] == Code.LEDGER_BEHIND
    put_back("8")
    assert conduct(consortium.proposal, link, journal).results["privacy"]["epsilon"] <= 2
