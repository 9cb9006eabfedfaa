import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hepafed_shared.data.loading import from_frame, load_site
from hepafed_shared.data.readers.problems import DataError
from tests.support.tables import CLEAN, STUDY, assert_clean, study_of

FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str})
FRAMES = {
    "plain": FRAME,
    "text": FRAME.astype(str),
    "objects": FRAME.astype(object),
    "nullable": FRAME.convert_dtypes(),
    "arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "categories": FRAME.astype("category"),
    "narrow": FRAME.astype({"bili": "float32", "age": "uint8", "died": bool, "days": "float16"}),
    "big-endian": FRAME.astype({"age": ">f8"}),
    "indexed": FRAME.set_index("id"),
    "decimals": FRAME.assign(bili=[Decimal("12.50"), None, Decimal("1250.25")]),
    "durations": FRAME.assign(days=pd.to_timedelta(FRAME.days, unit="D")),
    "extra lists": FRAME.assign(codes=[[1], [2, 3], []]),
}


@pytest.mark.parametrize("form", FRAMES)
def test_any_dtypes_give_the_same_patients(form):
    assert_clean(from_frame(STUDY, FRAMES[form]))


@pytest.mark.parametrize("form", sorted(FRAMES.keys() - {"big-endian"}))
def test_so_does_their_parquet_file(tmp_path, form):
    FRAMES[form].to_parquet(tmp_path / "site.parquet")
    assert_clean(load_site(STUDY, tmp_path / "site.parquet"))


def test_a_form_gets_its_problems_by_field():
    form = pd.DataFrame([{"age": "200", "sex": "\ud800", "bili": {"a": 1}}], dtype=object)
    with pytest.raises(DataError) as caught:
        from_frame(STUDY, form, source="the form", outcomes=False)
    assert [(one.column, one.rows) for one in caught.value.problems] == [
        ("age", (1,)),
        ("sex", (1,)),
        ("bili", (1,)),
    ]


def test_an_empty_row_stays_a_patient_to_score():
    frame = pd.DataFrame({"age": [None, 50], "sex": [None, "M"], "bili": None})
    patients = from_frame(STUDY, frame, outcomes=False)
    assert patients.ids is None
    assert patients.values.age.fillna(-1).tolist() == [-1, 50]
    assert patients.labels.isna().all().all()
    assert patients.included.all()


def test_stored_numbers_keep_every_digit():
    values = np.random.default_rng(0).lognormal(0, 9, 500)
    study = study_of(type="number", range=[0, 1e30])
    assert (from_frame(study, pd.DataFrame({"x": values, "y": 1})).values.x == values).all()


def test_infinity_is_no_number():
    with pytest.raises(DataError, match="'inf': not a number"):
        from_frame(STUDY, FRAME.assign(days=np.inf))


def test_long_ids_stored_as_floats_are_written_in_full():
    patients = from_frame(STUDY, FRAME.assign(id=[1e11, 2e11, 3.0]))
    assert list(patients.ids) == ["100000000000", "200000000000", "3"]
