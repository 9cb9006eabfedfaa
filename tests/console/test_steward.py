"""The steward's console does what the commands do, and only once."""

import csv
import io
import re
import sqlite3
import tomllib
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from hepafed_client.site.audit import Filter
from hepafed_client.site.ledger import Answer
from hepafed_shared.data.loading import load_site
from hepafed_shared.errors import HepafedError
from hepafed_shared.privacy.accounting import Charge, epsilon
from hepafed_shared.study.file import load_study
from tests.support.consoles import HOSTILE, LONG_NAME, deliver
from tests.support.processes import hepafed, until
from tests.support.studies import small_frame

MENDED = {"source-2": "=总胆红素", "unit-2": "mg/dL", "level-3": ["=F", "=M"]}


def logged(site, event):
    with site.ledger() as ledger:
        ledger.verify()
        return [entry.fields for entry in ledger.audit.entries(event)]


def finished(visitor, address, sign):
    """A page whose work goes on in the background."""
    return until(lambda: sign in (tab := visitor.open(address)).text and tab, sign)


def test_a_site_that_is_not_connected_is_told_what_to_do(folders, steward):
    text = finished(steward(), "/", "Not connected").text
    assert f"hepafed site start {folders.sites['a'].path}" in text
    assert "Nothing answers at" in text


def test_the_page_holds_every_word_of_the_commands_screen(folders, offer, steward):
    page = offer()
    shown = steward().open(page).text
    screen = hepafed("site", "approve", folders.sites["a"].path, "--yes").partition("Approved.")[0]
    assert re.sub(r"[\s-]", "", screen) in re.sub(r"[\s-]", "", shown)
    assert "2 keys to confirm" in shown


def test_two_tabs_and_a_double_click_approve_once(folders, offer, steward):
    page, visitor = offer(), steward()
    first, second = visitor.open(page), visitor.open(page)
    assert "Approved." in first.send("approve", confirmed="on", by="Li Na").text
    for again in (
        first.send("approve"),
        second.send("approve"),
        second.send("decline", reason="x"),
    ):
        assert "decided in another window" in again.text
    (entry,) = logged(folders.sites["a"], "approved")
    assert entry["confirmed"]
    assert entry["by"].startswith("Li Na (account ")
    assert "All known" in visitor.open(offer()).text


def test_an_old_tab_does_not_undo_a_withdrawal(folders, offer, steward):
    old, site = steward().open(offer()), folders.sites["a"]
    approved = old.send("approve", confirmed="on")
    assert "Withdrawn." in approved.send("withdraw").text
    assert "ended already" in approved.send("withdraw").text
    old.send("approve", confirmed="on")
    assert len(logged(site, "revoked")) == len(logged(site, "approved")) == 1
    assert not list((site.private / "snapshots").iterdir())


def test_approving_binds_the_proposal_and_the_data_that_were_shown(folders, offer, steward):
    page, other, site = offer(), offer(name="other"), folders.sites["a"]
    tab, export = steward().open(page), folders.exports["a"]
    export.write_text("\n".join(export.read_text().splitlines()[:-1]))
    assert "The data changed while you were reading" in tab.send("approve").text
    site.inbox.file(other[-64:]).replace(site.inbox.file(page[-64:]))
    assert "another proposal than the one that it named" in tab.send("approve").text
    assert not logged(site, "approved")


def test_a_reason_for_declining_reaches_the_lead(folders, offer, steward):
    tab = steward().open(offer())
    refused = tab.send("decline", reason="伦理" * 300)
    assert "at most 500" in refused.text
    assert "伦理" * 300 in refused.text
    assert "Declined small" in refused.send("decline", reason="尚无伦理批准").text
    deliver(folders.coordinator, folders.sites["a"])
    assert "a says: 尚无伦理批准" in hepafed("coordinator", "status", folders.lead)


def test_a_study_against_the_policy_can_be_read_and_not_approved(folders, offer, steward):
    hepafed("site", "policy", folders.sites["a"].path, "--set", "require_dp=true")
    tab = steward().open(offer())
    assert "requires differential privacy" in tab.text
    assert "What leaves" in tab.text
    assert "/approve" not in tab.html
    assert not logged(folders.sites["a"], "refused")


@pytest.mark.parametrize("sections", [{"model": {"kind": "none"}}, {"privacy": {"epsilon": 2.0}}])
def test_other_kinds_of_study_are_approved_in_the_same_way(offer, steward, sections):
    assert "Approved." in steward().open(offer(**sections)).send("approve", confirmed="on").text


