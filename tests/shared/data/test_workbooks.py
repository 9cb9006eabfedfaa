import datetime

import pytest
from openpyxl import Workbook

from hepafed_shared.data.loading import load_site
from hepafed_shared.errors import HepafedError
from tests.support.tables import STUDY, assert_clean, problems_of, saved, study_of

ROWS = [
    ["id", "age", "sex", "bili", "died", "days"],
    ["007", 61, "F", 12.5, False, 400],
    ["008", "45", "m", "#N/A", True, 30.0],
    ["010", 70, None, "1250,25", 1, 500],
]


def workbook(tmp_path, sheets, edit=None, mapping=None):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(sheet)
    path = saved(tmp_path, b"", mapping, "site.xlsx")
    book.save(path)
    return path


def test_the_table_is_found_among_notes_and_below_a_title(tmp_path):
    rows = [[], [None, "Liver unit"], [], *([None, *row] for row in ROWS)]
    assert_clean(load_site(STUDY, workbook(tmp_path, {"Notes": [["Read me"]], "Data": rows})))
    rows[5][2] = 450
    (problem,) = problems_of(workbook(tmp_path, {"Notes": [["Read me"]], "Data": rows}))
    assert "site.xlsx, sheet 'Data', column 'age', row 6" in str(problem)


def test_two_sheets_that_fit_need_a_setting(tmp_path):
    sheets = {"2023": ROWS[:2], "2024": ROWS}
    assert "sheet =" in problems_of(workbook(tmp_path, sheets))[0].message
    assert_clean(load_site(STUDY, workbook(tmp_path, sheets, mapping='sheet = "2024"')))


def test_a_stored_number_is_never_ambiguous(tmp_path):
    path = workbook(tmp_path, {"S": [["x", "y"], [1.234, 0], ["2,5", 1]]}, mapping='decimal = ","')
    assert load_site(study_of(type="number", range=[0, 9999]), path).values.x.tolist() == [
        1.234,
        2.5,
    ]


def formatted(style):
    def edit(sheet):
        for cell in sheet["A"][1:]:
            cell.number_format = style

    return edit


def test_ids_keep_the_zeros_that_a_format_shows(tmp_path):
    rows = [ROWS[0], *([int(row[0]), *row[1:]] for row in ROWS[1:])]
    assert_clean(load_site(STUDY, workbook(tmp_path, {"S": rows}, formatted("000"))))


def test_a_percentage_is_read_as_shown(tmp_path):
    path = workbook(tmp_path, {"S": [["x", "y"], [0.45, 0]]}, formatted("0%"))
    assert load_site(study_of(type="number", range=[0, 100], unit="%"), path).values.x[0] == 45


def test_a_merged_cell_fills_its_rows(tmp_path):
    rows = [["x", "y"], [5, 0], [None, 1], [None, 1]]
    path = workbook(tmp_path, {"S": rows}, lambda sheet: sheet.merge_cells("A2:A3"))
    patients = load_site(study_of(type="number", range=[0, 9]), path)
    assert patients.values.x.fillna(-1).tolist() == [5, 5, -1]


@pytest.mark.parametrize("value", ["#REF!", "=B2*2", datetime.date(2024, 5, 12)])
def test_a_failed_cell_is_not_taken_for_a_missing_one(tmp_path, value):
    rows = [*ROWS[:3], ["010", 70, "F", value, 1, 500]]
    (problem,) = problems_of(workbook(tmp_path, {"S": rows}))
    assert (problem.column, problem.rows) == ("bili", (4,))


def test_a_stray_cell_far_out_is_refused(tmp_path):
    path = workbook(tmp_path, {"S": ROWS}, lambda sheet: sheet.cell(1_000_000, 16_000, "x"))
    with pytest.raises(HepafedError, match="as far as WQJ1000000"):
        load_site(STUDY, path)


@pytest.mark.parametrize("name", ["site.xlsx", "site.xls", "site.parquet", "site.sav"])
def test_an_unreadable_file_is_named(tmp_path, name):
    assert name in str(problems_of(saved(tmp_path, b"PK\x03\x04 cut short", name=name))[0])
