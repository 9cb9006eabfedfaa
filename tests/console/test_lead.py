"""The lead's console does what the commands do, and only once."""

import io
import json
import shutil
import tomllib
import zipfile
from pathlib import Path

import matplotlib.figure
import pytest

from hepafed.console.lead.drafts import Draft, presets
from hepafed_server.coordinator.audit import AuditLog
from hepafed_server.coordinator.runs import Order
from hepafed_server.report.findings import Figure
from hepafed_shared.protocol.consortium.documents import read_proposal
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.simulate import rehearse
from tests.support.consoles import HOSTILE, LONG_NAME, deliver
from tests.support.processes import hepafed, until
from tests.support.studies import TINY_NETWORK, sites_of, small_frame, small_study

FIXTURES = Path(__file__).parents[1] / "fixtures"


def logged(folders, event):
    return [own for own in folders.coordinator.audit.newest() if own.event == event]


def upload(path, field="study"):
    return {field: (path.name, path.read_bytes())}


@pytest.fixture
def draft(lead, study):
    """Uploads a study, and gives its editor."""
    return lambda **sections: lead.open("/drafts").send("create", upload(study(**sections)))


def test_a_site_is_enrolled_after_its_fingerprint_is_shown(folders, lead):
    site, tab = folders.new_site(HOSTILE, folders.exports["a"]), lead.open("/sites")
    assert folders.coordinator.invitation().fingerprint in tab.text
    assert (
        lead.open("/sites/invitation.json").html == (folders.lead / "invitation.json").read_text()
    )
    wrong = tab.send("read", upload(folders.lead / "invitation.json", "identities"))
    assert "is a hepafed invitation, and not the identity" in wrong.text
    shown = tab.send("read", upload(site.identity_file, "identities"))
    assert site.identity().fingerprint in shown.text
    assert len(folders.coordinator.enrolled()) == 3
    shown.send("enrol")
    pages = [
        shown,
        shown.send("enrol"),
        lead.open("/audit"),
        lead.open("/sites/remove", site=HOSTILE),
    ]
    assert all(HOSTILE in page.text and "<img" not in page.html for page in pages)
    assert len(logged(folders, "enrolled")) == 4
    assert "Removed" in pages[-1].send("remove").text
    assert f"removed   {HOSTILE}, by " in hepafed("coordinator", "audit", folders.lead)


def test_new_keys_replace_the_old_only_when_that_is_confirmed(folders, lead):
    old, new = folders.sites["a"].identity(), folders.sites["a"].rekey()
    shown = lead.open("/sites").send("read", upload(folders.sites["a"].identity_file, "identities"))
    assert "New keys" in shown.text
    assert "enrolled with other keys" in shown.send("enrol").text
    assert old in folders.coordinator.enrolled()
    shown.send("enrol", replace="on")
    assert new in folders.coordinator.enrolled()


@pytest.mark.parametrize("preset", presets())
def test_a_preset_keeps_all_that_is_not_edited(folders, lead, preset):
    tab = lead.open("/drafts").send("create", preset=preset)
    file = Draft(folders.coordinator, preset).file
    assert "The study has errors" not in tab.send("save").text
    assert file.read_text() == presets()[preset]
    typed = {"key:name": "肝硬化 study", "key:synthetic": "", "key:privacy.epsilon": "3"}
    tab.send("save", **typed, **{"new-key": "training.rounds", "new-value": "50"})
    tab.send("save", **{"key:validation.held_out": '["a"]  '})  # An older tab undoes none of that.
    expected = tomllib.loads(presets()[preset]) | {
        "name": "肝硬化 study",
        "privacy": {"epsilon": 3},
    }
    del expected["synthetic"]
    expected.setdefault("training", {})["rounds"] = 50
    expected["validation"]["held_out"] = ["a"]
    assert tomllib.loads(file.read_text()) == expected
    assert "# Logistic regression is always fitted beside it." in file.read_text()


def test_errors_stand_beside_their_keys(lead):
    tab = lead.open("/drafts").send("create", preset="avb")
    age = '{ type = "number", range = [110, 0] }'
    tab = tab.send("save", **{"key:variables.age": age, "key:privacy.epsilon": "-1"})
    assert 'id="key-variables.age-error">variables.age.range: the lower end' in tab.html
    assert 'id="key-privacy.epsilon-error">privacy.epsilon:' in tab.html
    assert "/propose" not in lead.open("/drafts/avb/proposal").html
    mended = {"key:variables.age": age.replace("110, 0", "0, 110"), "key:privacy.epsilon": ""}
    tab = tab.send("save", **mended, **{"new-key": "model.widht", "new-value": "3"})
    assert 'id="key-model.widht-error">model.widht: unknown key' in tab.html
    assert "is not a key" in tab.send("save", **{"new-key": "a b"}).text


def test_a_file_that_is_not_toml_opens_as_text_and_no_edit_is_lost(folders, lead, study):
    tab = lead.open("/drafts").send("create", {"study": ("../我的 study.toml", b"name = ")})
    assert "is not valid TOML" in tab.text
    assert "Main choices" in tab.send("save", text=study().read_text()).text
    stale = tab.send("save", text="# mine")
    assert "has changed since you opened it" in stale.text
    assert "# mine" in stale.text
    assert (folders.lead / "studies" / "我的-study.toml").read_text() == study().read_text()


