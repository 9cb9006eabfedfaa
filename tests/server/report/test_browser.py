"""The report in Chromium, on a laptop's screen and printed."""

import pytest

from hepafed_server.output import publish
from hepafed_server.report.findings import Figure, Finding, Table
from hepafed_server.report.page import write_page
from hepafed_shared.study.schema import Study
from hepafed_simulation.cohorts.avb.cohort import draw, preset
from tests.support.browser import browser, layout_faults
from tests.support.direct import run_study
from tests.support.studies import TINY_NETWORK

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def chromium():
    with browser() as running:
        yield running


def test_names_stay_text_and_nothing_is_fetched(chromium, awkward_report, awkward_names):
    page, events, address = chromium.new_page(), [], (awkward_report / "report.html").as_uri()
    page.on("request", lambda request: events.append(request.url))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: events.append(message.text))
    page.goto(address)
    assert events == [address]
    assert page.locator("script, b").count() == 0
    assert page.title() == "</title><script>alert(2)</script>"
    text = page.inner_text("main")
    assert [name for name in awkward_names if name not in text] == []
    assert layout_faults(page) == []


def test_the_variceal_bleeding_report(chromium, tmp_path):
    document = preset().model_dump(exclude_unset=True) | {"model": TINY_NETWORK}
    document["training"] |= {"rounds": 10}
    study = Study.model_validate(document)
    completed = run_study(study, draw(seed=1).patients(study))
    assert completed.results["exchanges"] - 10 + preset().training.rounds <= 150
    publish(completed, tmp_path)
    page = chromium.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    assert "synthetic" in page.inner_text(".notice")
    assert "AUC" in page.inner_text(".opening")
    assert "Not in this report" not in page.inner_text("main")
    assert page.locator("svg").count() == len(list(tmp_path.glob("figures/*.svg"))) >= 5
    assert page.locator("table").count() == len(list(tmp_path.glob("tables/*.csv")))
    assert layout_faults(page) == []
    assert page.locator("pre").is_visible()  # On paper, the study file is not folded away.
    assert page.pdf(format="A4").startswith(b"%PDF")


def test_faults_of_layout_are_noticed(chromium, tmp_path):
    def crowd(figure):
        for x, text in ((0.5, "first"), (0.5, "second"), (0.99, "third")):
            figure.text(x, 0.5, text)

    parts = [Figure("f", "f", crowd), Table("t", "t", ["heading"] * 40, [])]
    write_page(tmp_path / "page.html", "title", [Finding("section", parts)])
    page = chromium.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    faults = " ".join(layout_faults(page))
    assert all(fault in faults for fault in ('"second" overlaps', '"third" is clipped', "too wide"))
