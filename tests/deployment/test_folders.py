"""Setting up, with nothing running: folders, public files, certificates and enrolment."""

import json
import os
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepafed_server.coordinator import certificates
from hepafed_server.coordinator.folder import Coordinator
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.address import Address
from hepafed_shared.protocol.consortium.documents import Identity, printable, read_proposal
from tests.support.processes import hepafed


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" https://Study.Example.org:8443/", "study.example.org:8443"),
        ("[::1]:443", "[::1]:443"),
        ("münchen.example:1", "xn--mnchen-3ya.example:1"),
    ],
)
def test_an_address_is_read_as_people_type_it(typed, meant):
    assert str(Address.parse(typed)) == meant


@pytest.mark.parametrize(
    "address", ["example.org", ":80", "a:70000", "http://a:80", "a b:1", "me@a:1", "0.0.0.0:8443"]
)
def test_a_bad_address_makes_no_folder(tmp_path, address):
    with pytest.raises(HepafedError, match="--address"):
        hepafed("coordinator", "init", tmp_path / "lead", "--address", address)
    assert not (tmp_path / "lead").exists()


@given(st.text())
def test_no_text_can_steer_a_terminal(text):
    assert printable(text).isprintable()


def test_init_never_replaces_keys(idle):
    site = idle.sites["a"]
    before = idle.coordinator.bundle.read_bytes(), site.secret()
    with pytest.raises(HepafedError, match="left as it is"):
        hepafed("coordinator", "init", idle.lead, "--address", "localhost:1")
    site.settings_file.unlink()
    given = (
        "--name",
        "a",
        "--data",
        idle.exports["a"],
        "--invitation",
        idle.lead / "invitation.json",
    )
    with pytest.raises(HepafedError, match="left as it is"):
        hepafed("site", "init", site.path, *given)
    assert (idle.coordinator.bundle.read_bytes(), site.secret()) == before


def test_the_policy_options_reach_the_file_and_the_proposal(idle, study):
    options = "--lifetime-epsilon", 4, "--require-per-site-noise", "--min-cell", 11
    site = idle.new_site('St "Mary\'s" {1}', idle.exports["a"], *options, "--min-colluders", 2)
    policy = site.settings().policy
    assert policy.min_colluders == 2
    assert (policy.lifetime_epsilon, policy.require_per_site_noise) == (4, True)
    hepafed("coordinator", "enroll", idle.lead, site.identity_file)
    assert read_proposal(idle.propose(study(), approvers=())).study.privacy.min_cell == 11
    chosen = read_proposal(idle.propose(study(), *["--site", "A", "--site", "b", "--site", "c"]))
    assert (chosen.roles.everyone, chosen.study.privacy.min_cell) == (("a", "b", "c"), 5)


def test_enrolment_is_all_or_nothing_and_one_key_is_one_site(idle, tmp_path):
    fresh, namesake = (idle.new_site(name, idle.exports["a"]) for name in ("e", "A"))
    copy = tmp_path / "copy.json"
    Identity.read(idle.sites["a"].identity_file).model_copy(update={"name": "f"}).write(copy)
    for path, cause in (
        (namesake.identity_file, "a is enrolled with other keys"),
        (copy, "f has a key of a"),
        (idle.lead / "invitation.json", "is a hepafed invitation, and not the identity"),
        (idle.exports["a"], "is not a hepafed identity"),
    ):
        with pytest.raises(HepafedError, match=cause):
            hepafed("coordinator", "enroll", idle.lead, fresh.identity_file, path)
    assert [site.name for site in idle.coordinator.enrolled()] == list("abcd")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_proposal_survives_an_editor_but_not_an_edit(idle, study, encoding):
    path = idle.propose(study(), approvers=())
    text, proposal = path.read_text(), read_proposal(path)
    path.write_text(text, encoding, newline="\r\n")
    assert read_proposal(path).fingerprint == proposal.fingerprint
    fields = json.loads(text)
    for change, cause in (
        ({"roster": fields["roster"][:3]}, "changed after it was proposed"),
        ({"protocol": 99}, "install that release"),
    ):
        path.write_text(json.dumps(fields | change))
        with pytest.raises(HepafedError, match=cause):
            read_proposal(path)


def test_a_run_refuses_a_roster_that_is_not_enrolled(idle, study):
    proposal = idle.propose(study(), approvers=())
    hepafed("coordinator", "remove", idle.lead, "d")
    with pytest.raises(HepafedError, match="has d, not enrolled"):
        hepafed(*idle.run_arguments(proposal))


def test_an_institutions_certificate_is_checked_as_a_site_would(tmp_path):
    authority = certificates.new_authority()
    issuer, own, other = (tmp_path / name for name in ("issuer.pem", "own.pem", "other.pem"))
    issuer.write_bytes(authority)  # With its key, which must not reach the invitation.
    for path in (own, other):
        path.write_bytes(certificates.issue(authority, Address("localhost", 1)))

    def init(address, key, *more):
        given = "--address", address, "--certificate", own, "--key", key
        return hepafed("coordinator", "init", tmp_path / "lead", *given, *more)

    with pytest.raises(HepafedError, match="Pass --authority"):
        init("localhost:1", own)
    with pytest.raises(HepafedError, match="IP address mismatch"):
        init("127.0.0.1:1", own, "--authority", issuer)
    with pytest.raises(HepafedError, match="is not the key of"):
        init("localhost:1", other, "--authority", issuer)
    init("localhost:1", own, "--authority", issuer)
    assert "PRIVATE" not in (tmp_path / "lead/invitation.json").read_text()
    renewal = "--certificate", other, "--key", other, "--authority", issuer
    assert "still holds" in hepafed("coordinator", "rekey", tmp_path / "lead", *renewal)


def test_a_generated_certificate_is_renewed_under_the_same_invitation(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "SERVER_LIFE", timedelta(days=3))
        coordinator = Coordinator.create(tmp_path, "127.0.0.1:1")
    soon, invitation = coordinator.certificate_period()[1], coordinator.invitation()
    coordinator.renew()
    assert coordinator.certificate_period()[1] - soon > timedelta(days=300)
    certificates.adopt(certificates.Issued(*[coordinator.bundle] * 2, None), invitation)


def test_new_keys_survive_a_power_cut(idle, monkeypatch):
    site, synced, fsync = idle.sites["a"], {}, os.fsync

    def noting(descriptor):
        synced[os.fstat(descriptor).st_ino] = site.secret()
        fsync(descriptor)

    before = site.secret()
    monkeypatch.setattr(os, "fsync", noting)
    hepafed("site", "rekey", site.path, "--yes")
    assert synced[site.private.stat().st_ino] == site.secret() != before