def test_two_tabs_propose_once_and_only_what_they_showed(folders, lead, draft):
    editor, old = draft(), lead.open("/drafts/study/proposal")
    editor.send("save", **{"key:name": "renamed"})
    assert "has changed since this page was shown" in old.send("propose").text
    first, second = lead.open("/drafts/study/proposal"), lead.open("/drafts/study/proposal")
    assert "needs at least 3 sites" in first.send("propose", site=["a", "b"]).text
    assert "0 of 3 sites approved" in first.send("propose").text
    assert "so this one was not" in second.send("propose").text
    assert [state.study for _, state in folders.coordinator.runs()] == ["renamed"]


def test_a_study_starts_once_and_shows_who_declined(folders, lead, offer):
    page = offer().replace("proposals", "studies")
    hepafed("site", "decline", folders.sites["a"].path, "--reason", HOSTILE)
    deliver(folders.coordinator, folders.sites["a"])
    tab, run = lead.open(page), folders.coordinator.run(page[-64:])
    assert f"a Declined {HOSTILE}" in tab.text
    assert f"{LONG_NAME} With the steward" in tab.text
    assert "<img" not in tab.html
    assert "It runs by itself" in tab.send("start").text
    assert "started already" in tab.send("start").text
    assert run.order().out == folders.lead / "results" / f"small-{page[-64:][:8]}"
    assert "rest on 2 sites" in lead.open(f"{page}/without", site="a").text
    tab.send("cancel")
    tab.send("cancel")
    assert "was cancelled" in tab.send("start").text
    assert [len(logged(folders, event)) for event in ("queued", "cancelled")] == [1, 1]


def test_only_what_a_run_published_can_be_fetched(folders, lead, offer, tmp_path):
    page, out = offer().replace("proposals", "studies"), folders.lead / "private"
    run = folders.coordinator.run(page[-64:])
    run.journal.write_text("sums")
    (out / "results.json").write_text(json.dumps({"fingerprint": page[-64:]}))
    (out / "tables").mkdir()
    run.mark(order=Order(out=out))
    run.change(state="finished")
    journal = f"runs/{page[-64:]}/journal.db"
    assert lead.open(f"{page}/results/results.json").response.status_code == 200
    for name in (journal, f"tables/%2E%2E/{journal}", str(run.journal), "tables", "%00"):
        assert "The results have no file" in lead.open(f"{page}/results/{name}").text
    (out / "results.json").write_text(json.dumps({"fingerprint": "another"}))
    assert "no longer in" in lead.open(page).text


def rehearsed(lead, **fields):
    tab = lead.open("/drafts/study/rehearsal")
    address = f"{lead.root}/drafts/study/rehearsal/start"
    assert address in tab.html
    lead.client.post(address, data=fields)

    def ended():
        return "/stop" not in (now := lead.open("/drafts/study/rehearsal")).html and now

    return until(ended, "the rehearsal", 600, every=1)


@pytest.mark.slow
def test_a_rehearsed_model_can_be_proposed_for_validation(folders, lead, draft, tmp_path):
    editor = draft()
    small_frame().assign(age=200).to_csv(tmp_path / "mine.csv", index=False)
    assert "column 'age', rows 2, 3" in rehearsed(lead, data=f'"{tmp_path}/mine.csv"').text
    assert "AUC (95% interval)" in rehearsed(lead).text
    assert "synthetic" in lead.open("/drafts/study/rehearsal/results/report.html").html
    editor.send("save", model=str(folders.lead / "private/rehearsals/study/results/model"))
    assert "has changed since this rehearsal" in lead.open("/drafts/study/rehearsal").text
    lead.open("/drafts/study/proposal").send("propose", site=["a"])
    ((run, _),) = folders.coordinator.runs()
    assert read_proposal(run.proposal_file).roles.held_out == ("a",)
    run.change(model=str(run.given))
    archive = lead.open(f"/studies/{run.home.name}/model.zip").response.content
    assert "model/weights.safetensors" in zipfile.ZipFile(io.BytesIO(archive)).namelist()


def test_the_first_format_of_the_leads_log_opens(tmp_path):
    shutil.copy(FIXTURES / "coordinator" / "audit-1.db", tmp_path / "audit.db")
    assert [own[2:] for own in AuditLog(tmp_path).newest()] == [
        ("proposed", "ab" * 32, "small, with a roster of 3", "lead"),
        ("enrolled", "", "a, 00000000", "lead"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("model", [TINY_NETWORK, {"kind": "boosted", "trees": 6}])
def test_the_live_curve_is_the_one_that_the_report_publishes(model):
    study = small_study(model=model, training={"start": "scratch"} if "widths" in model else {})
    consortium, seen = Consortium.of(study, sites_of(study, small_frame((150,) * 3))), {}
    completed = rehearse(consortium, on_progress=lambda at: seen.update(at.losses))
    drawn = set()
    for finding in completed.findings:
        for part in (part for part in finding.parts if isinstance(part, Figure)):
            if part.name == "training":
                part.draw(canvas := matplotlib.figure.Figure())
                drawn |= {
                    y for axes in canvas.axes for line in axes.lines for y in line.get_ydata()
                }
    assert seen
    assert {loss for line in seen.values() for loss in line.values()} <= drawn
