"""One cohort in every format, and what each format can say about its cells."""

import gzip
import io
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from odf import opendocument, table, text

from hepafed_shared.data.loading import data_files, from_frame, load_site, load_sites
from hepafed_shared.data.readers import entries
from hepafed_shared.data.readers.number_formats import shown, telling
from hepafed_shared.errors import HepafedError
from tests.support.tables import (
    CLEAN,
    STUDY,
    assert_clean,
    problems_of,
    saved,
    study_of,
    study_with,
)
from tests.support.workbooks import WRITERS, written

RANDOM = np.random.default_rng(5)
COHORT = pd.DataFrame(
    {
        "id": [f"{at:04}" for at in range(60)],
        "age": RANDOM.integers(18, 90, 60),
        "sex": RANDOM.choice(["F", "M", ""], 60),
        "bili": np.where(RANDOM.random(60) < 0.1, np.nan, RANDOM.lognormal(3, 1, 60).round(3)),
        "died": RANDOM.integers(0, 2, 60),
        "days": RANDOM.integers(1, 900, 60),
    }
)
SMALL = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str})


def workbook(frame, path):
    written(path, [frame.columns, *frame.astype(object).where(frame.notna(), None).to_numpy()])


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


SAVERS = {
    **dict.fromkeys(
        [".csv", ".csv.gz", ".zip", ".csv.zip"], lambda frame, path: frame.to_csv(path)
    ),
    ".tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    ".parquet": pd.DataFrame.to_parquet,
    **dict.fromkeys(WRITERS, workbook),
    ".dta": pd.DataFrame.to_stata,
    ".sav": pyreadstat.write_sav,
    ".zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    ".por": pyreadstat.write_por,
    ".xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", SAVERS)
def test_every_format_gives_the_same_patients(tmp_path, suffix):
    SAVERS[suffix](COHORT, tmp_path / f"leeds{suffix}")
    ((name, site),) = load_sites(STUDY, tmp_path).items()
    assert (name, site.fingerprint()) == ("leeds", from_frame(STUDY, COHORT).fingerprint())


def test_a_sas_table_takes_its_labels_from_the_catalogue_beside_it(tmp_path, pytestconfig):
    """The two files hold `CLEAN`, with sex as 1 and 2. The ReadStat C library wrote them."""
    shutil.copytree(pytestconfig.rootpath / "tests/fixtures/sas", tmp_path, dirs_exist_ok=True)
    assert_clean(load_site(STUDY, tmp_path / "site.sas7bdat"))
    assert len(data_files(tmp_path / "site.sas7bdat")) == 2
    (tmp_path / "formats.sas7bcat").unlink()
    assert "not one of 'F', 'M'" in problems_of(tmp_path / "site.sas7bdat")[0].message


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
@pytest.mark.parametrize("levels", [["F", "M"], [1, 2]])
def test_a_study_may_list_the_labels_or_the_codes(tmp_path, suffix, levels):
    labels = {"x": {1: "F", 2: "M", 9: "Unknown"}, "y": {0: "Alive", 1: "Dead"}}
    write = pyreadstat.write_sav if suffix == ".sav" else pyreadstat.write_dta
    path = tmp_path / f"site{suffix}"
    write(pd.DataFrame({"x": [2, 1, 9], "y": [0, 1, 1]}), path, variable_value_labels=labels)
    patients = load_site(study_of(type="category", levels=levels), path)
    assert patients.values.x.fillna(-1).tolist() == [1, 0, -1]
    assert patients.labels.event.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("variable", "values"),
    [
        ({"type": "category", "levels": [1, 2, 3]}, [1, 2]),
        ({"type": "number", "range": [0, 9]}, [2, 3]),
    ],
)
def test_a_factor_of_numbers_means_its_labels(tmp_path, variable, values):
    labels = {"x": {1: "2", 2: "3"}}
    frame = pd.DataFrame({"x": [1, 2], "y": 1})
    pyreadstat.write_dta(frame, tmp_path / "site.dta", variable_value_labels=labels)
    assert load_site(study_of(**variable), tmp_path / "site.dta").values.x.tolist() == values


