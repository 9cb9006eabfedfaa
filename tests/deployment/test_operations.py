"""What a consortium meets in months of real life, among real processes."""

import json
import shutil

import pandas as pd
import pytest

import hepafed as api
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import read_proposal
from tests.support.live import Live, clock_ahead, release, rounds, small_exports
from tests.support.processes import hepafed, until
from tests.support.simulation import run_python

pytestmark = pytest.mark.slow
PRIVATE = {"epsilon": 8.0}


def results_of(proposal):
    return json.loads((proposal.with_suffix("") / "results.json").read_text())


def snapshots(site):
    return [path.stem for path in site.private.glob("snapshots/*")]


def test_a_held_out_site_dies_for_good_in_a_private_study(live, study):
    proposal = live.propose(rounds(study, 15, validation={"held_out": ["d"]}, privacy=PRIVATE))
    out = proposal.with_suffix("")
    live.start_run(proposal)
    until(lambda: live.state_of(proposal).stage == "training", "training")
    live.kill("d")
    hepafed("coordinator", "remove", live.lead, "d")
    try:
        until(lambda: "run --without" in live.waiting().get("d", ""), "the run to name the remedy")
        assert "The model is final" in hepafed("coordinator", "status", live.lead)
        assert 0 < api.load_model(out).card.epsilon <= 8
        weights = (out / "model" / "weights.safetensors").read_bytes()
        live.kill("run")
        assert "Report:" in hepafed(*live.run_arguments(proposal), "--without", "d")
    finally:
        hepafed("coordinator", "enroll", live.lead, live.sites["d"].identity_file)
    assert (out / "model" / "weights.safetensors").read_bytes() == weights
    assert "The site d was lost" in (out / "report.html").read_text()
    assert results_of(proposal)["privacy"]["epsilon"] <= 8
    assert "released" not in [entry["event"] for entry in live.audit("d", proposal)]


