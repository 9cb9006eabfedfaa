"""What the steward is shown, and the books that they keep."""

import hashlib
import json
import re
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.data.loading import load_site
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import read_proposal, spaced
from tests.support.processes import hepafed
from tests.support.studies import small_frame


def shown(idle, name, proposal, *options, typed="y\n"):
    screen = hepafed("site", "approve", idle.sites[name].path, proposal, *options, typed=typed)
    return " ".join(screen.split())


def test_the_screen_has_every_release_and_caveat(idle, study):
    sections = {"validation": {"held_out": ["d"]}, "training": {"min_sites": 3}}
    path = idle.propose(study(name="x\x1b[2J", **sections), approvers=())
    proposal = read_proposal(path)
    screens = {name: shown(idle, name, path) for name in "ad"}
    for name, screen in screens.items():
        for release in plan_of(proposal.study, proposal.roles).releases.values():
            assert not release.reaches(name) or release.purpose.rstrip(".") in screen
        assert spaced(proposal.fingerprint) in screen
        assert idle.coordinator.invitation().address in screen
        assert "age, bilirubin, sex, ascites, died, bled" in screen
        assert "Differential privacy is OFF" in screen
        assert "x\\x1b[2J" in screen
    assert "60 patients at 1 site: 0 problems" in screens["a"]
    assert "approximate this site's own update" in screens["a"]
    assert "external cohort (alone)" in screens["d"].partition("Asked of fewer than 3 sites")[2]


def test_the_screen_says_whose_rows_count(idle, study):
    include = {"column": "sex", "values": ["F"]}
    rules = {"eligibility": {"age": {"range": [40, 70]}}, "training": {"include": include}}
    path = idle.propose(study(validation={"held_out": ["d"]}, **rules), approvers=())
    screen = shown(idle, "d", path)
    eligible = small_frame((60, 50, 40, 40)).query("site == 'd' and 40 <= age <= 70")
    women = (eligible["sex"] == "F").sum()
    assert f"Of 40 patients here, {len(eligible)} are eligible: {women} to validate" in screen
    assert "age from 40 to 70 The model uses only those whose sex is F." in screen
    assert "Ask the other stewards for their counts" in screen
    assert "by a hash of their id (id)" in shown(idle, "a", path)


def test_nothing_is_approved_without_a_yes_the_right_fingerprint_and_good_data(idle, study):
    path, export = idle.propose(study(), approvers=()), idle.exports["a"]
    with pytest.raises(HepafedError, match="Not approved"):
        shown(idle, "a", path, typed="\n")
    with pytest.raises(HepafedError, match="another fingerprint"):
        shown(idle, "a", path, "--fingerprint", "")
    export.write_text(export.read_text().replace(",F,", ",Q,", 1))
    with pytest.raises(HepafedError, match="'sex'"):
        shown(idle, "a", path)
    small_frame().to_csv(export, index=False)
    with pytest.raises(HepafedError, match="patients of 3 sites"):
        shown(idle, "a", path)
    assert "No study has been approved" in hepafed("site", "ledger", idle.sites["a"].path)
    fingerprint = spaced(read_proposal(path).fingerprint).upper()
    assert "Approved" in shown(idle, "b", path, "--fingerprint", fingerprint)


def test_a_lifetime_budget_is_reserved_freed_and_audited_across_a_change_of_keys(idle, study):
    site = idle.sites["a"]
    text = site.settings_file.read_text().replace(
        "# lifetime_epsilon = 10.0", "lifetime_epsilon=3.2"
    )
    site.settings_file.write_text(text)
    first, second = (idle.propose(study(privacy={"epsilon": 3.0}), approvers=()) for _ in "12")
    assert "of 3.2 allowed" in shown(idle, "a", first)
    with pytest.raises(HepafedError, match=r"lifetime budget of 3\.2"):
        shown(idle, "a", second)
    hepafed("site", "revoke", site.path)
    shown(idle, "a", second)
    hepafed("site", "rekey", site.path, "--yes")
    with pytest.raises(HepafedError, match="own key"):
        shown(idle, "a", second)

    link, events = "", []
    for line in hepafed("site", "audit", site.path, "--json").splitlines()[:-1]:
        record = json.loads(line)
        link = hashlib.sha256((link + record["entry"]).encode()).hexdigest()
        assert record["hash"] == link
        events.append(json.loads(record["entry"])["event"])
    assert events == [
        "policy",
        "policy",
        "approved",
        "refused",
        "revoked",
        "approved",
        "revoked",
        "refused",
    ]

    with closing(sqlite3.connect(site.private / "ledger.db")) as database, database:
        database.execute("DELETE FROM audit WHERE number = 8")
    with pytest.raises(HepafedError, match="cut short"):
        hepafed("site", "audit", site.path)
    (site.private / "ledger.db").unlink()
    with pytest.raises(HepafedError, match="would forget what was spent"):
        shown(idle, "a", second)


