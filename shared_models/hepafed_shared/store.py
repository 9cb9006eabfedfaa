"""A SQLite file that only its owner can read, with a format version."""

import sqlite3
from pathlib import Path

from hepafed_shared.errors import DiskError, HepafedError

_DURABLE = "PRAGMA synchronous = EXTRA"
"""A commit survives a power cut."""
_QUICK = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"


def open_store(
    path: Path | None, schema: str, version: int, *, durable: bool = True
) -> sqlite3.Connection:
    """Opens or creates the store. Without a path it lives in memory, for simulation.

    One that is not `durable` is for one process alone, and does not wait for the disk. A power cut
    leaves it whole, but may take its last commits.
    """
    if path:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # Closing any descriptor of an open store would drop its locks.
            path.touch(mode=0o600)
    db = sqlite3.connect(
        path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False
    )
    try:
        if not durable:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")  # Its log then needs no shared memory.
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found > version:
            raise HepafedError(f"{path} was written by a newer hepafed. Upgrade to open it.")
        db.executescript(_DURABLE if durable else _QUICK)
        db.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
        if not found:
            db.executescript(f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {version}; COMMIT;")
    except sqlite3.DatabaseError as error:
        kind = DiskError if isinstance(error, sqlite3.OperationalError) else HepafedError
        raise kind(f"{path} cannot be opened: {error}") from None
    return db
