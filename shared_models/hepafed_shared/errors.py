"""The error that a user can act on."""

import sqlite3


class HepafedError(Exception):
    """Bad input or a refused step. The message names the cause and the remedy."""


class DiskError(HepafedError):
    """A file could not be written. The same step can be taken again once it can."""


FAILURES = (HepafedError, sqlite3.OperationalError, OSError)
"""What a user is told of in words, with no traceback."""


def explained(error: Exception) -> str:
    if isinstance(error, sqlite3.OperationalError):
        return f"A database could not be written ({error}). Is the disk full?"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
