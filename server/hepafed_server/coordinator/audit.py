"""The lead's audit log: who enrolled, proposed, started or cancelled what, and when.

It holds nothing of any patient. What left a site is in that site's own log, which is sealed.
"""

from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from hepafed_shared.protocol.consortium.actor import actor
from hepafed_shared.protocol.consortium.documents import printable
from hepafed_shared.store import open_store

FORMAT = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS audit (
    number INTEGER PRIMARY KEY, time TEXT NOT NULL, event TEXT NOT NULL, proposal TEXT NOT NULL,
    detail TEXT NOT NULL, account TEXT NOT NULL);
"""


class Action(NamedTuple):
    number: int
    time: str
    event: str
    proposal: str
    detail: str
    account: str

    @property
    def line(self) -> str:
        start = f"{self.number:>5} {self.time} {self.proposal[:8]:8} {self.event:9}"
        return printable(f"{start} {self.detail}, by {self.account}")


@dataclass(frozen=True)
class AuditLog:
    private: Path

    def add(self, event: str, *details: str, proposal: str = "") -> None:
        """One entry for each detail."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        rows = [(time, event, proposal, detail, actor()) for detail in details]
        with closing(open_store(self.private / "audit.db", _SCHEMA, FORMAT)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.executemany("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)", rows)

    def newest(self, most: int = -1, before: int = 0) -> list[Action]:
        query = "SELECT * FROM audit WHERE number < ? ORDER BY number DESC LIMIT ?"
        with closing(open_store(self.private / "audit.db", _SCHEMA, FORMAT)) as db:
            return [Action(*row) for row in db.execute(query, (before or 2**62, most))]
