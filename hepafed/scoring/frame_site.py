"""Dated records that are held as DataFrames, where a site has files."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from hepafed_shared.data.parsing.reader import Reader
from hepafed_shared.data.parsing.site import PATIENT_TABLES, Site
from hepafed_shared.data.readers.cells import name_key
from hepafed_shared.data.readers.frames import table_of
from hepafed_shared.data.readers.problems import quoted, table_error


@dataclass(frozen=True)
class FrameSite(Site):
    frames: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def has(self, name: str, *aliases: str) -> bool:
        return bool(self._keys(name, *aliases))

    def patients(self, expected: Iterable[str]) -> Reader:
        return self._reader(self._keys(*PATIENT_TABLES), None)

    def table(
        self, name: str, *aliases: str, expected: Iterable[str] = (), required: bool = True
    ) -> Reader | None:
        keys = self._keys(name, *aliases)
        return (
            self._reader(keys, name)
            if keys or (required and name not in self.mapping.absent)
            else None
        )

    def _keys(self, *names: str) -> list[str]:
        return [key for key in self.frames if name_key(key) in map(name_key, names)]

    def _reader(self, keys: list[str], name: str | None) -> Reader:
        if not keys:
            given = quoted(list(self.frames), 8)
            raise table_error(self.path, f"none of {given} is called {name or 'patients'!r}.")
        return self.reader(table_of(self.frames[keys[0]], keys[0]), name)
