"""Tables whose cells have types: DataFrames and Parquet files."""

import datetime
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from hepafed_shared.arrays import Ints
from hepafed_shared.data.readers.cells import Cells, Table, name_key
from hepafed_shared.data.readers.limits import require_size
from hepafed_shared.data.readers.problems import table_error
from hepafed_shared.data.readers.source import Opener, Source

_SCALARS = (
    str,
    float,
    int,
    type(None),
    Decimal,
    bytes,
    datetime.date,
    datetime.timedelta,
    np.generic,
    type(pd.NA),
)


class Shown(str):
    """A stored number as its format shows it, such as 007. Its point is no guess."""


class Frames(Source):
    """DataFrames by name."""

    def __init__(self, frames: Mapping[str, pd.DataFrame]) -> None:
        self._frames = frames

    def find(self, name: str) -> Opener | None:
        own = next((key for key in self._frames if name_key(key) == name_key(name)), None)
        return None if own is None else lambda _: table_of(self._frames[own], own)


def table_of(frame: pd.DataFrame, source: str, wanted: Collection[str] | None = None) -> Table:
    """Every row is kept, even an empty one. A named index counts as columns.

    Columns that are not `wanted` keep their header and are left empty.
    """
    require_size(source, *frame.shape)
    named: list[tuple[object, Any]] = list(frame.items())
    named += [
        (name, frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    keys = None if wanted is None else set(map(name_key, wanted))
    empty = Cells.repeating("", len(frame))
    columns = [
        _series_cells(column) if keys is None or name_key(str(name)) in keys else empty
        for name, column in named
    ]
    return Table(source, [str(name).strip() for name, _ in named], columns, _numbered(len(frame)))


def read_parquet(content: bytes, source: str) -> Table:
    try:
        with pyarrow.parquet.ParquetFile(pa.BufferReader(content)) as file:
            require_size(source, file.metadata.num_rows, file.metadata.num_columns)
            stored = file.read()
        columns = [_typed_cells(column) for column in stored.columns]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise table_error(source, f"this is not a readable Parquet file ({error}).") from None
    headers = [name.strip() for name in stored.column_names]
    return Table(source, headers, columns, _numbered(stored.num_rows))


def mixed_cells(values: Iterable[object]) -> Cells:
    """From Python values, of which some may be numbers and others text."""
    # With the type in the key, True and 1 stay apart.
    seen: dict[tuple[type, object], int] = {}
    codes = [
        seen.setdefault(
            (type(value), value if isinstance(value, _SCALARS) else str(value)), len(seen)
        )
        for value in values
    ]
    texts = Cells.of(pa.array([text_of(value) for _, value in seen], pa.string()))
    numeric = [issubclass(kind, int | float | Decimal | np.number | Shown) for kind, _ in seen]
    return Cells(texts.texts.take(texts.codes), np.array(codes, np.int32), np.array(numeric, bool))


def _numbered(rows: int) -> Ints:
    return np.arange(1, rows + 1)


def _series_cells(column: Any) -> Cells:
    if column.dtype.kind in "biufM" and not isinstance(column.dtype, pd.SparseDtype):
        with suppress(pa.ArrowNotImplementedError):
            return _typed_cells(pa.array(column))
    return mixed_cells(column.tolist())


def text_of(value: Any) -> str:
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        return f"{value / datetime.timedelta(days=1)} days"
    content = value if isinstance(value, bytes) else str(value).encode(errors="backslashreplace")
    return content.decode(errors="replace")


def _typed_cells(column: Any) -> Cells:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _typed_cells(column.cast(kind.value_type))
    if pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if pa.types.is_float16(kind) else column
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):  # Whole numbers in full, where Arrow would write 1e+11.
            column = column.cast(pa.int64())
        return Cells.of(column, stored=True)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return Cells.of(column, stored=True)
    plain = (pa.string(), pa.large_string(), pa.bool_())
    if kind in plain or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Cells.of(column)
    return mixed_cells(column.to_pylist())
