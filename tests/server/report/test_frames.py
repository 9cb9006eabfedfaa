"""A report's tables from Python."""

import numpy as np
import pandas as pd
import pytest

import hepafed
from hepafed_server.report.findings import Finding, Table
from hepafed_server.report.frames import frames_of
from hepafed_server.report.page import write_page
from tests.support.finished import cohort, published_study, run


def test_a_study_has_each_table_with_the_figures_of_its_results():
    done = run(published_study(), cohort(300))
    found = done.results["metrics"]["published"]["external"]["death"]
    (auc,) = hepafed.estimates(done.tables["auc"]["Published equation"]).to_numpy()
    np.testing.assert_allclose(auc, [found["auc"], *found["auc_ci"]], atol=6e-4)
    assert hepafed.estimates(done.tables["cohorts"]["Patients"]).value.tolist() == [300]
    assert {"baseline-by-cohort", "calibration", "sites", "tripod"} <= done.tables.keys()


def test_a_folder_gives_the_same_frames_and_names_stay_text(tmp_path):
    rows = [["Sites"], ["007", "−1.5 (−2.0 to 0.1)"], ["=A1", "1,227"], ["'t Zand", "withheld¹"]]
    tables = [
        Table("By site", "", ["Site", "N"], rows, "¹ Few.\nMore."),
        Table("by-site", "", ["A"], []),
    ]
    write_page(tmp_path / "report.html", "A study", findings := [Finding("Sites", tables)])
    stored, held = hepafed.load_tables(tmp_path), frames_of(findings)
    assert stored.keys() == held.keys() == {"by-site", "by-site-2"}
    for name, frame in held.items():
        pd.testing.assert_frame_equal(stored[name], frame)
    assert stored["by-site"].Site.tolist() == ["Sites", "007", "=A1", "'t Zand"]
    assert stored["by-site"].attrs["notes"] == ["¹ Few.", "More."]
    nothing = [np.nan] * 3
    expected = [nothing, [-1.5, -2, 0.1], [1227, np.nan, np.nan], nothing]
    np.testing.assert_array_equal(hepafed.estimates(stored["by-site"].N), expected)
    with pytest.raises(hepafed.HepafedError, match="has no tables"):
        hepafed.load_tables(tmp_path / "tables")