def test_declared_missing_values_are_missing(tmp_path):
    frame = SMALL.fillna({"sex": "X", "bili": 997})
    declared = {"sex": ["X"], "bili": [{"lo": 990, "hi": 999}]}
    pyreadstat.write_sav(frame, tmp_path / "site.sav", missing_ranges=declared)
    assert_clean(load_site(STUDY, tmp_path / "site.sav"))
    frame = SMALL.assign(bili=[12.5, "a", 1250.25])
    pyreadstat.write_dta(frame, tmp_path / "site.dta", missing_user_values={"bili": ["a"]})
    assert_clean(load_site(STUDY, tmp_path / "site.dta"))


def test_a_stata_float_and_a_stata_date_read_as_stata_shows_them(tmp_path):
    days = pd.to_datetime(["2020-01-01", "2020-03-01"])
    frame = pd.DataFrame({"x": np.float32([0.1, 6.5]), "y": 1, "start": days[0], "stop": days})
    frame.to_stata(tmp_path / "site.dta", convert_dates={"start": "td", "stop": "tc"})
    study = study_of(type="number", range=[0, 99], unit="days")
    assert load_site(study, tmp_path / "site.dta").values.x.tolist() == [0.1, 6.5]
    saved(tmp_path, 'columns.x.between = ["start", "stop"]', name="site.mapping.toml")
    assert load_site(study, tmp_path / "site.dta").values.x.tolist() == [0, 60]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("cells", "unit", "values"),
    [
        (
            [*[38] * 150, (0.45, "0%"), (0.625, "0.0%"), "71%", (55, '0"%"')],
            "%",
            [45, 62.5, 71, 55],
        ),
        ([(250_000, "0,"), 7, (1.256, "0.00"), (0.5, '"<"0.0')], None, [250, 7, 1.256, 0.25]),
        ([(1.5, '0.0" g/L"'), 2], "g/L", [1.5, 2]),
    ],
)
def test_a_cell_means_what_it_shows(tmp_path, suffix, cells, unit, values):
    path = written(tmp_path / f"site{suffix}", [["x", "y"], *([cell, 1] for cell in cells)])
    saved(tmp_path, 'detection_limits = "half"', name="site.mapping.toml")
    study = study_of(type="number", range=[0, 300], unit=unit)
    assert load_site(study, path).values.x.tolist()[-len(values) :] == values


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("cells", "unit", "cause"),
    [
        ([(0.45, "0%")], "fraction", 'the file says % and the study fraction. Set its unit = "%"'),
        ([(0.45, "0%")], "s", "the file says % and the study s"),
        ([(4, '0" g/dL"'), (40, '0" g/L"')], "g/L", "'4.0 g/dL': not a number"),
    ],
)
def test_a_shown_unit_must_be_the_studys(tmp_path, suffix, cells, unit, cause):
    path = written(tmp_path / f"site{suffix}", [["x", "y"], *([cell, 1] for cell in cells)])
    (problem,) = problems_of(path, study_of(type="number", range=[0, 99], unit=unit))
    assert cause in problem.message


@pytest.mark.parametrize("suffix", WRITERS)
def test_ids_of_mixed_formats_keep_their_zeros(tmp_path, suffix):
    ids = [(7, "000"), "008", (10, "000")]
    workbook(SMALL.assign(id=ids), tmp_path / f"site{suffix}")
    assert_clean(load_site(STUDY, tmp_path / f"site{suffix}"))


@pytest.mark.parametrize(
    ("value", "code", "meaning"),
    [
        (70.3, "000.00", ("070.30", None)),
        (7032, r"000\.00", ("070.32", None)),
        (1234567, "00-00000", ("12-34567", None)),
        (7, '"P"0000', ("P0007", None)),
        (-0.2, "0.0%;[Red]-0.0%", (-20, "%")),
        (0.5, "[<1]0%;0", (50, "%")),
        (38, "[<1]0%;0", (38, None)),
        (0.07, r"0.00\ %", (7, "%")),
        (2, '[=1]"male";[=2]"female";General', ("female", None)),
        (250_000, '#,##0,"k"', ("250k", None)),
        (0, '_(* #,##0_);_(* (#,##0);_(* "-"_);_(@_)', (0, None)),
    ],
)
def test_number_formats(value, code, meaning):
    assert shown(value, code) == meaning


