"""The report in Chromium and Firefox: on a laptop, on a phone and printed."""

import pytest

from hepafed_server.output import publish
from hepafed_server.report.findings import Figure, Finding, Table
from hepafed_server.report.page import write_page
from tests.support.browser import LAPTOP, PHONE
from tests.support.truth.studies import DEMOS, pooled

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in DEMOS}
    for name, folder in folders.items():
        publish(pooled(name).completed, folder)
    return folders


def test_names_stay_text_and_nothing_is_fetched(browser, awkward_report, awkward_names):
    browser.open((awkward_report / "report.html").as_uri())
    assert browser.fetched() == browser.all("script, main b") == []
    assert browser.driver.title == "</title><script>alert(2)</script>"
    text = browser.run("return document.querySelector('main').innerText")
    assert [name for name in awkward_names if name not in text] == []
    assert browser.layout_faults() == []


@pytest.mark.parametrize("name", DEMOS)
def test_a_demo_s_report_can_be_read_on_any_screen_and_on_paper(browser, demos, name):
    browser.open((demos[name] / "report.html").as_uri())
    assert "synthetic" in browser.text(".notice") and "AUC" in browser.text(".opening")
    figures = len(list(demos[name].glob("figures/*.pdf")))
    assert len(browser.all("[id^=figure-]:is(figure)")) == figures >= 5
    assert len(browser.all("table")) == len(list(demos[name].glob("tables/*.csv")))
    assert browser.layout_faults() == []
    *pages, last = browser.printed()
    assert [number for number, (_, filled) in enumerate(pages, 1) if filled < 0.5] == []
    words = " ".join(text for text, _ in (*pages, last))
    assert "[variables]" in words and words.count("Synthetic patients") == figures


def test_the_variceal_bleeding_study_supplies_every_item_in_few_exchanges():
    rows = pooled("avb").findings[-1].parts[-1].rows
    updating = ["12f", "24"]  # They are for a finished model that is recalibrated.
    assert [row[0] for row in rows if row[2] == "Not in this report"] == updating
    assert pooled("avb").exchanges <= 150


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_contents_are_at_hand_at_the_end_of_the_page(browser, demos, size):
    browser.open((demos["avb"] / "report.html").as_uri(), size)
    browser.run("scrollTo(0, document.body.scrollHeight)")
    if size == PHONE:
        browser.find(".to-contents").click()
    browser.find("nav [href='#table-2']").click()
    assert browser.in_view("#table-2") and browser.in_view("nav") == (size == LAPTOP)


def test_faults_of_layout_are_noticed(browser, tmp_path):
    def crowd(figure):
        for x, text in ((0.5, "first"), (0.5, "second"), (0.99, "third")):
            figure.text(x, 0.5, text)
        figure.text(0.1, 0.1, "small", size=6)

    parts = [Figure("f", "f", crowd), Table("t", "t", ["heading"] * 40, [])]
    write_page(tmp_path / "page.html", "title", [Finding("section", parts)])
    browser.open((tmp_path / "page.html").as_uri())
    faults = " ".join(browser.layout_faults())
    expected = ('"second" overlaps', '"third" is clipped', "too wide", "has text of 7.")
    assert [fault for fault in expected if fault not in faults] == []
