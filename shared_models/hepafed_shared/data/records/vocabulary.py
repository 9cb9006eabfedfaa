"""An OMOP export's concept table, where it has one. It outranks the source values."""

from functools import cached_property

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Ints
from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import Site
from hepafed_shared.data.records import icd


class Vocabulary:
    def __init__(self, site: Site) -> None:
        self._site = site

    def diagnoses(
        self, reader: Reader, codes: "pd.Categorical[str]", stated: Ints
    ) -> "tuple[pd.Categorical[str], Ints]":
        """The code and the revision of each row whose source concept is one of the ICD's."""
        column = "condition_source_concept_id"
        vocabularies = self._look_up(reader, column, "vocabulary_id")
        systems = vocabularies.map(icd.stated_system, na_action="ignore")
        known = systems.isin([icd.NINE, icd.TEN]).to_numpy()
        if not known.any():
            return codes, stated
        written = np.where(known, self._look_up(reader, column, "concept_code"), codes)
        return pd.Categorical(written), np.where(known, systems, stated).astype(int)

    def drugs(self, reader: Reader) -> "pd.Categorical[str]":
        return pd.Categorical(self._look_up(reader, "drug_concept_id", "concept_name"))

    @cached_property
    def _concepts(self) -> Reader | None:
        return self._site.table("concept", expected=["concept_id"], required=False)

    def _look_up(self, reader: Reader, column: str, field: str) -> "pd.Series[str]":
        texts = pd.Series(np.full(len(reader), None))
        if reader.has(column) and (concepts := self._concepts):
            table = pd.Series(concepts.texts(field), concepts.ids("concept_id")).astype(object)
            texts = table[~table.index.duplicated()].reindex(reader.ids(column, required=False))
        return texts
