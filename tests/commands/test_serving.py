"""`hepafed serve` as a process, and its form in Chromium."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest

from hepafed.api import load_model
from tests.support.bedside import PATIENT, trained
from tests.support.histories import graph_bundle, one_patient


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@contextmanager
def served(bundle, folder):
    """Yields the form's address, and checks that the server said and wrote nothing more."""
    bundle.save(folder)
    files = set(folder.rglob("*"))
    command = [sys.executable, "-c", "from hepafed.cli import main; main()", "serve", folder]
    with subprocess.Popen(
        [*command, "--port", "0"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=folder,
    ) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.terminate()
        assert process.stdout.read() == ""
    assert set(folder.rglob("*")) == files


def submit(page):
    with page.expect_event("load"):
        page.get_by_role("button", name="Show risks").click()


@pytest.mark.slow
def test_a_clinician_types_a_patient_corrects_a_slip_and_reads_the_risk(browser, tmp_path):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    with served(trained(), tmp_path) as address:
        page.goto(address)
        submit(page)
        assert "6 of 6 inputs are missing" in page.get_by_role("alert").inner_text()

        typed = {"Age <script>": "610", "bilirubin": "68.4", "albumin": "2,75", "inr": "1.8"}
        for label, text in (typed | {"creatinine": "132.6"}).items():
            page.get_by_label(label, exact=True).fill(text)
        chosen = {"ascites": "mild", "confused": "no", "Unit of albumin": "g/dL"}
        for label, option in chosen.items():
            page.get_by_label(label, exact=True).select_option(option)
        submit(page)
        assert "0 to 110 years" in page.locator(".faulty").inner_text()
        assert page.locator(".tile").count() == 0

        page.get_by_label("Age <script>").fill("61")
        submit(page)
        risk = load_model(tmp_path).predict(pd.DataFrame([PATIENT])).death_risk[0]
        tile = page.locator("[data-outcome=death]")
        assert float(tile.get_attribute("data-risk")) == risk and f"{risk:.1%}" in tile.inner_text()
        assert page.locator("[data-score=meld] dd").inner_text() == "22"
        assert page.locator("[data-score=child_pugh] dd").inner_text() == "11, class C"
        assert "27.5 g/L" in page.locator(".reasons").first.inner_text()

        page.get_by_role("link", name="New patient").click()
        assert page.get_by_label("inr").input_value() == "" and not page.locator(".tile").count()
    assert {url.partition("#")[0] for url in requests} == {address}
    assert page.context.cookies() == []


@pytest.mark.slow
def test_a_clinician_types_a_history_and_sees_the_graph_model_s_views(browser, tmp_path):
    page = browser.new_page()
    with served(graph_bundle(), tmp_path) as address:
        page.goto(address)
        assert "May also count as: Liver disease" in page.inner_text("form")
        page.get_by_label("sex").select_option("M")
        typed = {"age": "58", "Hepatitis C": "8", "Liver disease": "8", "statin, time since": "4"}
        for label, text in (typed | {"statin, time taken": "90", "statin, daily": "40"}).items():
            page.get_by_label(label).fill(text)
        submit(page)
        risk = load_model(tmp_path).predict(one_patient(B182=8)).ascites_risk[0]
        assert float(page.get_attribute("[data-outcome=ascites]", "data-risk")) == risk
        assert page.locator(".graphs svg").count() == 2
        assert page.locator(".removals tbody tr").count() == 2
        assert page.locator(".outcome-map").is_visible()