def test_revoke_does_not_guess_between_approvals(idle, study):
    paths, folder = [idle.propose(study(), approvers="a") for _ in "123"], idle.sites["a"].path
    with pytest.raises(HepafedError, match="Name one of these"):
        hepafed("site", "revoke", folder)
    one = read_proposal(paths[1]).fingerprint[:8]
    assert hepafed("site", "revoke", folder, one) == f"Revoked {one} small.\n"
    assert hepafed("site", "revoke", folder, "--all").count("Revoked") == 2


def test_a_later_proposal_shows_only_who_is_new_or_changed(idle, study):
    def roster(*options):
        screen = shown(idle, "a", idle.propose(study(), approvers=()), *options)
        return screen.partition("The other sites This")[2].partition("Fingerprint")[0]

    assert roster("--yes").count("New: ") == 3
    unconfirmed = roster()
    assert "New" not in unconfirmed and "never confirmed the key of: b, c, d" in unconfirmed
    assert "confirmed the key of every other site" in roster("--yes")

    idle.enrol("e", idle.exports["d"])
    hepafed("site", "rekey", idle.sites["b"].path, "--yes")
    hepafed("coordinator", "enroll", idle.lead, idle.sites["b"].identity_file, "--replace")
    later = roster()
    assert re.findall(r"- ([\w ]+: \w),", later) == ["CHANGED KEY: b", "New: e"]
    assert spaced(idle.sites["b"].secret().public_mask_key[:32]) in later
    assert "never confirmed" not in later
    hepafed("site", "revoke", idle.sites["a"].path, "--all")
    assert roster().count("New: ") == 4


def test_the_log_says_who_approved_on_which_data(idle, study):
    path, site = idle.propose(study(), approvers=()), idle.sites["a"]
    shown(idle, "a", path, "--by", "The steward")
    data = load_site(read_proposal(path).study, idle.exports["a"]).fingerprint()
    (entry,) = idle.audit("a", path)
    assert (entry["data"], entry["by"].partition(" (account ")[0]) == (data, "The steward")
    assert f"on the data {data[:16]}" in hepafed("site", "audit", site.path)


@pytest.mark.parametrize("ids", [{}, {"patient_id": None}])
def test_a_snapshot_is_the_patients_whole_and_ends_with_its_approval(idle, study, ids):
    frame = pd.read_csv(idle.exports["a"]).assign(surname="Not-in-the-study")
    frame.assign(id=frame.id + ' 甲"').to_csv(idle.exports["a"], index=False)
    path, site = idle.propose(study(data=ids), approvers="a"), idle.sites["a"]
    proposal = read_proposal(path)
    read, kept = (
        load_site(proposal.study, idle.exports["a"]),
        site.snapshots.load(proposal.fingerprint),
    )
    assert kept.fingerprint() == read.fingerprint()
    pd.testing.assert_frame_equal(kept.values, read.values)
    (file,) = (site.private / "snapshots").iterdir()
    assert b"Not-in-the-study" not in file.read_bytes()
    assert file.stat().st_mode & 0o077 == 0
    hepafed("site", "revoke", site.path)
    assert not file.exists()


def test_a_private_study_warns_a_steward_who_has_no_such_patient(idle, study):
    rules = {"eligibility": {"age": {"range": [99, 100]}}, "privacy": {"epsilon": 3.0}}
    screen = shown(idle, "a", idle.propose(study(**rules), approvers=()))
    assert "Warning: no patient here is used" in screen
    assert "spends its budget even if this is the only one" in screen


def test_a_site_can_forbid_going_on_without_it(idle, study):
    settings = (site := idle.sites["a"]).settings_file
    settings.write_text(settings.read_text().replace("left_out = false", "left_out = true"))
    with pytest.raises(HepafedError, match="send the lead its identity"):
        idle.propose(study(), approvers="a")
    hepafed("site", "identity", site.path)
    hepafed("coordinator", "enroll", idle.lead, site.identity_file)
    with pytest.raises(HepafedError, match="min_sites"):
        idle.propose(study(training={"min_sites": 3}), approvers="a")
    with pytest.raises(HepafedError, match="policy of a forbids"):
        hepafed(*idle.run_arguments(idle.propose(study(), approvers="a")), "--without", "A")
