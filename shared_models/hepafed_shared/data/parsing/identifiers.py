"""Ids, codes and names: text that is kept as written, leading zeros included."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hepafed_shared.data.parsing.column import USUAL_MARKS, Column
from hepafed_shared.data.parsing.mapping import ColumnMapping
from hepafed_shared.data.readers.cells import matching
from hepafed_shared.study.columns import token


def read_texts(column: Column, mapped: ColumnMapping) -> "pd.Categorical[str]":
    texts = column.cells.texts.to_numpy(zero_copy_only=False)
    missing = column.marked(~matching(column.cells.texts, r"\d"))
    # A study's 999 for a missing number may be a real code, so only the column's own marks count.
    missing |= pd.Index(texts).isin([str(mark) for mark in mapped.missing])
    texts[missing] = None
    if known := {token(own): str(to) for own, to in (mapped.levels or {}).items()}:
        texts[:] = [known.get(token(text or ""), text) or None for text in texts]
    codes, distinct = pd.factorize(texts)
    names: pd.Index[str] = pd.Index(distinct, dtype=object)
    return pd.Categorical.from_codes(codes[column.cells.codes], names, validate=False)


def read_ids(column: Column, *, required: bool) -> pd.Index:
    texts, codes = column.cells.texts, column.cells.codes
    empty = column.marked(~matching(texts, r"\d"), USUAL_MARKS)
    column.report(empty[codes] & required, "the patient id is missing.")
    rounded = matching(texts, r"^\d([.,]\d+)?[eE]\+\d+$")
    column.refuse(rounded, "a spreadsheet has rounded this id. Export the column as text.")
    if (matching(texts, r"^\d+[.,]0+$") | empty).all():  # Whole numbers, saved as decimals.
        texts = pc.replace_substring_regex(texts, r"[.,]0+$", "")
    return pd.Index(np.where(empty, "", texts.to_numpy(zero_copy_only=False))[codes], dtype=object)
