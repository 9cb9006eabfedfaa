"""Whole studies among real processes, over TLS."""

import json
import random
import sqlite3
from contextlib import closing

import pytest

from hepafed_server.transport.grid_link import ABSENT, UNRECORDED
from hepafed_shared.errors import HepafedError
from tests.support.live import NO_SIMULATION, rounds
from tests.support.processes import hepafed, until
from tests.support.studies import TINY_NETWORK

pytestmark = pytest.mark.slow


def test_a_study_equals_its_simulation_and_leaves_no_message_behind(live, study):
    proposal = live.propose(study(model=TINY_NETWORK, validation={"held_out": ["d"]}))
    assert "Report:" in hepafed(*live.run_arguments(proposal))
    assert live.differences_from_simulation(proposal) == []

    out = proposal.with_suffix("")
    assert not [path for path in out.rglob("*") if "journal" in path.name]
    with closing(sqlite3.connect(live.coordinator.private / "superlink.db")) as database:
        for table in ("message_ins", "message_res"):
            assert database.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)
    assert "finished" in hepafed("site", "status", live.sites["a"].path)
    assert "finished already" in hepafed(*live.run_arguments(proposal))

    # Cut off in publishing, it publishes again from the journal, and asks no site anything.
    before = live.audit("a", proposal)
    (out / "results.json").unlink()
    with pytest.raises(HepafedError, match="--overwrite"):
        hepafed(*live.run_arguments(proposal))
    (out / ".publishing").touch()
    hepafed(*live.run_arguments(proposal))
    assert (out / "results.json").exists()
    assert live.audit("a", proposal) == before


def test_a_private_study_survives_every_fault_with_the_same_model_and_charges(live, study):
    proposal = live.propose(rounds(study, 80, privacy={"epsilon": 8.0}))
    chance = random.Random(4)

    def some_rounds_later():
        target = max(live.exchange_of(proposal), 0) + chance.randint(2, 8)
        until(lambda: live.exchange_of(proposal) >= target, "progress")
        assert live.coordinator.run_state().state == "running"

    live.start_run(proposal)
    some_rounds_later()
    with pytest.raises(HepafedError, match="running a study already"):
        live.kill("b")
        hepafed(*live.run_arguments(proposal))
    until(lambda: live.waiting() == {"b": ABSENT}, "the run to name b")
    for side in (("coordinator", "status", live.lead), ("site", "status", live.sites["a"].path)):
        assert "Waiting for b: not connected." in hepafed(*side)
    live.start_site("b")

    some_rounds_later()
    live.kill("run")
    assert "interrupted" in hepafed("coordinator", "status", live.lead)
    live.start_run(proposal)

    some_rounds_later()
    live.superlink().kill()

    some_rounds_later()
    live.wire.cut()
    until(live.waiting, "the run to notice")
    live.wire.mend(reset=True)

    some_rounds_later()
    with live.disk_full("c"):
        until(lambda: live.waiting() == {"c": UNRECORDED}, "the run to name c's disk")
        stuck, recorded = live.exchange_of(proposal), live.audit("c", proposal)
        assert UNRECORDED in hepafed("coordinator", "status", live.lead)
        assert (live.exchange_of(proposal), live.audit("c", proposal)) == (stuck, recorded)

    assert live.processes["run"].wait(240) == 0, live.log("run")
    assert live.differences_from_simulation(proposal) == []
    spent = json.loads((proposal.with_suffix("") / "results.json").read_text())["privacy"]
    assert 7.5 < spent["epsilon"] <= 8
    assert f"ε = {spent['epsilon']:.2f} of 8" in hepafed("site", "ledger", live.sites["b"].path)


def test_with_min_sites_training_goes_on_and_statistics_wait(live, study):
    proposal = live.propose(rounds(study, 80, training={"min_sites": 3, "check_every": 1000}))
    run = live.start_run(proposal, "--patience", 1)

    def updates(name):
        released = [e for e in live.audit(name, proposal) if e["event"] == "released"]
        return sum(query[0] == "training" for entry in released for query in entry["queries"])

    until(lambda: updates("d") >= 15, "rounds that share no exchange with a statistic", every=0.2)
    live.kill("d")
    until(lambda: live.waiting() == {"d": ABSENT} and updates("a") >= 80, "the end", 300, 0.2)
    live.start_site("d")
    assert run.wait(240) == 0, live.log("run")
    assert updates("d") < 79 < updates("a")
    assert "Waiting for d: not connected." in live.log("run")


def test_a_stock_supernode_finishes_a_study_and_only_it_runs_the_fab(live, study):
    live.enrol("stock", live.exports["d"])
    live.start_stock_node("stock")
    live.await_sites()
    # It starts a process for each message, so it is given the part with the fewest.
    proposal = live.propose(study(validation={"held_out": ["stock"]}, privacy={"epsilon": 8.0}))
    run = live.start_run(proposal)
    assert run.wait(600) == 0, live.log("run") + live.log("stock")
    assert live.differences_from_simulation(proposal) == []
    assert "as a stock SuperNode" in hepafed("coordinator", "status", live.lead)
    assert [mark.name for mark in (live.root / "marks").iterdir()] == ["flwr-stock"]


def test_a_live_study_needs_nothing_of_the_simulation(live, study):
    """The consortium's services are started with that package barred too."""
    proposal = live.propose(study(), approvers="bcd")
    for command in (
        ["site", "approve", live.sites["a"].path, proposal, "--yes"],
        live.run_arguments(proposal),
    ):
        assert live.command("run", *command, first=NO_SIMULATION).wait(240) == 0, live.log("run")
    assert "Report:" in live.log("run")
