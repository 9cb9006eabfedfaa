"""`hepafed serve` as a process, and its form in a browser."""

import re
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd

from hepafed.api import load_model
from tests.support.bedside import PATIENT, trained
from tests.support.form import Form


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


def test_a_clinician_types_a_patient_corrects_a_slip_and_reads_the_risk(browser, tmp_path):
    with served(trained(), tmp_path) as address:
        form = Form(browser, address)
        form.submit(PATIENT | {"age": "610", "bilirubin": "68,4"})
        assert "0 to 110 years" in browser.text(".faulty") and not form.risks()

        form.submit({"age": "61"})
        risk = load_model(tmp_path).predict(pd.DataFrame([PATIENT])).death_risk[0]
        assert form.risks()["death"] == risk and f"{risk:.1%}" in browser.text(".tile")
        assert browser.text("[data-score=meld] dd") == "22"
        assert browser.text("[data-score=child_pugh] dd") == "11, class C"
        assert "27.5 g/L" in browser.text(".reasons")
        assert set(browser.fetched()) == {address, f"{address}form.js"}
        assert browser.driver.get_cookies() == []
        assert browser.run("return localStorage.length + sessionStorage.length") == 0
    form.press("button")
    browser.until(lambda: "did not answer" in browser.text("form"))
