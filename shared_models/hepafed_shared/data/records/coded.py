"""Which rows of a table of diagnoses, drugs or tests are on which of the study's lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Ints
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.problems import quoted
from hepafed_shared.data.readers.source import Among, Filter
from hepafed_shared.data.records.icd import UNSTATED
from hepafed_shared.data.records.names import CodedTable
from hepafed_shared.data.records.vocabulary import Vocabulary, concept_ids
from hepafed_shared.study.codes import Codes
from hepafed_shared.study.columns import token

# OMOP's concepts for "history of", whose answer is the condition, and for answers that say no.
_HISTORY = (1340204, 4214956)
_DENIALS = (4188540, 45878245, 4132135, 9189, 9190)


@dataclass(frozen=True)
class Kinds:
    """A table's distinct ways of coding a row. Each is matched once, however many rows have it."""

    reader: Reader
    table: CodedTable
    vocabulary: Vocabulary
    rows: Ints
    """Each row's kind, or -1 for a row that is passed over."""
    codes: list[str]
    concepts: Ints
    source_concepts: Ints
    stated: Ints
    """The revision of the ICD that the row states."""

    @cached_property
    def standard(self) -> pd.DataFrame:
        return self.vocabulary.describe(self.concepts)

    def marked(self, kinds: Bools) -> Bools:
        """The rows of those kinds."""
        return np.asarray(np.append(kinds, False)[self.rows])

    def refuse(self, kinds: Bools, message: str) -> None:
        shown = [self.codes[at] or self.concepts[at] for at in np.flatnonzero(kinds)[:4]]
        self.reader.report(self.table.code, self.marked(kinds), f"{quoted(shown)}: {message}")

    def among(self, family: set[int]) -> Bools:
        wanted = list(family)
        return np.isin(self.concepts, wanted) | np.isin(self.source_concepts, wanted)

    def on(self, listed: Codes) -> Bools:
        """By a whole code or name, by the standard concept's code, or by the concept itself."""
        found = self.among(self.vocabulary.family(listed.concepts))
        if listed.names:
            for texts in self._tokens:
                found |= texts.isin(listed.names)
            unseen = [name for name in listed.names if not any(name in own for own in self._tokens)]
            mistaken = self.among({int(name) for name in unseen if name.isdecimal()} - {0})
            ids = quoted(sorted(set(self.concepts[mistaken].tolist())))
            self.refuse(
                mistaken,
                f"the study lists its concept id, {ids}, as a code. Move that to concepts = […].",
            )
        return found

    @cached_property
    def _tokens(self) -> "list[pd.Index[str]]":
        spellings = self.codes, self.standard["concept_code"]
        return [pd.Index(list(map(token, texts)), dtype=object) for texts in spellings]


def kinds_of(
    reader: Reader,
    table: CodedTable,
    vocabulary: Vocabulary,
    usable: Bools,
    stated: Ints | None = None,
) -> Kinds:
    """Of the `usable` rows that have a code or a concept."""
    concepts, sources, answers = (
        concept_ids(reader, column)
        for column in (table.concept, table.source_concept, table.answer)
    )
    concepts = np.where(np.isin(concepts, _HISTORY), answers, concepts)
    codes = pd.Categorical.from_codes(np.full(len(reader), -1), pd.Index([], dtype=object))
    if reader.has(table.code) or not (table.concept and reader.has(table.concept)):
        codes = reader.texts(table.code)
    usable = usable & ((codes.codes >= 0) | (concepts > 0)) & ~np.isin(answers, _DENIALS)
    stated = np.full(len(reader), UNSTATED) if stated is None else stated
    columns = [column[usable] for column in (codes.codes, concepts, sources, stated)]
    kinds = np.zeros(usable.sum(), np.int64)
    for column in columns:
        own, distinct = pd.factorize(column)
        kinds = pd.factorize(kinds * len(distinct) + own)[0]
    rows, first = np.full(len(reader), -1), np.zeros(kinds.max(initial=-1) + 1, int)
    rows[usable], first[kinds] = kinds, np.arange(len(kinds))
    texts = np.append(codes.categories.to_numpy(), "")[columns[0][first]].tolist()
    return Kinds(reader, table, vocabulary, rows, texts, *(column[first] for column in columns[1:]))


def narrowed(
    site: Site,
    table: CodedTable,
    vocabulary: Vocabulary,
    relevant: Callable[[Kinds], Sequence[Bools]],
    within: Filter = (),
) -> list[Among]:
    """For a database, what picks the rows that may be `relevant`. For files, nothing.

    The database lists the ways in which the table is coded, and they are matched here, just as a
    file's rows are. So no rule for matching is written a second time in SQL.
    """
    if not site.source.filters:
        return []
    ways = site.table(
        *table.names, expected=table.coding, required=False, where=within, distinct=True
    )
    if ways is None:
        return []
    kinds = kinds_of(ways.silenced(), table, vocabulary, np.ones(len(ways), bool))
    rows = kinds.marked(np.any(relevant(kinds), axis=0))
    return [
        Among(column, set(ways.cells(column).take(rows).texts.to_pylist()) - {"", "0"})
        for column in table.coding
        if ways.has(column) and column != table.answer
    ]
