"""A site under the eyes of a coordinator who sends it requests by hand."""

import re
import sqlite3
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from hepafed_client.site.ledger import Ledger
from hepafed_client.site.policy import Policy
from hepafed_client.site.site import Site
from hepafed_client.site.vetting import RefusalError, read
from hepafed_server.conduct import conduct
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.cohorts import Count
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.neural.update import Update
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.models.state import Fitted
from hepafed_shared.privacy.accounting import epsilon
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.query import RandomSource
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.protocol.wire import Code, Reply
from hepafed_shared.study.proposal import Proposal
from hepafed_simulation.consortium import Consortium
from tests.shared.privacy.test_budget import independent_epsilon
from tests.support.direct import DirectLink
from tests.support.models import random_model, request, words
from tests.support.studies import TINY_NETWORK, network_study, sites_of, small_frame

PRIVATE = {"epsilon": 2.0}
COUNT = Count(cohort="training")


def consortium_of(sizes=(60, 50, 40), **sections):
    study = network_study(**sections)
    return Consortium.of(study, sites_of(study, small_frame(sizes)))


def update_of(consortium, seed=0):
    study = consortium.proposal.study
    model = random_model(study, consortium.patients["a"], seed)
    return Update(model=model, sampling_rate=study.training.sampling_rate or 1.0)


def on_disk(consortium, path, **options):
    secret = consortium.secrets["a"]
    return Site("a", secret, Ledger(path, secret), lambda _: consortium.patients["a"], **options)


def summed(consortium, packed):
    return sum(words(consortium.site(name).reply([packed[name]])) for name in packed)


@pytest.mark.parametrize(
    ("error", "code"), [(HepafedError, Code.DATA_CHANGED), (MemoryError, Code.FAILED)]
)
def test_a_site_opens_its_approved_study_once_before_it_is_asked(error, code):
    consortium, loads = consortium_of(), []
    secret = consortium.secrets["a"]

    def data(proposal):
        loads.append(proposal)
        raise error("the snapshot cannot be read")

    ledger = consortium.site("a").ledger
    site = Site("a", secret, ledger, data)
    site.get_ready()
    site.get_ready()
    assert loads == [consortium.proposal]
    assert not ledger.used(consortium.proposal.fingerprint)
    reply = site.reply([request(consortium.proposal, 1, "training", update_of(consortium))])
    assert reply.code == code


def test_masks_cancel_only_when_all_sites_are_sent_the_same_weights():
    consortium = consortium_of(privacy={"min_cell": 1})
    same, other = (
        request(consortium.proposal, 1, "training", update_of(consortium, s)) for s in (0, 1)
    )
    honest = summed(consortium, {"a": same, "b": same, "c": same}).view(np.int64)
    split = summed(consortium, {"a": same, "b": same, "c": other}).view(np.int64)
    assert np.abs(honest).max() < 2**34
    assert np.median(np.abs(split)) > 2**60
    assert np.abs(split).min() > 2**44


@pytest.mark.parametrize(
    ("noise", "colluders", "inflation"),
    [("shared", 1, 5 / 4), ("shared", 3, 5 / 2), ("per-site", 1, 5)],
)
def test_the_noise_in_a_sum_is_normal_with_the_stated_variance(noise, colluders, inflation):
    consortium = consortium_of(
        (20,) * 5,
        model={"widths": [16, 32, 64], "head": 64, "dropout": 0},
        training={"sampling_rate": 1.0, "augmentation": 0},
        privacy=PRIVATE | {"noise": noise, "colluders": colluders},
    )
    proposal, update = consortium.proposal, update_of(consortium)
    study, sites = proposal.study, proposal.roles.training
    plan, chance = (
        plan_of(study, proposal.roles),
        RandomSource(np.random.default_rng(), lambda v: v),
    )
    total = summed(consortium, dict.fromkeys(sites, request(proposal, 1, "training", update)))
    exact = sum(update.answer(Rows(study, own), chance) for own in consortium.patients.values())
    error = fixed_point.decode(total, plan.encoding(Ask("training", update, sites)).step) - exact
    stated = plan.multipliers["training"] * update.sensitivity(study) * inflation**0.5
    assert error.std() == pytest.approx(stated, rel=0.01)
    assert stats.kstest(error / stated, "norm").pvalue > 1e-3


