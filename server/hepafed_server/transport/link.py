"""How the coordinator reaches its sites."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Protocol

from hepafed_shared.protocol.wire import Reply


class Link(Protocol):
    def present(self) -> Collection[str]:
        """The sites that are connected now."""

    def exchange(
        self, messages: Mapping[str, Sequence[bytes]], enough: int
    ) -> Iterator[tuple[str, Reply]]:
        """Sends each site its requests, and yields one reply from each as it arrives.

        It waits for missing sites, and sends to them again, for as long as it takes. Only once
        `enough` sites have replied may it give up on the rest.
        """