@pytest.mark.parametrize(
    "code",
    ["General", "0.00", "#,##0", "0.00E+00", "# ?/?", "@", "yyyy-mm-dd", "[$€-407] #,##0.00"],
)
def test_a_format_that_only_rounds_changes_nothing(code):
    assert not telling(code)


def test_an_xlsx_file_need_not_say_where_its_cells_are(tmp_path):
    path = written(tmp_path / "a.xlsx", [["y", "x"], [1, 38], [1, (0.45, "0%")]])
    with zipfile.ZipFile(path) as archive:
        parts = {name: re.sub(rb' r="\w+"', b"", archive.read(name)) for name in archive.namelist()}
    study = study_of(type="number", range=[0, 100], unit="%")
    assert load_site(study, zipped(tmp_path / "b.xlsx", parts)).values.x.tolist() == [38, 45]


def sheet_of(path, *rows):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data")
    for repeats, cells in ((1, [{"stringvalue": "x"}, {"stringvalue": "y"}]), *rows):
        sheet.addElement(row := table.TableRow(numberrowsrepeated=repeats))
        for own in cells:
            kind = "float" if "value" in own else "string"
            row.addElement(
                cell := table.TableCell(valuetype=kind, **own) if own else table.TableCell()
            )
            if own:
                cell.addElement(text.P(text=own.get("stringvalue", own.get("value"))))
    book.spreadsheet.addElement(sheet)
    book.save(path)
    return path


def test_merged_failed_and_far_cells_of_an_ods_file(tmp_path):
    study, path, one = study_of(type="number", range=[0, 9]), tmp_path / "site.ods", {"value": 1}
    sheet_of(path, (1, [{"value": 5, "numberrowsspanned": 2}, one]), (2, [{}, one]))
    assert load_site(study, path).values.x.fillna(-1).tolist() == [5, 5, -1]
    sheet_of(path, (1, [{"formula": "of:=1/0", "stringvalue": "#DIV/0!"}, one]))
    assert "#DIV/0!" in problems_of(path, study)[0].message
    sheet_of(path, (10**6, [one | {"numbercolumnsrepeated": 1000}]))
    with pytest.raises(HepafedError, match="cells, and the limit"):
        load_site(study, path)


def test_an_archive_is_read_as_the_folder_that_it_holds(tmp_path):
    renamed, mapping = CLEAN.replace("age", "alter"), 'columns.age = "alter"'
    files = {"all/a.csv": CLEAN, "all/b.csv": renamed, "all/b.mapping.toml": mapping}
    files |= {"all/c/patients.csv.gz": gzip.compress(CLEAN.encode()), "__MACOSX/._a.csv": "\0"}
    sites = load_sites(STUDY, zipped(tmp_path / "sites.zip", files))
    assert list(sites) == ["a", "b", "c"]
    for site in sites.values():
        assert_clean(site)
    one = zipped(tmp_path / "one.zip", {"export.csv": renamed, "mapping.toml": mapping})
    assert_clean(load_site(STUDY, one))
    beside = zipped(saved(tmp_path, b"", mapping, "two.zip"), {"export.csv": renamed})
    assert_clean(load_site(STUDY, beside))
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        *("one.zip", "sites.zip", "two.mapping.toml", "two.zip")
    ]


def test_one_packed_table_is_split_by_its_site_column(tmp_path):
    COHORT.assign(site=["a", "b"] * 30).to_csv(tmp_path / "all.csv.zip")
    study = study_with(data={"site_column": "site", "patient_id": "id"})
    assert list(load_sites(study, tmp_path / "all.csv.zip")) == ["a", "b"]


@pytest.mark.parametrize("name", ["site.csv.gz", "site.zip"])
def test_an_archive_is_held_to_the_limit_once_unpacked(tmp_path, monkeypatch, name):
    pd.concat([SMALL] * 500).to_csv(tmp_path / name, index=False)
    monkeypatch.setattr(entries, "MOST_BYTES", 5000)
    with pytest.raises(HepafedError, match="unpacked, and the limit is 5,000"):
        load_site(STUDY, tmp_path / name)


@pytest.mark.parametrize("suffix", sorted(SAVERS.keys() - {".csv", ".tsv", ".xpt", ".por"}))
def test_a_file_that_is_cut_short_is_named(tmp_path, suffix):
    SAVERS[suffix](COHORT, path := tmp_path / f"site{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert path.name in str(problems_of(path)[0])
