"""A table as text, whatever file it came from, before any cell is given a meaning."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hepafed_shared.arrays import Bools, Ints

Texts = Any
"""An Arrow array of strings."""
Fault = tuple[Sequence[int], str]
"""Rows that could not be split into the table's columns, and why."""

_BLANKS = "\0 \t\r\n\u00a0\u2007\u202f\u3000\u200b\u200e\u200f\ufeff"
_SEPARATORS = re.compile(rf"(?<=\d)([\s_.-]+)(?=\d)|[\s_.{_BLANKS}]|(?<=\w)-(?=\w)")
# ="007" and '007 keep a spreadsheet from dropping zeros; quotes stay on after ", ".
_WRAPPED = r"""^(?:=?"([^"]*)"|'([-+=@\d].*))$"""


def name_key(name: str) -> str:
    """What two spellings of a column's or a table's name share: "Patient ID" is "patient_id"."""
    folded = unicodedata.normalize("NFKC", name).casefold().lstrip("'")
    return _SEPARATORS.sub(lambda found: "." if found[1] else "", folded)


def matching(texts: Texts, pattern: str) -> Bools:
    found: Bools = pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)
    return found


@dataclass(frozen=True)
class Cells:
    """One column. Each distinct text is held, and later parsed, once."""

    texts: Texts
    codes: Ints
    """For each row, the position of its text."""
    stored: Bools
    """For each text, whether the file stored it as a number, so that its point is no guess."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What the file says that each code stands for."""
    unit: str | None = None
    """As the file states it, apart from the header."""
    title: str | None = None
    """The file's longer name for the column."""

    @classmethod
    def of(cls, column: Texts, *, stored: bool = False) -> Self:
        """From an Arrow column of any type that has a text form. Null is the empty text."""
        if not pa.types.is_dictionary(column.type):
            column = pc.dictionary_encode(column, null_encoding="encode")
        encoded = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        texts = encoded.dictionary.cast(pa.string()).fill_null("")
        if not stored:
            texts = pc.utf8_trim(texts, _BLANKS)
            if matching(texts, "^[=\"']").any():
                texts = pc.replace_substring_regex(texts, _WRAPPED, r"\1\2")
        return cls(texts, encoded.indices.to_numpy(), np.full(len(texts), stored))

    @classmethod
    def repeating(cls, text: str, rows: int) -> Self:
        return cls(pa.array([text]), np.zeros(rows, np.int32), np.zeros(1, bool))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of all of the parts."""
        starts = np.cumsum([0, *(len(part.texts) for part in parts[:-1])], dtype=np.int32)
        return replace(
            parts[0],
            texts=pa.concat_arrays([part.texts for part in parts]),
            codes=np.concatenate([part.codes + at for part, at in zip(parts, starts, strict=True)]),
            stored=np.concatenate([part.stored for part in parts]),
        )

    @property
    def filled(self) -> Bools:
        """For each row, whether it has any text."""
        filled: Bools = (pc.binary_length(self.texts).to_numpy() > 0)[self.codes]
        return filled

    def text(self, row: int) -> str:
        return str(self.texts[int(self.codes[row])].as_py())

    def take(self, rows: Ints | Bools) -> Self:
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.texts)) > 0
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        texts = self.texts.filter(used)
        return replace(self, texts=texts, codes=renumbered[codes], stored=self.stored[used])

    def blanked(self, rows: Bools) -> Self:
        texts = pa.concat_arrays([self.texts, pa.array([""])])
        codes, stored = np.where(rows, len(self.texts), self.codes), np.append(self.stored, False)
        return replace(self, texts=texts, codes=codes, stored=stored).take(np.arange(len(codes)))

    def respelt(self, spellings: Mapping[str, str]) -> Self:
        if not spellings:
            return self
        texts = [spellings.get(text, text) for text in self.texts.to_pylist()]
        return replace(self, texts=pa.array(texts, pa.string()), labels={})


@dataclass(frozen=True)
class Table:
    source: str
    """How messages name the table."""
    headers: Sequence[str]
    columns: Sequence[Cells]
    rows: Ints
    """Each row's number in the file."""
    delimiter: str | None = None
    faults: Sequence[Fault] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, header in enumerate(self.headers):
            positions.setdefault(name_key(header), []).append(position)
        return positions

    def find(self, name: str) -> list[int]:
        """The positions of the columns so named. An exact spelling beats a near one."""
        near = self._positions.get(name_key(name), [])
        return [position for position in near if self.headers[position] == name] or near

    def take(self, rows: Bools) -> Self:
        """Some of the rows, under their own numbers."""
        return replace(self, columns=[one.take(rows) for one in self.columns], rows=self.rows[rows])
