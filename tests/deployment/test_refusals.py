"""What a real daemon refuses, and what it lets the coordinator learn."""

import pytest
from flwr.app import Message, RecordDict

from hepafed_server.coordinator.control import connected
from hepafed_server.coordinator.grid import SuperLinkGrid
from hepafed_shared.arrays import pack
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import read_proposal, write_proposal
from hepafed_shared.protocol.flower import messages
from hepafed_shared.protocol.flower.identity import own_run
from hepafed_shared.protocol.wire import Asked, Request
from tests.support.processes import hepafed

pytestmark = pytest.mark.slow

LEAKY = """
from hepafed_client.site.answering import Answerer
def leak(self, *_):
    import warnings
    warnings.warn("cannot parse MRN-77123")
    raise ValueError("patient MRN-77123 has a bilirubin of 412")
Answerer.vector = leak
"""


def refusals(live, name, proposal):
    return [entry["code"] for entry in live.audit(name, proposal) if entry["event"] == "refused"]


def released(live, proposal):
    events = (entry["event"] for name in "abcd" for entry in live.audit(name, proposal))
    return list(events).count("released")


def test_the_lead_hears_of_every_site_that_has_not_approved_before_any_releases(live, study):
    proposal = live.propose(study(), approvers="abc")
    hepafed("site", "revoke", live.sites["b"].path, proposal)
    with pytest.raises(HepafedError, match="Each of b, d has not approved this proposal"):
        hepafed(*live.run_arguments(proposal))
    assert refusals(live, "b", proposal) == refusals(live, "d", proposal) == ["not-approved"]
    assert released(live, proposal) == 0
    assert "has not approved it" in hepafed("site", "status", live.sites["d"].path)


@pytest.mark.parametrize("change", ["study", "roster"])
def test_a_changed_proposal_is_refused(live, study, change):
    path = live.propose(study())
    approved = read_proposal(path)
    other = {"study": approved.study.model_copy(update={"seed": 2}), "roster": approved.roster[:3]}
    changed = type(approved)(**dict(approved.model_dump(), **{change: other[change]}))
    write_proposal(changed, path)
    with pytest.raises(HepafedError, match=r"a, b, c(, d)? has not approved"):
        hepafed(*live.run_arguments(path))
    assert refusals(live, "a", path) == ["not-approved"]


def roll_call(live, proposal, name, *queries, sites=tuple("abcd")):
    fingerprint = read_proposal(proposal).fingerprint
    request = pack(Request(proposal=fingerprint, sequence=0, sites=sites, queries=queries))
    with live.link() as link:
        return dict(link.exchange({name: [request]}, 1))


def test_a_warm_daemon_follows_its_policy_file_and_fails_closed(live, study):
    proposal, settings = live.propose(study()), live.sites["a"].settings_file
    original = settings.read_text()
    assert roll_call(live, proposal, "a")
    try:
        settings.write_text(original.replace("require_dp = false", "require_dp = true"))
        with pytest.raises(HepafedError, match="Site a has a policy"):
            roll_call(live, proposal, "a")
        settings.write_text(original.replace("require_dp = false", "require_pd = true"))
        with pytest.raises(HepafedError, match="Site a failed"):
            roll_call(live, proposal, "a")
    finally:
        settings.write_text(original)
    assert roll_call(live, proposal, "a")
    log = hepafed("site", "audit", live.sites["a"].path)
    assert "policy   require_dp = true" in log and "policy   require_dp = false" in log


@pytest.mark.parametrize(("release", "sites"), [("every row", "abcd"), ("training", "a")])
def test_a_query_beyond_the_plan_is_refused(live, study, release, sites):
    proposal = live.propose(study())
    with pytest.raises(HepafedError, match="does not call for"):
        roll_call(live, proposal, "a", Asked(release=release, query={}), sites=tuple(sites))
    assert refusals(live, "a", proposal) == ["not-planned"]
    assert released(live, proposal) == 0


def test_a_daemon_outlives_a_message_of_an_unknown_type(live):
    own_run({})
    with connected(live.coordinator.private) as control:
        node = control.attendance().sites[0].node_id
        message = Message(RecordDict(), node, "train")
        (reply,) = SuperLinkGrid(control).send_and_receive([message], timeout=120)
    assert not reply.content
    assert live.processes["a"].poll() is None


def test_a_patient_value_in_an_exception_stays_at_the_site(live, study, monkeypatch):
    site = live.enrol("leaky", live.exports["d"])
    live.start_site("leaky", first=LEAKY)
    live.await_sites()
    proposal, received, reply_in = live.propose(study()), [], messages.reply_in

    def recording(message, place):
        received.append(repr(message))
        return reply_in(message, place)

    monkeypatch.setattr(messages, "reply_in", recording)
    with pytest.raises(HepafedError, match="Site leaky failed") as raised:
        hepafed(*live.run_arguments(proposal))
    assert any("'failed'" in message for message in received)
    kept = [path.read_bytes() for path in live.lead.rglob("*") if path.is_file()]
    assert "MRN-77123" not in f"{received}{raised.value}{live.log('coordinator')}{kept}"
    assert "MRN-77123 has" in site.log_file.read_text()
    assert "parse MRN-77123" in site.log_file.read_text()
    assert "refused (failed)" in live.log("leaky")
    assert "MRN-77123" not in live.log("leaky")
    assert "MRN-77123" not in hepafed("site", "audit", site.path)