@pytest.mark.parametrize("scale", [1e30, np.nan])
def test_overflowing_weights_and_empty_samples_are_answered_and_charged(scale):
    training = {"sampling_rate": 0.02}
    consortium = consortium_of((30, 1, 30), model=TINY_NETWORK, training=training, privacy=PRIVATE)
    model = update_of(consortium).model
    fitted = {k: Fitted(weights=f.weights * scale, heads=f.heads) for k, f in model.fitted.items()}
    update = Update(model=RiskModel(encoding=model.encoding, fitted=fitted), sampling_rate=0.02)
    for name in "ab":
        site = consortium.site(name)
        for number in range(1, 5):
            assert (
                site.reply([request(consortium.proposal, number, "training", update)]).code == "ok"
            )
        assert len(site.ledger.charges()) == 4


def test_the_last_query_again_gets_the_same_bytes_at_no_cost_and_a_used_number_no_other(tmp_path):
    consortium = consortium_of(privacy=PRIVATE)
    proposal, site = consortium.proposal, on_disk(consortium, tmp_path / "ledger")
    site.approve(proposal)
    asked = [request(proposal, n, "training", update_of(consortium, n)) for n in (1, 2)]
    replies = [site.reply([packed]) for packed in asked]
    restarted = on_disk(consortium, tmp_path / "ledger")
    assert [restarted.reply([packed]) for packed in asked] == [Reply(Code.NUMBER_USED), replies[1]]
    other = request(proposal, 1, "training", update_of(consortium, 9))
    assert restarted.reply([other]) == Reply(Code.NUMBER_USED)
    assert len(restarted.ledger.charges()) == 2


CRASH = """
import os, signal, sys
from pathlib import Path
from tests.client.test_site import *
consortium = consortium_of(privacy=PRIVATE)
site = on_disk(consortium, Path(sys.argv[1]))
site.approve(consortium.proposal)
import hepafed_client.site.site
hepafed_client.site.site.Reply = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
site.reply([request(consortium.proposal, 1, "training count", COUNT)])
"""


@pytest.mark.slow
def test_a_crash_between_charge_and_send_loses_no_charge(tmp_path, pytestconfig):
    command = [sys.executable, "-c", CRASH, tmp_path / "ledger"]
    assert subprocess.run(command, cwd=pytestconfig.rootpath, check=False).returncode == -9
    consortium = consortium_of(privacy=PRIVATE)
    site = on_disk(consortium, tmp_path / "ledger")
    assert len(charged := site.ledger.charges()) == 1
    assert site.reply([request(consortium.proposal, 1, "training count", COUNT)]).code == "ok"
    assert site.ledger.charges() == charged
    site.ledger.verify()


def test_only_the_planned_queries_are_answered():
    consortium = consortium_of((30,) * 4, privacy=PRIVATE)
    proposal, site, update = consortium.proposal, consortium.site("a"), update_of(consortium)
    unsampled = Update(model=update.model, sampling_rate=1.0)
    stranger = Proposal.of(proposal.study, proposal.roster, run="another")
    for packed, code in [
        (request(stranger, 1, "training count", COUNT), Code.NOT_APPROVED),
        (request(proposal, 1, "everything", COUNT), Code.NOT_PLANNED),
        (request(proposal, 1, "training count", Count(cohort="tuning")), Code.NOT_PLANNED),
        (request(proposal, 1, "training", unsampled), Code.NOT_PLANNED),
        (request(proposal, 1, "training", update, ("a", "b")), Code.NOT_PLANNED),
        (request(proposal, 1, "training", update, ("a", "b", "c")), Code.NOT_PLANNED),
        (request(proposal, 1, "training count", update), Code.MALFORMED),
        (b"not a request", Code.MALFORMED),
    ]:
        assert site.reply([packed]) == Reply(code)
    assert not site.ledger.charges()
    assert site.reply([request(proposal, 1, "training count", COUNT)]).code == "ok"
    assert site.reply([request(proposal, 2, "training count", COUNT)]) == Reply(Code.NOT_PLANNED)
    events = [entry.fields["event"] for entry in site.ledger.audit.entries()]
    assert events == ["approved", *["refused"] * 8, "charged", "released", "refused"]


