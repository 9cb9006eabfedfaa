import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hepafed_shared.data.checking import check
from hepafed_shared.data.loading import data_files, load_site, load_sites
from hepafed_shared.data.readers.problems import DataError
from hepafed_shared.errors import HepafedError
from hepafed_shared.study import units
from hepafed_shared.study.file import load_study
from tests.support.tables import CLEAN, STUDY, assert_clean, problems_of, saved, study_of

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_a_site_keeps_its_own_names_codes_and_units(tmp_path):
    text = "编号,月龄,性别,TBIL,转归,随访\n007,732,2,0.731,存活,400\n008,540,1,-1,死亡,30\n"
    mapping = """
        [columns]
        id = "编号"
        age = { column = "月龄", unit = "months" }
        sex = { column = "性别", levels = { 1 = "M", 2 = "F" } }
        bili = { column = "TBIL", unit = "mg/dL", missing = [-1] }
        died = { column = "转归", levels = { "存活" = 0, "死亡" = 1 } }
        days = { column = "随访", unit = "weeks" }
    """
    path = saved(tmp_path, text.encode("gb18030"), mapping)
    patients = load_site(STUDY, path)
    np.testing.assert_allclose(patients.values, [[61, 0, 12.5], [45, 1, np.nan]], rtol=1e-3)
    assert patients.times["death"].tolist() == [2800, 210]
    assert data_files(path) == [path, tmp_path / "site.mapping.toml"]


# The factors are those of the usual SI conversion tables.
@pytest.mark.parametrize(
    ("name", "own", "wanted", "factor"),
    [
        ("total_bilirubin", "mg/dL", "μmol/L", 17.1),
        ("creatinine", "mg/dl", "umol/L", 88.4),
        ("creatinine", "µmol/L", "mg/dL", 1 / 88.4),
        ("alb", "g/dL", "g/L", 10),
        ("hemoglobin", "mmol/L", "g/dL", 1.611),
        ("haemoglobin", "g/dL", "g/L", 10),
        ("wbc", "/µL", "×10⁹/L", 0.001),
        ("neutrophils", "cells/mm³", "10^9/L", 0.001),
        ("neutrophils", "fraction", "%", 100),
        ("platelets", "10^3/uL", "10*9/L", 1),
        ("platelets", "G/L", "K/mcL", 1),
        ("platelets", "10^4/uL", "10^9/L", 10),
        ("ast", "µkat/L", "U/L", 60),
        ("alt", "IU/L", "U/L", 1),
        ("inr", "INR", "ratio", 1),
        ("aptt", "sec", "s", 1),
        ("pt", "秒", "seconds", 1),
        ("systolic", "kPa", "mmHg", 7.5),
        ("age", "days", "years", 1 / 365.25),
        ("sodium", "mEq/L", "mmol/L", 1),
    ],
)
def test_conversions(name, own, wanted, factor):
    assert units.factor(own, wanted, units.find_analyte([name])) == pytest.approx(factor, rel=1e-3)


@pytest.mark.parametrize(
    ("own", "wanted", "cause"),
    [
        ("%", "ratio", "no conversion"),
        ("%", "s", "no conversion"),
        ("mg/dL", "umol/L", "depends on the substance"),
        ("mg/dL", None, "the study gives no unit"),
    ],
)
def test_a_conversion_that_is_not_known_is_refused(tmp_path, own, wanted, cause):
    path = saved(tmp_path, "x,y\n1,1", f'columns.x.unit = "{own}"')
    (problem,) = problems_of(path, study_of(type="number", range=[0, 99], unit=wanted))
    assert cause in problem.message


@pytest.mark.parametrize("keys", ['unit = "mg/dL", analyte = "creatinine"', "factor = 88.4"])
def test_the_site_can_say_how_to_convert(tmp_path, keys):
    path = saved(tmp_path, "x,y\n1,1", f"columns.x = {{ {keys} }}")
    patients = load_site(study_of(type="number", range=[0, 99], unit="umol/L"), path)
    assert patients.values.x[0] == pytest.approx(88.4, rel=1e-3)


def test_a_unit_in_the_header_cannot_be_overlooked(tmp_path):
    path = saved(tmp_path, CLEAN.replace("bili", "Bili (mg/dL)"), 'columns.bili = "Bili (mg/dL)"')
    assert 'unit = "mg/dL"' in problems_of(path)[0].message


