"""The largest input that is read. Anything larger is refused before it is parsed."""

from hepafed_shared.errors import HepafedError

MOST_BYTES = 2 * 10**9
"""Of one file, and of a workbook's contents once unpacked."""
MOST_ROWS = 50_000_000
MOST_COLUMNS = 10_000
MOST_CELLS = 10**9
MOST_WORKBOOK_CELLS = 10**8


def require_at_most(limit: int, count: int, what: str, source: object) -> None:
    if count > limit:
        raise HepafedError(
            f"{source}: it has {count:,} {what}, and the limit is {limit:,}. "
            "Keep only what the study needs."
        )


def require_size(source: object, rows: int, columns: int) -> None:
    require_at_most(MOST_ROWS, rows, "rows", source)
    require_at_most(MOST_COLUMNS, columns, "columns", source)
    require_at_most(MOST_CELLS, rows * columns, "cells", source)
