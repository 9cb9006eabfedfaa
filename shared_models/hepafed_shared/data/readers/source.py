"""Where a site's tables come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from hepafed_shared.data.readers.cells import Table


@dataclass(frozen=True)
class Among:
    """The rows in which a column has one of the values."""

    column: str
    values: Collection[str]


Filter = Sequence[Sequence[Among]]
"""A row passes if it is among one of the choices of each inner sequence that has any."""


@dataclass(frozen=True)
class Request:
    """What is wanted of one table. A source may always give more."""

    headers: Collection[str] = ()
    encoding: str | None = None
    sheet: str | None = None
    where: Filter = ()
    distinct: bool = False
    whole: bool = False
    """Every column, and not only those with the `headers`."""


Opener = Callable[[Request], Table]


class Source(ABC):
    filters = False
    """Whether it heeds `where` and `distinct`, so that a narrow request saves work."""

    @abstractmethod
    def find(self, name: str) -> Opener | None:
        """The table of that name, in any letter case."""

    def only(self) -> Opener | None:
        """The table, if there is just one."""
        return None
