import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepafed_shared.data.loading import load_site
from tests.support.tables import problems_of, saved, study_of

STUDY = study_of(type="number", range=[-1e5, 1e5], unit="days")
START = datetime.date(2000, 1, 1)


def column(folder, cells, setting="", start="2000-01-01"):
    text = "start;end;y\n" + "".join(f"{start};{cell};1\n" for cell in cells)
    return saved(folder, text, f'{setting}\n[columns]\nx.between = ["start", "end"]')


def read(*arguments, **options):
    days = load_site(STUDY, column(*arguments, **options)).values.x
    return [str(START + datetime.timedelta(day)) if day == day else None for day in days]


def test_the_usual_spellings(tmp_path):
    cells = [
        *("2024-03-05", "2024/3/5", "2024.03.05", "20240305", "2024年3月5日", "5 March 2024"),
        *("05-Mar-24", "05MAR2024:10:00:00", "Mar 5, 2024", "Tuesday, 5th of March 2024"),
        *("2024-03-05T23:59:59.5-05:00", "2024-03-05 00:00:00+00:00", "2024-03-05 1:30 PM"),
    ]
    assert read(tmp_path, cells) == ["2024-03-05"] * len(cells)


def test_an_order_that_alone_fits_is_taken(tmp_path):
    assert read(tmp_path, ["05/03/2024", "13/03/2024", "NA"]) == ["2024-03-05", "2024-03-13", None]
    assert read(tmp_path, ["05/03/2024", "03/13/2024"]) == ["2024-05-03", "2024-03-13"]
    days = load_site(STUDY, column(tmp_path, ["01.02.2024"], start="31.01.2024")).values.x
    assert days.tolist() == [1]


@pytest.mark.parametrize(
    "cells", [["05/03/2024"], ["13/03/2024", "03/13/2024"], ["13/03/24"], ["45356"]]
)
def test_a_doubtful_date_is_named_with_its_setting(tmp_path, cells):
    (problem,) = problems_of(column(tmp_path, cells), STUDY)
    assert (problem.header, problem.rows[0]) == ("end", 2)
    assert cells[0] in problem.message
    assert "dates = " in problem.message


@pytest.mark.parametrize(
    ("cell", "order"),
    [
        ("05/03/24", "day-first"),
        ("3/5/2024", "month-first"),
        ("24-03-05", "year-first"),
        ("45356.5", "serial"),
    ],
)
def test_the_setting_settles_it(tmp_path, cell, order):
    assert read(tmp_path, [cell], f'dates = "{order}"') == ["2024-03-05"]


@pytest.mark.parametrize("cell", ["2023-02-29", "2024-03", "soon", "2024-03-05 or 06"])
def test_what_is_no_date_is_refused(tmp_path, cell):
    assert "not a date" in problems_of(column(tmp_path, [cell]), STUDY)[0].message


def test_a_placeholder_date_can_be_declared_missing(tmp_path):
    assert read(tmp_path, ["1900-01-01"], 'missing = ["1900-01-01"]') == [None]


@given(
    st.lists(
        st.dates(datetime.date(1900, 1, 1), datetime.date(2199, 1, 1)), min_size=1, max_size=5
    ),
    st.sampled_from(["%d/%m/%Y", "%m-%d-%Y", "%Y%m%d", "%d %b %Y", "%B %d, %Y %H:%M"]),
)
def test_what_strftime_writes_is_read_back(tmp_path_factory, dates, spelling):
    dates = [*dates, datetime.date(2001, 1, 31)]
    cells = [date.strftime(spelling) for date in dates]
    assert read(tmp_path_factory.mktemp("dates"), cells) == list(map(str, dates))
