"""The journal: each exchange's queries and sums. Resuming a run replays it.

It is confidential, since sums over all sites can hold small counts.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from hepafed_shared.errors import HepafedError
from hepafed_shared.store import open_store

FORMAT = 2
"""Format 1 lacks the table of losses. It can be read, and its runs are of an earlier protocol."""
_SCHEMA = """
CREATE TABLE IF NOT EXISTS run (identity TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS exchanges (
    number INTEGER PRIMARY KEY, digest TEXT NOT NULL, absent TEXT NOT NULL, queries TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS outcomes (number INTEGER PRIMARY KEY, missing TEXT NOT NULL, sums BLOB);
CREATE TABLE IF NOT EXISTS losses (site TEXT PRIMARY KEY, number INTEGER NOT NULL, sent INTEGER);
"""


@dataclass(frozen=True)
class Exchange:
    digest: str
    absent: frozenset[str]
    """The sites that it went on without."""
    state: Literal["sent", "summed", "abandoned"]
    missing: frozenset[str]
    """The sites that did not answer an abandoned exchange."""
    sums: bytes


class Loss(NamedTuple):
    """The lead gave a site up at this exchange, before or after that had been `sent`."""

    site: str
    number: int
    sent: bool


class Journal:
    def __init__(self, path: Path | None, identity: str, *, simulated: bool = False) -> None:
        """`identity` names the run. Without a path, nothing is kept and the run cannot resume.

        Simulated sites can give any answer again, so their journal need not wait for the disk.
        """
        self._db = open_store(path, _SCHEMA, FORMAT, durable=not simulated)
        self._keeps_sums = path is not None
        found = self._db.execute("SELECT identity FROM run").fetchone()
        if found is None:
            self._db.execute("INSERT INTO run VALUES (?)", (identity,))
        elif found[0] != identity:
            self.close()
            raise HepafedError(
                f"{path} is an unfinished run of another study, or of other data. Run that one "
                "again to finish it, or choose another folder."
            )

    def close(self) -> None:
        self._db.close()

    def get(self, number: int) -> Exchange | None:
        row = self._db.execute(
            "SELECT digest, absent, missing, sums FROM exchanges LEFT JOIN outcomes USING (number)"
            " WHERE number = ?",
            (number,),
        ).fetchone()
        if row is None:
            return None
        digest, absent, missing, sums = row
        return Exchange(
            digest,
            frozenset(json.loads(absent)),
            "sent" if missing is None else "abandoned" if sums is None else "summed",
            frozenset(json.loads(missing or "[]")),
            sums or b"",
        )

    def sending(self, number: int, digest: str, absent: Collection[str], queries: str) -> None:
        """Written first, so that a resumed run asks the same sites under the same numbers."""
        row = number, digest, json.dumps(sorted(absent)), queries
        self._db.execute("INSERT INTO exchanges VALUES (?, ?, ?, ?)", row)

    def summed(self, number: int, sums: bytes) -> None:
        row = number, sums if self._keeps_sums else b""
        self._db.execute("INSERT INTO outcomes VALUES (?, '[]', ?)", row)

    def abandoned(self, number: int, missing: Collection[str]) -> None:
        row = number, json.dumps(sorted(missing))
        self._db.execute("INSERT INTO outcomes VALUES (?, ?, NULL)", row)

    def losses(self) -> list[Loss]:
        return [
            Loss(site, at, bool(sent))
            for site, at, sent in self._db.execute("SELECT * FROM losses")
        ]

    def lose(self, losses: Collection[Loss]) -> None:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            self._db.executemany("INSERT INTO losses VALUES (?, ?, ?)", losses)