def test_text_from_a_study_or_a_table_stays_text(folders, offer, steward):
    rows = pd.read_csv(folders.exports["a"]).assign(**{HOSTILE: 1})
    rows.loc[0, "sex"] = HOSTILE
    rows.to_csv(folders.exports["a"], index=False)
    page, visitor = offer(name=f"{HOSTILE}\u202e`{HOSTILE}`", population=HOSTILE), steward()
    pages = [visitor.open(address) for address in ("/", page, f"{page}/data")]
    pages += [pages[1].send("decline", reason=HOSTILE, by=HOSTILE), visitor.open("/audit")]
    for tab in pages:
        assert HOSTILE in tab.text
        assert "<img" not in tab.html
        assert "\u202e" not in tab.html


def test_choices_become_an_ordinary_mapping_file(folders, offer, steward, study):
    site, export, page = folders.sites[LONG_NAME], folders.exports[LONG_NAME], offer()
    (file := export.with_suffix(".mapping.toml")).write_text("# Ours.\nmissing = [-99]\n")
    visitor = steward(LONG_NAME)
    assert "Needs mending" in visitor.open(page).text
    tab = visitor.open(f"{page}/data")
    assert "2 problems to mend" in tab.text
    assert ", ".join(map(str, range(2, 62))) in tab.text
    checked = tab.send("check", **MENDED)
    assert "The data fits the study" in checked.text
    assert "columns" not in file.read_text()
    assert "Saved" in checked.send("save").text
    assert file.read_text().startswith("# Ours.\nmissing = [-99]\n")
    read, truth = load_site(load_study(study()), export).values, small_frame((60,), seed=3)
    np.testing.assert_allclose(read["bilirubin"], truth["bilirubin"], rtol=0.002)
    np.testing.assert_array_equal(read["sex"], truth["sex"] == "M")
    assert "0 problems" in hepafed("site", "check", site.path)
    assert "holds all of this already" in checked.send("save").text
    assert len(logged(site, "mapping")) == 1
    assert [path.name for path in export.parent.glob(".*")] == []


def test_the_unit_on_the_screen_is_kept_when_the_column_changes(folders, offer, steward):
    tab = steward(LONG_NAME).open(f"{offer()}/data").send("check", **{"unit-2": "mg/dL"})
    tab.send("save", **{"source-2": "=总胆红素"})
    saved = tomllib.loads(folders.exports[LONG_NAME].with_suffix(".mapping.toml").read_text())
    assert saved["columns"] == {"bilirubin": {"column": "总胆红素", "unit": "mg/dL"}}


def test_a_column_can_be_absent_and_a_spelling_missing(folders, offer, steward):
    tab = steward(LONG_NAME).open(f"{offer()}/data")
    saved = tab.send("save", **{"source-2": "absent", "level-3": ["=F", "missing"]})
    file = folders.exports[LONG_NAME].with_suffix(".mapping.toml")
    sex = {"levels": {"女": "F"}, "missing": ["男"]}
    assert tomllib.loads(file.read_text()) == {"absent": ["bilirubin"], "columns": {"sex": sex}}
    assert "The data fits" in saved.send("save", **MENDED).text
    assert tomllib.loads(file.read_text())["columns"]["sex"] == {"levels": {"女": "F", "男": "M"}}


def test_an_export_with_none_of_the_studys_names_can_be_mapped(folders, offer, steward):
    rows = pd.read_csv(folders.exports["a"])
    rows.add_prefix("my ").to_csv(folders.exports["a"], index=False)
    chosen = {f"source-{at}": f"=my {name}" for at, name in enumerate(rows)}
    assert "The data fits" in steward().open(f"{offer()}/data").send("save", **chosen).text


def test_a_mapping_that_is_faulty_or_stale_replaces_nothing(folders, offer, steward):
    site, page = folders.sites[LONG_NAME], offer()
    tab, file = steward(LONG_NAME).open(f"{page}/data"), folders.root / "given.toml"
    for text in ("[columns", "colums = 1"):
        refused = tab.send("save", text=text)
        assert "was not saved" in refused.text
        assert text in refused.text
    file.write_text('absent = ["bilirubin"]\n')
    hepafed("site", "mapping", site.path, file)
    assert "has changed since you opened it" in tab.send("save", **MENDED).text
    assert folders.exports[LONG_NAME].with_suffix(".mapping.toml").read_text() == file.read_text()


def test_the_mapping_of_a_read_only_export_is_kept_in_the_sites_folder(
    folders, offer, steward, monkeypatch
):
    site = folders.sites[LONG_NAME]
    monkeypatch.setattr("os.access", lambda path, mode: path != folders.exports["a"].parent)
    assert "The data fits" in steward(LONG_NAME).open(f"{offer()}/data").send("save", **MENDED).text
    assert site.settings().mapping == site.path / "mapping.toml"