def test_an_export_that_changes_and_a_patch_release_leave_a_run_alone(live, study):
    proposal, site = live.propose(rounds(study, 15, privacy=PRIVATE)), live.sites["a"]
    export, fingerprint = live.exports["a"], read_proposal(proposal).fingerprint
    original = export.read_text()
    live.start_run(proposal)
    live.reach(proposal, 5)
    live.kill("run")
    try:
        export.write_text(original[: len(original) // 2])  # As if caught in the rewriting.
        live.kill("a")
        live.start_site("a", first=release("0.1.1"))
        assert "Approved already" in hepafed("site", "approve", site.path, proposal)
        live.command("run", *live.run_arguments(proposal), first=release("0.1.2"))
        live.finish()
    finally:
        export.write_text(original)
    assert live.differences_from_simulation(proposal) == []
    until(lambda: fingerprint not in snapshots(site), "the daemon to delete its snapshot")
    assert f"{fingerprint[:8]} small: finished" in hepafed("site", "ledger", site.path)


def test_a_second_copy_of_a_sites_folder_is_refused_and_an_old_one_is_found_out(live, study):
    first, copy = live.sites["a"].path, live.root / "copy"
    shutil.copytree(first, copy)
    live.command("copy", "site", "start", copy)
    until(lambda: "Another copy" in live.log("copy"), "the copy to be refused")
    assert "Another copy of this site's folder" in hepafed("site", "status", copy)
    for side in (("site", "status", first), ("coordinator", "status", live.lead)):
        assert "a second copy of its folder" in hepafed(*side)
    assert live.status("lead")["exit"] == live.status(first)["exit"] == 3

    before = hepafed("site", "audit", copy)
    hepafed(*live.run_arguments(proposal := live.propose(study())))
    assert hepafed("site", "audit", copy) == before
    assert live.differences_from_simulation(proposal) == []

    # The copy's ledger is now an old one. It is put back, as after a failed disk.
    live.kill("copy")
    live.kill("a")
    ledger = first / "private" / "ledger.db"
    newest = ledger.read_bytes()
    try:
        shutil.copy(copy / "private" / "ledger.db", ledger)
        with pytest.raises(HepafedError, match="Restore the newest"):
            live.propose(study(), approvers="a")
        assert "The ledger lacks answers" in hepafed("site", "status", first)
    finally:
        ledger.write_bytes(newest)


@pytest.mark.parametrize(("ages", "said"), [([86, 100], "Only 1"), ([99, 100], "None")])
def test_a_study_stops_before_it_describes_the_patients_of_too_few_sites(live, study, ages, said):
    original = (export := live.exports["a"]).read_text()
    pd.read_csv(export).assign(age=90).to_csv(export, index=False)
    try:
        proposal = live.propose(study(eligibility={"age": {"range": ages}}))
    finally:
        export.write_text(original)
    with pytest.raises(HepafedError, match=f"{said} of the 4 training sites has any patient"):
        hepafed(*live.run_arguments(proposal))
    (released,) = (entry for entry in live.audit("a", proposal) if entry["event"] == "released")
    assert [query[0] for query in released["queries"]] == ["contributing sites"]


def test_a_full_disk_at_the_coordinator_gives_a_message_and_then_a_resume(live, study):
    proposal = live.propose(rounds(study, 25, privacy=PRIVATE))
    (live.root / "run.log").write_text("")
    run = live.start_run(proposal)
    live.reach(proposal, 4)
    with live.disk_full("run", room=8192):
        assert run.wait(240) == 1
    assert "make room" in live.log("run") and "Traceback" not in live.log("run")

    (live.root / "coordinator.log").write_text("")
    with live.disk_full("coordinator", room=8192):
        live.start_run(proposal)
        until(lambda: "Is the disk full?" in live.log("coordinator"), "the SuperLink to say so")
    live.finish()
    assert "Traceback" not in live.log("coordinator")
    assert live.differences_from_simulation(proposal) == []


def test_a_proposal_travels_to_the_stewards_and_their_decisions_back(live, study):
    fingerprint = "".join(hepafed("coordinator", "propose", live.lead, study()).split()[-8:])
    a, b, c, _ = (live.sites[name] for name in "abcd")
    until(c.inbox.file(fingerprint).exists, "the daemon to take it in")
    assert f"site approve DIR {fingerprint[:8]}" in hepafed("site", "status", c.path)
    assert "Approved." in hepafed("site", "approve", a.path, fingerprint[:8], typed="y\n")
    hepafed("site", "decline", b.path, "--reason", "No consent\x1b[2J")
    shown = hepafed("coordinator", "status", live.lead)
    assert "Approved (1 of 4): a." in shown and "Declined (1 of 4): b." in shown
    assert "b says: No consent\\x1b[2J" in shown

    hepafed("coordinator", "cancel", live.lead, fingerprint[:8])
    assert f"{fingerprint[:8]} small: revoked" in hepafed("site", "status", a.path)
    assert fingerprint not in snapshots(a)
    assert live.status(c.path)["waiting"] == {}


def test_queued_studies_run_in_turn_and_go_on_after_a_reboot(live, study):
    unapproved = live.propose(study(), approvers="abc")
    first, second = live.propose(rounds(study, 20)), live.propose(study())
    for proposal in (unapproved, first, second):
        hepafed("coordinator", "queue", live.lead, proposal, "--out", proposal.with_suffix(""))
    with pytest.raises(HepafedError, match="writes to"):
        hepafed("coordinator", "queue", live.lead, second, "--out", first.with_suffix(""))
    live.reach(first, 5)
    live.kill("coordinator", family=True)
    until(lambda: live.state_of(first).state == "interrupted", "the run's lock to go")
    assert (live.status("lead")["exit"], live.state_of(second).state) == (1, "queued")
    live.start_coordinator(first=live.marking)
    until(lambda: live.state_of(second).state == "finished", "both studies", 600)
    assert live.differences_from_simulation(first) == []
    assert live.state_of(unapproved).state == "queued"

    with pytest.raises(HepafedError, match="needs its journal"):
        hepafed("coordinator", "prune", live.lead, unapproved)
    assert "no journal" in hepafed("coordinator", "prune", live.lead, "--older-than", 1)
    assert read_proposal(first).fingerprint[:8] in hepafed("coordinator", "prune", live.lead)
    assert {own["journal_bytes"] for own in live.status("lead")["studies"]} == {0}
    with pytest.raises(HepafedError, match="was pruned"):
        hepafed(*live.run_arguments(first), "--overwrite")
    assert results_of(first)["fingerprint"] == read_proposal(first).fingerprint


def test_a_certificate_from_a_clock_that_was_ahead_is_issued_again(idle):
    (flag := idle.root / "ahead").touch()
    idle.start_coordinator(first=clock_ahead(flag))
    site = idle.sites["a"].path
    until(lambda: "not yet valid" in hepafed("site", "status", site), "the site to be locked out")
    assert "is valid" not in hepafed("coordinator", "status", idle.lead)
    assert idle.status("lead")["exit"] == 1
    flag.unlink()
    until(lambda: idle.status(site)["admitted"], "a new certificate")
    for name in "abcd":
        hepafed("coordinator", "remove", idle.lead, name)
    assert (idle.status("lead")["exit"], idle.status(site)["exit"]) == (0, 1)


def test_a_proxy_may_compress_and_its_body_limit_is_named(tmp_path, study, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "localhost")
    exports = small_exports(tmp_path / "data", (40, 40, 40))
    with Live(tmp_path, exports, wired=True, proxied=True) as live:
        live.proxy.limit = 2000
        live.start().start_run(live.propose(rounds(study, 2)))
        until(lambda: "HTTP 413" in str(live.waiting()), "the run to name the limit")
        for side in (
            ("coordinator", "status", live.lead),
            ("site", "status", live.sites["a"].path),
        ):
            until(lambda side=side: "client_max_body_size" in hepafed(*side), "the remedy")
        live.proxy.limit = 10**7
        live.finish()
        assert live.proxy.compressed > 30
        assert (live.status("lead")["exit"], live.status(live.sites["a"].path)["exit"]) == (0, 0)


def test_neither_service_loads_torch_before_a_study_needs_it():
    modules = "hepafed.cli, hepafed_client.daemon.service, hepafed_server.coordinator.service"
    assert run_python(f"import sys, {modules}; print('torch' in sys.modules)").stdout == "False\n"
