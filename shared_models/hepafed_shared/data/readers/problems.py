"""What is wrong with a site's data, collected so that it can all be mended in one go."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hepafed_shared.errors import HepafedError

_SHOWN_ROWS = 5
_SHOWN_PROBLEMS = 6


@dataclass(frozen=True)
class Problem:
    """One kind of fault in one column, with every row that has it."""

    source: str
    column: str | None
    """The study's name for the column; None for a fault of the whole table."""
    rows: tuple[int, ...]
    """Numbered as a spreadsheet shows them. A DataFrame's first row is 1."""
    message: str
    header: str | None = None
    """The column's name in the file."""

    def place(self, most: int | None = _SHOWN_ROWS) -> str:
        """Such as "column 'age', rows 3, 7", with at most so many rows."""
        parts = []
        if self.column is not None:
            renamed = f" ({self.column})" if self.header not in (None, self.column) else ""
            parts.append(f"column {self.header or self.column!r}{renamed}")
        if self.rows:
            shown = ", ".join(map(str, self.rows[:most]))
            rest = len(self.rows) - (most or len(self.rows))
            more = f" and {rest:,} more" if rest > 0 else ""
            parts.append(f"{'rows' if len(self.rows) > 1 else 'row'} {shown}{more}")
        return ", ".join(parts)

    def __str__(self) -> str:
        return f"{', '.join(filter(None, [self.source, self.place()]))}: {self.message}"


class DataError(HepafedError):
    """Data that cannot be used as it is. `problems` holds all of them; the text only the first."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return str(self.problems[0])
        lines = [f"{len(self.problems)} problems in the data:", *self.problems[:_SHOWN_PROBLEMS]]
        if len(self.problems) > _SHOWN_PROBLEMS:
            lines.append("`hepafed check STUDY --data DATA` lists them all.")
        return "\n  ".join(map(str, lines))


def require_none(problems: Sequence[Problem]) -> None:
    if problems:
        raise DataError(problems)


def table_error(source: object, message: str, rows: Iterable[int] = ()) -> DataError:
    """A fault that stops a table from being read at all."""
    return DataError([Problem(str(source), None, tuple(rows), message)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(values: Sequence[object], most: int = 3) -> str:
    """The first few values for a message, shortened, with control characters escaped."""
    texts = [str(value) for value in values[:most]]
    shown = ", ".join(repr(text if len(text) <= 40 else f"{text[:39]}…") for text in texts)
    return f"{shown}, …" if len(values) > most else shown
