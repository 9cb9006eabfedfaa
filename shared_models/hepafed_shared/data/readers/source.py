"""Where a site's tables come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass

from hepafed_shared.data.readers.cells import Table


@dataclass(frozen=True)
class Request:
    """What is wanted of one table. A source may always give more."""

    headers: Collection[str] = ()
    encoding: str | None = None
    sheet: str | None = None


Opener = Callable[[Request], Table]


class Source(ABC):
    @abstractmethod
    def find(self, name: str) -> Opener | None:
        """The table of that name, in any letter case."""

    def only(self) -> Opener | None:
        """The table, if there is just one."""
        return None
