import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepafed_shared.data.loading import load_site
from hepafed_shared.data.readers import entries, limits
from hepafed_shared.data.readers.files import read_table
from hepafed_shared.errors import HepafedError
from tests.support.tables import CLEAN, STUDY, assert_clean, problems_of, saved

HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS)

RESAVINGS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "GB18030": f"肝硬化患者登记表\n{CLEAN}".encode("gb18030"),
    "Windows-1252": f"Données de l’hôpital\n{CLEAN}".encode("cp1252"),
    "title": f"Liver unit, March\nExported: 2024-03-01\n\n{CLEAN}",
    "padded title": f"Liver unit,,,,,\n,,,,,\n{CLEAN}",
    "separator line": f"sep=;\n{CLEAN.replace(',', ';')}",
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "note below": f"{CLEAN}\nSource: the hospital's records\n(3 rows)\n",
    "case and spaces": CLEAN.replace("id,age,sex", " ID , Age,SEX\u00a0").replace(",F,", ", f ,"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("M", '"M"'),
    "missing marks": CLEAN.replace("M,,", "M,N/A,").replace("70,,", "70,NULL,"),
    "extra columns": "".join(f'x,{line},"a,\nb"\n' for line in CLEAN.splitlines()),
    "delimiter after each row": HEADER + "".join(f"\n{row}," for row in ROWS),
    "delimiter after the header": f"{HEADER},\n{BODY}",
    "guarded zeros": CLEAN.replace("007", '"=""007"""').replace("008", "'008"),
    "whole numbers with a point": CLEAN.replace(",1,", ",1.0,").replace("61", "61.00"),
    "grouped digits": CLEAN.replace("1250.25", '"1,250.25"'),
    "full-width characters": CLEAN.replace("12.5", "１２．５").replace("M", "Ｍ"),
    "row of units": f"{HEADER}\n,years,F/M,(µmol/L),0/1,[days]\n{BODY}",
    "row of dashes": f"{HEADER}\n,-,,-,-,-\n{BODY}",
    "row of totals": f"{CLEAN}Total,,,1262.75,2,930\n",
    "row of means": f"{CLEAN}Mean,58.7,,631.38,,310\n",
    "padding with NUL": CLEAN.replace("M", "M\0\0"),
}


@pytest.mark.parametrize("form", RESAVINGS)
def test_a_resaved_file_reads_as_the_clean_one(tmp_path, form):
    assert_clean(load_site(STUDY, saved(tmp_path, RESAVINGS[form])))


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    text = f'A title\n\n{HEADER},note\n{ROWS[0]},"two\nlines"\n\n \n{ROWS[1].replace("45", "4")},\n'
    (problem,) = problems_of(saved(tmp_path, text))
    assert (problem.column, problem.rows) == ("age", (7,))


@pytest.mark.parametrize(
    ("text", "row", "cause"),
    [
        (CLEAN.replace("12.5,0,400", "12,5,0,"), 2, "more cells"),
        (CLEAN.replace("45,M,", "45,"), 3, "fewer cells"),
        (CLEAN.replace("400", '"400'), 2, "quotation mark"),
        (CLEAN.replace("45", '"45'), 3, "quotation mark"),
        (f"{CLEAN}Total,,,,,\n", 5, "summary"),
        (f"{CLEAN}Sum,61,F,12.5,0,400\n", 5, "summary"),
    ],
)
def test_a_broken_row_is_named(tmp_path, text, row, cause):
    problem = problems_of(saved(tmp_path, text))[0]
    assert problem.rows == (row,)
    assert cause in problem.message


@pytest.mark.parametrize("content", [b"", b"\n \n", HEADER.encode(), bytes(range(256)) * 9])
def test_a_file_without_patients_is_refused(tmp_path, content):
    assert problems_of(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("encoding", "woman", "man"), [("gb18030", "女", "男"), ("cp1252", "weiblich", "männlich")]
)
def test_levels_in_a_legacy_encoding_need_no_setting(tmp_path, encoding, woman, man):
    text = CLEAN.replace("F", woman).replace("M", man)
    mapping = f'[columns]\nsex.levels = {{ "{woman}" = "F", "{man}" = "M" }}'
    assert_clean(load_site(STUDY, saved(tmp_path, text.encode(encoding), mapping)))


def test_any_other_encoding_is_read_by_a_setting(tmp_path):
    content = CLEAN.replace("007", "Пётр").replace("F", "Ж").encode("cp1251")
    levels = '[columns]\nsex.levels = { "Ж" = "F", M = "M" }'
    (problem,) = problems_of(saved(tmp_path, content, levels))
    assert problem.rows == (2,)
    assert "encoding =" in problem.message
    path = saved(tmp_path, content, f'encoding = "cp1251"\n{levels}')
    assert load_site(STUDY, path).ids[0] == "Пётр"


def test_a_row_of_units_is_believed(tmp_path):
    (problem,) = problems_of(saved(tmp_path, f"{HEADER}\n,years,,mg/dL,,\n{BODY}"))
    assert "the file says mg/dL and the study µmol/L" in problem.message


def test_a_wrong_encoding_setting_is_an_error(tmp_path):
    path = saved(tmp_path, f"é\n{CLEAN}".encode("cp1252"), 'encoding = "utf-8"')
    assert "not text in utf-8" in problems_of(path)[0].message


@pytest.mark.parametrize(
    ("module", "limit", "what"),
    [
        (entries, "MOST_BYTES", "bytes"),
        (limits, "MOST_ROWS", "rows"),
        (limits, "MOST_CELLS", "cells"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit, what):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(HepafedError, match=f"{what}, and the limit is 3"):
        load_site(STUDY, saved(tmp_path, CLEAN))


def test_too_many_columns_are_refused(tmp_path):
    with pytest.raises(HepafedError, match="10,001 columns"):
        read_table(saved(tmp_path, ",".join(f"c{at}" for at in range(10_001))))


cell = st.from_regex(r'[a-z0-9]([a-z0-9,;\t|" é男]{0,6}[a-z0-9])?', fullmatch=True)


@given(
    st.lists(st.tuples(cell, cell, cell), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_cells_are_those_that_the_csv_module_wrote(tmp_path_factory, rows, delimiter, encoding):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([("one", "two", "three"), *rows])
    path = saved(tmp_path_factory.mktemp("csv"), stream.getvalue().encode(encoding))
    table = read_table(path, ["one", "two", "three"])
    assert [tuple(cells.text(at) for cells in table.columns) for at in range(len(table))] == rows


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_file_loads_or_is_refused(tmp_path_factory, start, length, noise):
    content = CLEAN.encode()
    path = saved(
        tmp_path_factory.mktemp("csv"), content[:start] + noise + content[start + length :]
    )
    try:
        assert load_site(STUDY, path).values["age"].dropna().between(18, 90).all()
    except HepafedError as error:
        assert "site.csv" in str(error)
