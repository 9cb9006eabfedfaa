"""An OMOP instance's concepts and their hierarchy. Only those that are asked for are read."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Ints
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.readers.problems import Problem
from hepafed_shared.data.readers.source import Among

_FIELDS = ("concept_name", "vocabulary_id", "concept_code")
_ANCESTRY = ("ancestor_concept_id", "descendant_concept_id")
_RELATION = ("concept_id_1", "concept_id_2", "relationship_id", "invalid_reason")


def concept_ids(reader: Reader, column: str) -> Ints:
    """0, which is OMOP's own "no concept", where the cell or the column is missing."""
    if not (column and reader.has(column)):
        return np.zeros(len(reader), np.int64)
    return np.nan_to_num(reader.numbers(column)).astype(np.int64)


class Vocabulary:
    def __init__(self, site: Site, roots: Collection[int] = ()) -> None:
        """The descendants of all of the `roots` are fetched together."""
        self._site, self._roots = site, set(roots)

    def describe(self, ids: Ints) -> pd.DataFrame:
        """A row for each id, with the concept's name, vocabulary and code, or empty texts."""
        wanted = np.unique(ids[ids != 0]).tolist()
        found = self._rows("concept", ("concept_id", *_FIELDS), "concept_id", wanted)
        table = pd.DataFrame(columns=_FIELDS, dtype=object)
        if found:
            texts = {field: np.asarray(found.texts(field), object) for field in _FIELDS}
            table = pd.DataFrame(texts, concept_ids(found, "concept_id"))
        return table[~table.index.duplicated()].reindex(ids).fillna("")

    def family(self, concepts: Collection[int]) -> set[int]:
        """Some of the roots, with all of their descendants."""
        return {*concepts, *(one for root in concepts for one in self._descendants.get(root, ()))}

    def atc_family(self, codes: Collection[str]) -> set[int]:
        """The drugs that the hierarchy puts under these ATC classes."""
        found = self._rows("concept", ("concept_id", *_FIELDS), "concept_code", codes)
        if not found:
            return set()
        classes = concept_ids(found, "concept_id")[
            np.asarray(found.texts("vocabulary_id") == "ATC")
        ]
        return Vocabulary(self._site, classes.tolist()).family(classes.tolist())

    @cached_property
    def _descendants(self) -> dict[int, set[int]]:
        below = defaultdict[int, set[int]](set)
        if found := self._rows("concept_ancestor", _ANCESTRY, _ANCESTRY[0], self._roots):
            for above, one in zip(
                *(concept_ids(found, c).tolist() for c in _ANCESTRY), strict=True
            ):
                below[above].add(one)
            return below
        if self._roots:
            message = "concept_ancestor has none of the study's concepts, so some of their "
            message += "descendants may be missed. Export that table with the vocabulary."
            self._site.notes.append(Problem(str(self._site.path), None, (), message))
        return self._by_relationship()

    def _by_relationship(self) -> dict[int, set[int]]:
        """SNOMED's own "Is a" links, level by level. None leads from a drug to its products."""
        below = {root: {root} for root in self._roots}
        seen, level = set(self._roots), set(self._roots)
        links: list[tuple[int, int]] = []
        while found := self._rows("concept_relationship", _RELATION, "concept_id_2", level):
            valid = np.asarray(found.texts("relationship_id") == "Is a")
            if found.has("invalid_reason"):
                valid &= found.texts("invalid_reason").isna()
            children, parents = (concept_ids(found, one)[valid].tolist() for one in _RELATION[:2])
            links += zip(children, parents, strict=True)
            level = set(children) - seen
            seen |= level
        for family in below.values():
            while more := {child for child, above in links if above in family} - family:
                family |= more
        return below

    def _rows(
        self, name: str, columns: Collection[str], key: str, values: Collection[int | str]
    ) -> Reader | None:
        """The rows of a table that have one of the values. It is falsy if there are none."""
        if not values:
            return None
        texts = sorted(map(str, values))
        reader = self._site.table(
            name, expected=columns, required=False, where=[[Among(key, texts)]]
        )
        if not reader:
            return None
        cells = reader.cells(key)
        written = pd.Index(cells.texts.to_numpy(zero_copy_only=False))
        return reader.part(written.isin([*texts, *(f"{text}.0" for text in texts)])[cells.codes])
