"""The link to simulated sites, none of which is ever absent."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from flwr.app import Message
from flwr.serverapp import Grid

from hepafed_server.transport.grid_link import GridLink
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.wire import Reply


class SimulatedLink(GridLink):
    """A slow site is always waited for, so the machine's load cannot change a result. A node
    that fails ends the run, since no steward will come to restart it."""

    def __init__(self, sites: Collection[str], grid: Grid) -> None:
        super().__init__(grid)
        self._sites = sites

    def present(self) -> Collection[str]:
        return self._sites

    def exchange(
        self, messages: Mapping[str, Sequence[bytes]], enough: int
    ) -> Iterator[tuple[str, Reply]]:
        return super().exchange(messages, len(messages))

    def _pull(self, ids: list[str]) -> Iterable[Message]:
        for message in super()._pull(ids):
            if message.has_error() or not message.content:
                raise HepafedError("A simulated node failed. The log above gives the cause.")
            yield message