def test_the_policy_is_changed_in_its_file_and_logged(folders, steward):
    site, tab = folders.sites["a"], steward().open("/policy")
    before = site.settings_file.read_text()
    assert "should be above 0" in tab.send("save", lifetime_epsilon="-1").text
    assert site.settings_file.read_text() == before
    saved = tab.send("save", lifetime_epsilon="8", min_cell="10", by="Li Na")
    assert "new identity file" in saved.text
    assert site.identity_file.read_text() == steward().open("/keys/identity.json").html
    assert set(before.splitlines()) - set(site.settings_file.read_text().splitlines()) == {
        "min_cell = 5"
    }
    assert logged(site, "policy")[-1]["changed"] == {"lifetime_epsilon": 8, "min_cell": 10}
    assert "has changed since you opened it" in tab.send("save").text
    assert "lifetime_epsilon is not set" in hepafed(
        "site", "policy", site.path, "--set", "lifetime_epsilon="
    )
    with pytest.raises(HepafedError, match="Did you mean 'min_cell'"):
        hepafed("site", "policy", site.path, "--set", "min_cel=")


def test_a_slip_in_the_settings_is_named(folders, steward):
    folders.sites["a"].settings_file.write_text("name = ")
    assert "site.toml is not valid TOML" in steward().open("/policy").text


def test_a_new_invitation_is_shown_before_it_is_trusted(folders, steward):
    site, tab = folders.sites["a"], steward().open("/keys")
    wrong = tab.send("read", {"invitation": ("identity.json", site.identity_file.read_bytes())})
    assert "is a hepafed identity, and not the invitation" in wrong.text
    hepafed("coordinator", "rekey", folders.lead)
    new = folders.coordinator.invitation()
    shown = tab.send("read", {"invitation": ("invitation.json", new.text().encode())})
    assert new.fingerprint in shown.text
    assert site.invitation() != new
    shown.send("trust")
    shown.send("trust")
    assert site.invitation() == new
    assert len(logged(site, "trusted")) == 1


def test_the_budget_is_the_accountants(folders, offer, steward):
    page, visitor, site = offer(privacy={"epsilon": 3.0}), steward(), folders.sites["a"]
    visitor.open(page).send("approve")
    with site.ledger() as ledger, ledger.writing():
        ledger.charge(Answer(page[-64:], 0, ("a", "b"), "", [("counts", Charge(4.0))]))
    tab, spent = finished(visitor, "/budget", "By study"), epsilon([Charge(4.0)], 1e-5)
    assert f"ε = {spent:.2f} of 3" in tab.text
    assert f"{logged(site, 'approved')[0]['time'][:10]}: {spent:.2f}" in tab.text
    assert "<svg" in tab.html
    assert f"Spent in all: ε = {spent:.2f}" in hepafed("site", "ledger", site.path)


def test_the_audit_log_is_paged_filtered_exported_and_verified(folders, steward):
    site, visitor = folders.sites["a"], steward()
    with site.ledger() as ledger, ledger.writing():
        for number in range(2100):
            ledger.audit.append("repeated", "ab" * 32, sequence=number)
        ledger.audit.append("declined", "cd" * 32, study="=西京", by="Li Na")
        today = ledger.audit.last().fields["time"][:10]
        assert len(ledger.audit.matching(Filter(since=today, until=today, proposal="cd"), 9)) == 1
        assert not ledger.audit.matching(Filter(until="2000-01-01"), 9)
    assert finished(visitor, "/audit", "The log is intact").html.count("<tr>") == 51
    assert "#0, the same bytes" in visitor.open("/audit", before=40).text
    for wanted in ({"event": "declined"}, {"text": "西京"}, {"text": "li na"}, {"proposal": "cd"}):
        assert visitor.open("/audit", **wanted).html.count("<tr>") == 2
    whole = visitor.open("/audit/export", format="json").html
    assert whole.count("\n") == 2102
    assert hepafed("site", "audit", site.path, "--json").startswith(whole)
    sheet = visitor.open("/audit/export", format="csv", event="declined").html
    assert [row["detail"] for row in csv.DictReader(io.StringIO(sheet))] == ["'=西京, by Li Na"]
    assert "'=西京" in hepafed("site", "audit", site.path, "--csv", "--event", "declined")
    with closing(sqlite3.connect(site.ledger_file)) as db, db:
        db.execute("UPDATE audit SET entry = 'gone' WHERE number = 2100")
    assert "cannot be read" in finished(visitor, "/audit", "altered at or before entry 2100").text
