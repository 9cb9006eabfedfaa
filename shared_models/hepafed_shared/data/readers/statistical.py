"""Stata, SPSS and SAS files, with their value labels and their declared missing values."""

import io
from dataclasses import replace
from typing import Any

from hepafed_shared.data.readers.cells import Table
from hepafed_shared.data.readers.entries import Entry, content, parent, stem, suffix, visible
from hepafed_shared.data.readers.frames import table_of, text_of
from hepafed_shared.data.readers.limits import require_size
from hepafed_shared.data.readers.problems import table_error

SUFFIXES = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_statistical(file: Entry, encoding: str | None) -> Table:
    import pyreadstat  # Slow to import, and seldom needed.

    read, stored = getattr(pyreadstat, SUFFIXES[suffix(file)]), content(file)
    options = {"encoding": encoding} if encoding and suffix(file) != ".por" else {}
    try:
        _, head = read(io.BytesIO(stored), metadataonly=True, **options)
        require_size(file, head.number_rows or 0, head.number_columns or 0)
        frame, meta = read(io.BytesIO(stored), **options)
        value_labels: dict[str, Any] = dict(meta.value_labels)
        for catalogue in map(content, sas_catalogues(file)):
            value_labels |= pyreadstat.read_sas7bcat(io.BytesIO(catalogue), **options)[
                1
            ].value_labels
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
    ) as error:
        message = f"this is not a readable {suffix(file)} file ({error}). If its text is not "
        raise table_error(file, message + 'Unicode, set encoding = "…" in the mapping.') from None
    # Widened, a Stata float of 0.1 would be 0.10000000149.
    single = [name for name, kind in meta.readstat_variable_types.items() if kind == "float"]
    table = table_of(
        frame.astype({n: "float32" for n in single if frame[n].dtype.kind == "f"}), str(file)
    )
    columns = []
    for name, cells in zip(frame.columns, table.columns, strict=True):
        own = value_labels.get(meta.variable_to_label.get(name), {})
        labels = {text_of(code).strip(): str(label).strip() for code, label in own.items()}
        columns.append(replace(cells, labels=labels, title=meta.column_names_to_labels.get(name)))
    return replace(table, columns=columns)


def sas_catalogues(file: Entry) -> list[Entry]:
    """SAS keeps value labels in a file beside the table."""
    beside = visible(parent(file)) if suffix(file) in (".sas7bdat", ".xpt") else []
    names = ("formats", stem(file).lower())
    return [one for one in beside if suffix(one) == ".sas7bcat" and stem(one).lower() in names]