def test_changed_data_and_a_revoked_study_are_refused():
    consortium = consortium_of()
    secret, held = consortium.secrets["a"], [consortium.patients["a"]]
    site = Site("a", secret, Ledger(None, secret), lambda _: held[-1])
    site.approve(consortium.proposal)
    packed = request(consortium.proposal, 1, "training count", COUNT)
    held.append(held[0].take(np.arange(60)[::-1]))
    assert site.reply([packed]).code == "ok"
    held.append(held[0].take(np.arange(59)))
    assert site.reply([packed]) == Reply(Code.DATA_CHANGED)
    with pytest.raises(RefusalError, match="begun on other data"):
        site.approve(consortium.proposal)
    held.pop()
    with site.ledger.writing():
        site.ledger.end(consortium.proposal.fingerprint, "revoked")
    assert site.reply([packed]) == Reply(Code.NOT_APPROVED)


def test_a_lifetime_budget_spans_studies_and_is_refused_before_any_site_spends(tmp_path):
    first = consortium_of(privacy=PRIVATE)
    second = replace(
        first, proposal=Proposal.of(first.proposal.study, first.proposal.roster, "again")
    )
    link = DirectLink(first)
    link.sites["a"] = on_disk(first, tmp_path / "ledger", policy=Policy(lifetime_epsilon=2.5))
    link.sites["a"].approve(first.proposal)
    reported = conduct(first.proposal, link, Journal(None, "")).results["privacy"]["epsilon"]
    assert epsilon(link.sites["a"].ledger.charges(), 1e-5) == pytest.approx(reported, abs=1e-4)

    link = DirectLink(second)
    link.sites["a"] = on_disk(first, tmp_path / "ledger", policy=Policy(lifetime_epsilon=2.5))
    with pytest.raises(RefusalError, match=r"past its lifetime budget of 2\.5") as refusal:
        link.sites["a"].approve(second.proposal)
    twice = independent_epsilon(link.sites["a"].ledger.charges() * 2, 1e-5)
    assert float(re.search(r"ε = ([\d.]+)", str(refusal.value))[1]) == pytest.approx(
        twice, rel=0.02
    )
    with pytest.raises(HepafedError, match="Site a has not approved"):
        conduct(second.proposal, link, Journal(None, ""))
    assert not link.sites["b"].ledger.charges()


@pytest.mark.parametrize(
    ("policy", "privacy"),
    [
        (Policy(require_dp=True), {}),
        (Policy(lifetime_epsilon=9), {}),
        (Policy(require_per_site_noise=True), PRIVATE),
        (Policy(min_colluders=2), PRIVATE),
        (Policy(min_colluders=32), {}),
        (Policy(min_cell=10), {}),
    ],
)
def test_a_policy_is_held_to(policy, privacy):
    consortium = consortium_of(privacy=privacy)
    with pytest.raises(RefusalError, match="this site requires"):
        on_disk(consortium, None, policy=policy).approve(consortium.proposal)


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE audit SET entry = replace(entry, 'released', 'refused') WHERE number = 3",
        "DELETE FROM audit WHERE number = 2",
        "DELETE FROM audit WHERE number > 3; DELETE FROM charges WHERE sequence = 2",
        "DELETE FROM charges WHERE sequence = 2",
        "UPDATE charges SET noise_multiplier = 99",
        "UPDATE reserved SET steps = NULL",
        "UPDATE approvals SET revoked = 1",
        "DELETE FROM audit; DELETE FROM charges; DELETE FROM seal; DELETE FROM answers",
    ],
)
def test_an_edited_log_or_ledger_is_detected_even_after_more_entries(tmp_path, edit):
    consortium = consortium_of(privacy=PRIVATE)
    site = on_disk(consortium, tmp_path / "ledger")
    site.approve(consortium.proposal)
    for number in (1, 2):
        site.reply([request(consortium.proposal, number, "training", update_of(consortium))])
    site.ledger.verify()
    sqlite3.connect(tmp_path / "ledger").executescript(edit)
    site.reply([b"a refusal, which adds an entry"])
    with pytest.raises(HepafedError, match=r"altered|rewritten"):
        site.ledger.verify()
    with pytest.raises(RefusalError, match=r"altered|rewritten"):
        site.approve(consortium.proposal)


