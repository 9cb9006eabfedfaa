import pytest
from hypothesis import given
from hypothesis import strategies as st

from hepafed_shared.data.loading import load_site
from hepafed_shared.data.readers.problems import DataError
from tests.support.tables import problems_of, saved, study_of

STUDY = study_of(type="number", range=[-1e9, 1e9], missing=[-99])


def column(folder, cells, mapping=None, delimiter=";", beside="0"):
    rows = [("x", "y", "other"), *((f'"{cell}"', "1", f'"{beside}"') for cell in cells)]
    return saved(folder, "\n".join(map(delimiter.join, rows)), mapping)


def read(*arguments, **options):
    return load_site(STUDY, column(*arguments, **options)).values.x.fillna(-1).tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "2.5"], [1.234, 2.5]),
        (["1,234", "2,345.5"], [1234, 2345.5]),
        (["1.234", "2.345,5"], [1234, 2345.5]),
        (["0,123", "1234,567", "1,234,567"], [0.123, 1234.567, 1234567]),
        (
            ["1\u202f234,5", "1'234.5", "−2", "+3", "1,5E3", ",5"],
            [1234.5, 1234.5, -2, 3, 1500, 0.5],
        ),
        (["NA", "n/a", "-", ".", "?", "None", "-99", "-99,0"], [-1] * 8),
    ],
)
def test_what_has_one_reading_needs_no_setting(tmp_path, cells, values):
    assert read(tmp_path, cells) == values


def test_other_columns_settle_the_decimal_mark(tmp_path):
    assert read(tmp_path, ["1,234"], beside="2,5") == [1.234]
    assert read(tmp_path, ["1.234"], beside="2.5") == [1.234]
    assert read(tmp_path, ["1.234"], delimiter=",") == [1.234]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["7", "1,234"], {}),
        (["7", "1,234"], {"delimiter": ","}),
        (["7.5", "1,234"], {}),
        (["7", "1.234"], {}),
        (["7", "1.234"], {"beside": "2,5"}),
    ],
)
def test_an_ambiguous_cell_is_named_with_its_setting(tmp_path, cells, options):
    (problem,) = problems_of(column(tmp_path, cells, **options), STUDY)
    assert problem.rows == (3,)
    assert f"'{cells[1]}'" in problem.message
    assert 'decimal = ","' in problem.message


def test_the_setting_settles_it(tmp_path):
    assert read(tmp_path, ["1,234", "1.234"], 'decimal = "."') == [1234, 1.234]
    assert read(tmp_path, ["1,234", "1.234"], 'decimal = ","') == [1.234, 1234]
    assert problems_of(column(tmp_path, ["1.5"], 'decimal = ","'), STUDY)


@pytest.mark.parametrize(
    "cell", ["10³", "1.2.3", "12 mg", "1-2", "0x10", "1_000", "1e999", "1 2", "<"]
)
def test_what_is_no_number_is_refused(tmp_path, cell):
    assert "not a number" in problems_of(column(tmp_path, [cell]), STUDY)[0].message


def test_a_detection_limit_needs_a_rule(tmp_path):
    cells = ["<0.5", "≥ 80", "3"]
    (problem,) = problems_of(column(tmp_path, cells), STUDY)
    assert problem.rows == (2, 3)
    assert "detection_limits" in problem.message
    for rule, values in {"limit": [0.5, 80], "half": [0.25, 80], "missing": [-1, -1]}.items():
        assert read(tmp_path, cells, f'detection_limits = "{rule}"') == [*values, 3]


@given(
    st.lists(st.integers(0, 10**8), min_size=1, max_size=5),
    st.integers(0, 4),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.booleans(),
)
def test_a_locale_is_read_rightly_or_refused(tmp_path_factory, wholes, digits, marks, grouped):
    values = [whole / 10**digits for whole in wholes]
    spelling = f"{{:{',' if grouped else ''}.{digits}f}}"
    cells = [spelling.format(value).translate(str.maketrans(",.", marks)) for value in values]
    folder = tmp_path_factory.mktemp("numbers")
    try:
        assert read(folder, cells) == values
    except DataError as error:
        assert "decimal or thousands" in str(error)
    assert read(folder, cells, f'decimal = "{marks[1]}"') == values