def test_mapped_levels_replace_the_studys(tmp_path):
    path = saved(tmp_path, CLEAN, "columns.died.levels = { 1 = 0, 2 = 1 }")
    (problem,) = problems_of(path)
    assert (problem.column, problem.rows) == ("died", (2,))


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ('columns.billi.unit = "mg/dL"', "Did you mean 'bili'"),
        ('columns.Bili.unit = "mg/dL"', "Did you mean 'bili'"),
        ('columns.tbil = { column = "bili", unit = "mg/dL" }', "no column 'tbil'"),
        ('columns.bili.units = "mg/dL"', "Did you mean 'unit'"),
        ('columns.sex.levels = { F = "W", M = "M" }', "the study's levels are 'F', 'M'"),
        ('columns.sex.unit = "kg"', "the study takes levels"),
        ('columns.bili = { unit = "mg/dL", factor = 2 }', "not both"),
        ('encoding = "ansi?"', "not an encoding"),
        ('[columns]\ndecimal = ","', "above [columns]"),
    ],
)
def test_a_slip_in_the_mapping_is_never_ignored(tmp_path, mapping, cause):
    with pytest.raises(HepafedError) as caught:
        load_site(STUDY, saved(tmp_path, CLEAN, mapping))
    assert cause in str(caught.value)


def test_a_mapping_may_also_serve_other_studies(tmp_path):
    text = "".join(f"{line},{'1' if at else 'K'}\n" for at, line in enumerate(CLEAN.splitlines()))
    assert_clean(load_site(STUDY, saved(tmp_path, text, 'columns.potassium = "K"')))


@pytest.mark.parametrize("name", ["site.csv.mapping.toml", "Site_mapping.toml.txt", "mapping.toml"])
def test_a_misnamed_mapping_file_is_an_error(tmp_path, name):
    saved(tmp_path, "", name=name)
    assert "move it to" in problems_of(saved(tmp_path, CLEAN))[0].message


def test_a_header_in_another_language_is_one_problem(tmp_path):
    (problem,) = problems_of(saved(tmp_path, "编号,年龄\n1,50\n"))
    assert "'编号', '年龄', and none of 'id', 'age'" in problem.message


def test_an_absent_column_must_be_declared(tmp_path):
    text = "id,age,sex,died,days\n1,50,F,0,400\n"
    (problem,) = problems_of(saved(tmp_path, text))
    assert 'absent = ["bili"]' in problem.message
    assert "site.mapping.toml" in problem.message
    assert load_site(STUDY, saved(tmp_path, text, 'absent = ["bili"]')).values.bili.isna().all()
    assert load_site(STUDY, saved(tmp_path, text, "columns.bili.constant = 9")).values.bili[0] == 9


@pytest.fixture
def with_mayo(real_data, tmp_path):
    shutil.copy(real_data / "pbc3.csv", tmp_path)
    shutil.copy(real_data / "pbc.csv", tmp_path / "mayo.csv")
    shutil.copy(EXAMPLES / "mayo.mapping.toml", tmp_path)
    return load_study(EXAMPLES / "pbc3.toml"), tmp_path


def test_mayo_joins_the_pbc3_hospitals(with_mayo):
    study, folder = with_mayo
    sites, raw = load_sites(study, folder), pd.read_csv(folder / "mayo.csv")
    assert list(sites) == ["1", "2", "3", "4", "5", "6", "mayo"]
    values = sites["mayo"].values
    np.testing.assert_allclose(values.bili, raw.bili * 17.1, rtol=1e-3)
    np.testing.assert_allclose(values.alb, raw.albumin * 10)
    assert (values.sex == (raw.sex == "m")).all()
    assert sites["mayo"].labels.failure_2y.sum() == ((raw.status > 0) & (raw.time <= 730)).sum()
    assert sites["mayo"].events.death_2y.tolist() == raw.status.map({0: 0, 1: 2, 2: 1}).tolist()
    assert [one for one in check(study, folder).warnings if "more than one site" not in one] == []


@pytest.mark.parametrize("unit", ["mg/dL", "g/dL"])
def test_mayo_is_caught_with_a_unit_undeclared(with_mayo, unit):
    study, folder = with_mayo
    mapping = folder / "mayo.mapping.toml"
    mapping.write_text(mapping.read_text().replace(f'unit = "{unit}"', "missing = []"))
    with pytest.raises(DataError, match=f"looks like {unit}"):
        load_sites(study, folder)
