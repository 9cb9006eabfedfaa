"""The link to simulated sites, none of which is ever absent."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from flwr.app import Message
from flwr.serverapp import Grid

from hepafed_server.transport.grid_link import GridLink
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.wire import Reply


class SimulatedLink:
    """A slow site is always waited for, so the machine's load cannot change a result. A node
    that fails ends the run, since no steward will come to restart it."""

    def __init__(self, sites: Collection[str], grid: Grid) -> None:
        self._sites, self._link = sites, GridLink(cast(Grid, _Unforgiving(grid)))

    def present(self) -> Collection[str]:
        return self._sites

    def exchange(
        self, messages: Mapping[str, Sequence[bytes]], enough: int
    ) -> Iterator[tuple[str, Reply]]:
        return self._link.exchange(messages, len(messages))


class _Unforgiving:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid

    def __getattr__(self, name: str) -> Any:
        return getattr(self._grid, name)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        for message in self._grid.pull_messages(message_ids):
            if message.has_error() or not message.content:
                raise HepafedError("A simulated node failed. The log above gives the cause.")
            yield message
