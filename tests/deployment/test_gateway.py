"""Who can connect to a real coordinator, to what, and what they are told when they cannot."""

import stat
import time
from contextlib import closing
from types import SimpleNamespace

import httpx
import psutil
import pytest
from flwr.app import Message, RecordDict

from hepafed_client.daemon import connection
from hepafed_client.daemon.connection import LinkError
from hepafed_client.daemon.sync import connect
from hepafed_server.coordinator.control import connected
from hepafed_server.coordinator.grid import SuperLinkGrid
from hepafed_server.coordinator.service import supervise
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.flower import messages
from hepafed_shared.protocol.flower.identity import own_run, stamp
from tests.support.processes import hepafed, until
from tests.support.wire import Wire, free_port

pytestmark = pytest.mark.slow


def test_the_coordinator_has_one_port_and_a_site_none(live):
    def ports(name):
        process = psutil.Process(live.processes[name].pid)
        sockets = [s for p in (process, *process.children(True)) for s in p.net_connections()]
        return {s.laddr.port for s in sockets if s.status == psutil.CONN_LISTEN}

    assert (ports("coordinator"), ports("a")) == ({live.port}, set())
    for private in (live.coordinator.private, live.sites["a"].private):
        assert stat.S_IMODE(private.stat().st_mode) == 0o700
        keys = [*private.glob("*.key"), *private.glob("*.pem"), *private.glob("*.db")]
        assert {stat.S_IMODE(key.stat().st_mode) for key in keys} == {0o600}


@pytest.mark.parametrize(
    "path",
    [
        *("/v1/control/list-runs", "/v1/runtime/get-nodes", "/v1/fleet/register-node"),
        *("/v1/fleet/%2e%2e/control/list-runs", "/docs", "/health"),
    ],
)
def test_only_the_fleet_api_is_served(live, path):
    invitation = live.coordinator.invitation()
    with httpx.Client(base_url=f"https://{invitation.address}", verify=invitation.trust()) as http:
        assert http.post(path).status_code == http.get(path).status_code == 404
        assert http.post("/v1/fleet/pull-messages").status_code == 401


def test_a_site_connects_only_while_it_is_enrolled(live):
    site = live.new_site("newcomer", live.exports["a"])
    assert "not enrolled. Send identity.json" in hepafed("site", "status", site.path)
    assert "not enrolled was turned away" in hepafed("coordinator", "status", live.lead)
    with connect(site) as link:
        for _ in range(2):
            with pytest.raises(LinkError, match="not enrolled"):
                link.activate()
            hepafed("coordinator", "enroll", live.lead, site.identity_file)
            link.activate()
            link.activate()  # As after a restart, which Flower alone refuses for a minute.
            hepafed("coordinator", "remove", live.lead, "newcomer")


def test_replaced_keys_shut_the_old_ones_out(live):
    site = live.enrol("rekeyed", live.exports["a"])
    with connect(site) as old:
        old.activate()
        hepafed("site", "rekey", site.path, "--yes")
        with pytest.raises(HepafedError, match="--replace"):
            hepafed("coordinator", "enroll", live.lead, site.identity_file)
        hepafed("coordinator", "enroll", live.lead, site.identity_file, "--replace")
        with pytest.raises(LinkError, match="not enrolled"):
            old.activate()
    assert "admits this site" in hepafed("site", "status", site.path)


def test_a_site_refuses_a_server_with_another_certificate(live, tmp_path):
    hepafed("coordinator", "init", tmp_path, "--address", live.coordinator.invitation().address)
    site = live.enrol("misled", live.exports["a"])
    hepafed("site", "trust", site.path, tmp_path / "invitation.json")
    assert "has another certificate" in hepafed("site", "status", site.path)
    hepafed("site", "trust", site.path, live.lead / "invitation.json")
    assert "admits this site" in hepafed("site", "status", site.path)


def test_a_wrong_address_is_named(live, tmp_path):
    hepafed("coordinator", "init", tmp_path, "--address", f"localhost:{free_port()}")
    site = live.new_site("lost", live.exports["a"], invitation=tmp_path / "invitation.json")
    assert "Nothing answers at localhost" in hepafed("site", "status", site.path)


@pytest.mark.parametrize(
    ("skew", "version", "at_site", "at_coordinator"),
    [
        (600, None, "10 minutes ahead of", "its clock is ahead of"),
        (-600, None, "10 minutes behind", "its clock is behind"),
        (120, None, "admits this site", "not connected\n"),
        (0, "0.0.1", "Install the same version", "it runs hepafed 0.0.1"),
    ],
)
def test_both_sides_name_a_wrong_clock_or_version(
    live, monkeypatch, skew, version, at_site, at_coordinator
):
    site = live.enrol("odd", live.exports["a"])
    clock = SimpleNamespace(time=lambda: time.time() + skew)
    monkeypatch.setattr(connection, "time", clock)
    monkeypatch.setattr(connection.advice, "time", clock)
    if version:
        monkeypatch.setattr(connection, "VERSION", version)
        monkeypatch.setattr(connection, "PROTOCOL", 1)
    assert at_site in hepafed("site", "status", site.path)
    assert at_coordinator in hepafed("coordinator", "status", live.lead)


def test_a_site_connects_through_its_proxy(live, monkeypatch):
    with closing(Wire(live.port, proxy=True)) as proxy:
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.setenv("NO_PROXY", "")
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.port}")
        assert "admits this site" in hepafed("site", "status", live.sites["a"].path)
    assert proxy.tunnels == [f"CONNECT {live.coordinator.invitation().address} HTTP/1.1"]


def test_an_answer_counts_only_for_the_key_that_sent_it_and_a_lost_one_is_reported(live):
    sites = [live.enrol(name, live.exports["a"]) for name in ("asked", "other")]
    own_run({})
    with (
        connect(sites[0]) as asked,
        connect(sites[1]) as other,
        connected(live.coordinator.private) as control,
    ):
        asked.activate()
        other.activate()
        grid = SuperLinkGrid(control)
        ids = grid.push_messages([messages.greeting(asked.node.node_id)])
        reply = Message(RecordDict(), reply_to=asked.pull())
        stamp(reply, "reply")
        other.push(reply)
        other.node = asked.node
        with pytest.raises(LinkError):
            other.push(reply)
        assert list(grid.pull_messages(ids)) == []
        asked.push(reply)
        assert [m.has_content() for m in grid.pull_messages(ids)] == [True]
        assert [m.has_error() for m in grid.pull_messages(ids)] == [True]


def test_a_new_certificate_and_the_size_limit_on_a_coordinator_that_is_killed(idle, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    settings, site = idle.lead / "coordinator.toml", idle.sites["a"]
    settings.write_text(settings.read_text().replace("max_message_mb = 128", "max_message_mb = 1"))
    idle.start_coordinator()

    def site_says(text):
        until(lambda: text in hepafed("site", "status", site.path), text)

    site_says("admits this site")
    with pytest.raises(HepafedError, match="running already"):
        supervise(idle.coordinator)
    with connect(site) as link, pytest.raises(LinkError, match="over the coordinator's limit"):
        link._post("push-messages", bytes(1_000_001))
    assert "over max_message_mb" in hepafed("coordinator", "status", idle.lead)

    hepafed("coordinator", "rekey", idle.lead)
    site_says("has another certificate")
    hepafed("site", "trust", site.path, idle.lead / "invitation.json")
    site_says("admits this site")

    superlink = idle.superlink()
    idle.kill("coordinator")
    until(lambda: not superlink.is_running() or superlink.status() == "zombie", "its child to end")
    assert "is not running" in hepafed("coordinator", "status", idle.lead)
