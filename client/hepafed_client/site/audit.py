"""The audit log: every approval, release and refusal, in a hash chain.

Each entry's hash is SHA-256 of the one before it and its own text, so anyone can recompute the
chain. A seal, an HMAC under the site's secret, is rolled forward with each entry and its earlier
values are not kept, so the log cannot be rewritten or cut short without that secret. Putting back
an older copy of the whole ledger shows only against what is known elsewhere.
"""

import hashlib
import hmac
import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from hepafed_shared.errors import HepafedError

SCHEMA = """
CREATE TABLE IF NOT EXISTS audit (
    number INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS seal (only INTEGER PRIMARY KEY CHECK (only = 1), value TEXT NOT NULL);
"""
Standing = Literal["approved", "revoked", "finished"]
STANDINGS: tuple[Standing, ...] = ("approved", "revoked", "finished")
"""The ledger's column `revoked` holds a place in this."""
Event = Literal[
    Standing,
    "declined",
    "policy",
    "mapping",
    "trusted",
    "charged",
    "released",
    "repeated",
    "refused",
]


@dataclass(frozen=True)
class Entry:
    number: int
    text: str
    hash: str

    @property
    def fields(self) -> dict[str, Any]:
        """The time, the event, the proposal's fingerprint and the event's own detail."""
        return dict(json.loads(self.text))


@dataclass(frozen=True)
class Filter:
    """Which entries are wanted. An empty field asks for nothing."""

    event: str = ""
    proposal: str = ""
    """The start of a fingerprint."""
    text: str = ""
    since: str = ""
    until: str = ""
    """Days in UTC, as 2027-01-31. Both count."""


_MATCHING = """
SELECT * FROM audit WHERE number > :after AND number < :before
    AND (:event = '' OR instr(substr(entry, 1, 150), '"event": "' || :event || '"'))
    AND (:proposal = '' OR instr(substr(entry, 1, 150), '"proposal": "' || :proposal))
    AND (:since = '' OR substr(entry, 11, 10) >= :since)
    AND (:until = '' OR substr(entry, 11, 10) <= :until)
    AND (:text = '' OR instr(lower(entry), lower(:text)))
ORDER BY number {order} LIMIT :most
"""


@dataclass(frozen=True)
class Books:
    """What the ledger's tables hold, row for row."""

    standings: dict[str, Standing]
    """For each approved proposal."""
    reserved: Counter[tuple[Any, ...]]
    charges: Counter[tuple[Any, ...]]


class AuditLog:
    def __init__(self, db: sqlite3.Connection, key: bytes) -> None:
        self._db, self._key = db, key

    def append(self, event: Event, proposal: str, **detail: object) -> None:
        """Call it inside the transaction that records the event itself."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        text = json.dumps({"time": time, "event": event, "proposal": proposal, **detail})
        last = self._db.execute("SELECT hash FROM audit ORDER BY number DESC LIMIT 1").fetchone()
        link = _link(last[0] if last else "", text)
        self._db.execute("INSERT INTO audit (entry, hash) VALUES (?, ?)", (text, link))
        self._db.execute("REPLACE INTO seal VALUES (1, ?)", (self._sealed(self._seal(), link),))

    def entries(self, event: Event | None = None) -> Iterator[Entry]:
        return iter(self.matching(Filter(event or ""), -1))

    def matching(
        self, wanted: Filter, most: int, *, after: int = 0, before: int = 0, newest: bool = False
    ) -> list[Entry]:
        """The first, or the `newest`, of those whose number is between `after` and `before`.

        With `most` at -1, all of them.
        """
        given = vars(wanted) | {"text": json.dumps(wanted.text)[1:-1]}
        given |= {"most": most, "after": after, "before": before or 2**62}
        query = _MATCHING.format(order="DESC" if newest else "ASC")
        return [Entry(*row) for row in self._db.execute(query, given)]

    def last(self) -> Entry | None:
        row = self._db.execute("SELECT * FROM audit ORDER BY number DESC LIMIT 1").fetchone()
        return Entry(*row) if row else None

    def verify(self) -> None:
        link = seal = ""
        for entry in self.entries():
            link = _link(link, str(entry.text))
            if link != entry.hash:
                raise HepafedError(f"The audit log was altered at or before entry {entry.number}.")
            seal = self._sealed(seal, link)
        if seal != self._seal():
            raise HepafedError("The audit log was rewritten or cut short: its seal does not match.")

    def replay(self) -> Books:
        """What the books must hold, by the log."""
        last, queries = {}, {}
        for fields in (entry.fields for entry in self.entries()):
            if fields["event"] in STANDINGS:
                last[fields["proposal"]] = fields
            elif fields["event"] in ("charged", "released"):
                queries[fields["proposal"], fields["sequence"]] = fields["queries"]
        return Books(
            {proposal: fields["event"] for proposal, fields in last.items()},
            Counter(
                (p, *charge) for p, fields in last.items() for charge in fields.get("reserved", ())
            ),
            Counter((*request, *query) for request, own in queries.items() for query in own),
        )

    def _seal(self) -> str:
        row = self._db.execute("SELECT value FROM seal").fetchone()
        return str(row[0]) if row else ""

    def _sealed(self, seal: str, link: str) -> str:
        return hmac.new(self._key, f"{seal}{link}".encode(), "sha256").hexdigest()


def _link(previous: str, text: str) -> str:
    return hashlib.sha256(f"{previous}{text}".encode()).hexdigest()
