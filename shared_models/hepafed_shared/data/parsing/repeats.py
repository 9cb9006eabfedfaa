"""A REDCap export with events or repeating instruments, which has several rows for a patient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hepafed_shared.arrays import Bools, Ints
from hepafed_shared.data.readers.cells import Cells, Table, matching, name_key
from hepafed_shared.study.data import Repeat

MARKERS = (
    ("redcap_event_name", "Event Name"),
    ("redcap_repeat_instrument", "Repeat Instrument"),
    ("redcap_repeat_instance", "Repeat Instance"),
)
_EMPTY = r"(?i)^(|na|nan|null)$"


@dataclass(frozen=True)
class Pick:
    """One column's cell for each patient."""

    cells: Cells
    rows: Ints
    """Where each is in the file."""
    differing: Bools
    """The patients who have several different values."""


@dataclass(frozen=True)
class Repeats:
    whole: Table
    owners: Ints
    """Each row's patient."""
    order: Ints
    """The rows by patient, then event, then instance."""
    events: "pd.Index[str]"
    repeated: Bools
    """Whether each row is an instance of something that repeats."""

    @classmethod
    def of(cls, table: Table, id_headers: Sequence[str]) -> Self | None:
        """None for any other table. REDCap writes the record's id just before these columns."""
        places = [[at for name in names for at in table.find(name)] for names in MARKERS]
        if not any(places):
            return None
        start = min(at for own in places for at in own)
        if start != 1 and not (table.find("redcap_event_name") or any(places[1:])):
            return None  # "Event Name" alone may be anyone's column.
        own = [at for header in ("record_id", *id_headers) for at in table.find(header)]
        key = [at for at in own if start != 1 and _filled(table.columns[at]).all()]
        key = key or [max(start - 1, 0)]
        record, event, instrument, instance = (
            _texts(table.columns[at[0]]) if at else pd.Index([""] * len(table))
            for at in (key, *places)
        )
        keys = pd.DataFrame({"record": record, "event": event, "form": instrument, "n": instance})
        if (twice := keys.duplicated(keep=False).to_numpy() | (record == "")).any():
            message = "each row needs a record id, with an event or an instance of its own."
            table = replace(table, faults=[*table.faults, (table.rows[twice].tolist(), message)])
        owners = pd.factorize(record)[0]
        visits = keys.groupby(["record", "event"], sort=False).ngroup().to_numpy()
        numbers = pd.to_numeric(keys["n"], errors="coerce").fillna(0).to_numpy()
        return cls(table, owners, np.lexsort((numbers, visits, owners)), event, instance != "")

    def one_row_each(self) -> Table:
        """With each column's first value."""
        columns = [self.pick(at).cells for at in range(len(self.whole.columns))]
        return replace(self.whole, columns=columns, rows=self.whole.rows[self._firsts()])

    def pick(self, position: int, event: str | None = None, repeat: Repeat | None = None) -> Pick:
        cells = self.whole.columns[position]
        filled = _filled(cells) & (True if event is None else self.in_event(event))
        rows = self.order[filled[self.order]]
        rows = rows[::-1] if repeat == "last" else rows
        patients, first = np.unique(self.owners[rows], return_index=True)
        chosen = self._firsts()
        chosen[patients] = rows[first]
        texts = _texts(cells)
        differing = np.zeros(len(chosen), bool)
        differing[self.owners[rows[texts[rows] != texts[chosen[self.owners[rows]]]]]] = True
        picked = cells.take(chosen).blanked(~filled[chosen])
        return Pick(picked, self.whole.rows[chosen], differing & (repeat is None))

    def in_event(self, name: str) -> Bools:
        """The raw name baseline_arm_1 is also the labelled "Baseline (Arm 1: Drug A)"."""
        known = [event for event in self.events.unique() if _event_key(event) == _event_key(name)]
        return self.events.isin(known)

    def comes_later(self, position: int) -> bool:
        """Whether the column is filled in a repeating instrument, or after the first event."""
        first = self.events.value_counts(sort=False).index[:1]
        later = self.repeated | ~self.events.isin(first)
        return bool((_filled(self.whole.columns[position]) & later).any())

    def _firsts(self) -> Ints:
        return self.order[np.unique(self.owners[self.order], return_index=True)[1]]


def _filled(cells: Cells) -> Bools:
    filled: Bools = ~matching(cells.texts, _EMPTY)[cells.codes]
    return filled


def _texts(cells: Cells) -> "pd.Index[str]":
    texts = cells.texts.to_numpy(zero_copy_only=False)[cells.codes]
    return pd.Index(np.where(_filled(cells), texts, ""), dtype=object)


def _event_key(name: str) -> str:
    plain = name.lower().replace("(", " ").partition(":")[0]
    return name_key(plain).replace(".", "").removesuffix("arm1")