def test_no_request_is_computed_before_the_whole_message_is_vetted(monkeypatch):
    consortium = consortium_of(privacy=PRIVATE)
    monkeypatch.setattr(Count, "tally", lambda query, rows: np.array([np.inf]))
    asked = [
        request(consortium.proposal, n, name, COUNT)
        for n, name in enumerate(["training count", "more"])
    ]
    assert consortium.site("a").reply(asked[:1]) == Reply(Code.DOES_NOT_FIT)
    assert consortium.site("a").reply(asked) == Reply(Code.NOT_PLANNED)


def test_a_proposal_that_was_edited_by_hand_is_refused():
    consortium = consortium_of(privacy=PRIVATE)
    a, b, c = consortium.proposal.model_dump()["roster"]
    unsampled = consortium.proposal.study.model_dump()
    unsampled["training"]["sampling_rate"] = None
    for edit in (
        {"roster": [a, b, c | {"mask_key": b["mask_key"]}]},
        {"roster": [a, b, c | {"min_cell": 10}]},
        {"roster": [a, b]},
        {"study": unsampled},
    ):
        with pytest.raises(RefusalError):
            on_disk(consortium, None).approve(
                Proposal.model_validate(consortium.proposal.model_dump() | edit)
            )


def test_a_site_far_from_the_pooled_data_warns_its_steward_before_training(caplog):
    study, frame = network_study(validation={"held_out": ["d"]}), small_frame((100,) * 4)
    frame.loc[frame.site == "d", "bilirubin"] = (frame.bilirubin / 17.1).clip(1)
    consortium, warned = Consortium.of(study, sites_of(study, frame)), {}

    def watch(progress):
        warned.setdefault(progress.stage, [record.getMessage() for record in caplog.records])

    conduct(consortium.proposal, DirectLink(consortium), Journal(None, ""), watch)
    (warning,) = warned["training"]
    assert warning.startswith("d: ")
    assert "bilirubin" in warning


@pytest.mark.parametrize("privacy", [{}, PRIVATE])
def test_all_that_the_coordinator_receives_in_a_study_is_masked(privacy):
    consortium = consortium_of((60,) * 6, validation={"held_out": ["d", "e", "f"]}, privacy=privacy)
    link = DirectLink(consortium, record=True)
    conduct(consortium.proposal, link, Journal(None, ""))
    assert {(type(reply), reply.code) for *_, reply in link.traffic} == {(Reply, Code.OK)}
    sent = [
        (each.request, vector)
        for _, message, reply in link.traffic
        for each, vector in zip(read(tuple(message)), reply.vectors, strict=True)
    ]
    wide = np.frombuffer(b"".join(vector for own, vector in sent if own.bits == 64), "<i8")
    # A plain word is below 2^52 in size. Of uniform ones, 1 in 2,048 is.
    assert (np.abs(wide) < 2**52).mean() < 0.004
    # A site's own AUC is asked of it alone, so no mask covers that answer's many zero bytes.
    summed = b"".join(vector for own, vector in sent if len(own.sites) > 1)
    assert len(summed) > 0.9 * sum(len(vector) for _, vector in sent)
    assert stats.chisquare(np.bincount(np.frombuffer(summed, np.uint8))).pvalue > 1e-3
