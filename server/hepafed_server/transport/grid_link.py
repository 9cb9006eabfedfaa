"""A link to the sites over any Flower Grid."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from flwr.app import Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.flower import messages as flower
from hepafed_shared.protocol.wire import MEANINGS, Code, Reply

ABSENT, WORKING = "not connected", "working on its answer"
UNRECORDED = "it cannot write its ledger, so it releases nothing; its disk may be full"
_UNDELIVERED = {
    ErrorCode.MESSAGE_UNAVAILABLE,
    ErrorCode.REPLY_MESSAGE_UNAVAILABLE,
    ErrorCode.NODE_UNAVAILABLE,
}
PATIENCE = 60.0
_LONGEST_PAUSE = 10.0
_GRACE = 10.0
"""Seconds that other sites have to refuse too, so that the lead hears of them all at once."""


@dataclass
class _Exchange:
    waiting: set[str]
    due: dict[str, float]
    """When each site that has no message in flight is to be sent one."""
    sent: dict[str, dict[int, str]] = field(default_factory=dict)
    """For each message in flight, its sites by their places on the node."""
    setbacks: Counter[str] = field(default_factory=Counter)
    unrecorded: set[str] = field(default_factory=set)
    refusals: dict[Code, list[str]] = field(default_factory=lambda: defaultdict(list))

    def again(self, site: str) -> None:
        """At once the first time, and then ever later."""
        pause = min(2 ** min(self.setbacks[site], 8) - 1, _LONGEST_PAUSE)
        self.due[site] = time.monotonic() + pause
        self.setbacks[site] += 1


class GridLink:
    def __init__(
        self,
        grid: Grid,
        *,
        keys: Mapping[bytes, str] | None = None,
        poll: float = 0.02,
        patience: float = PATIENCE,
        on_waiting: Callable[[Mapping[str, str]], None] = lambda reasons: None,
    ) -> None:
        """With `keys`, a node is the site that its public key belongs to, and is not asked.

        `on_waiting` hears, at each poll that brings nothing, why each site has yet to reply. Once
        enough have replied, the rest are given up on `patience` seconds after they were asked.
        """
        self._grid, self._keys = grid, keys
        self._poll, self._patience, self._on_waiting = poll, patience, on_waiting
        self._seats: dict[str, tuple[int, int]] = {}
        """Each site's node, and its place there."""
        self._greeted: set[int] = set()
        self._greetings: dict[str, int] = {}
        self._overdue: dict[str, dict[int, str]] = {}
        """Messages that were given up on. Their sites count as absent until they are settled."""

    def present(self) -> Collection[str]:
        self._look()
        return self._seats.keys() - {s for sites in self._overdue.values() for s in sites.values()}

    def exchange(
        self, messages: Mapping[str, Sequence[bytes]], enough: int
    ) -> Iterator[tuple[str, Reply]]:
        began = heard = time.monotonic()
        own = _Exchange(set(messages), dict.fromkeys(messages, began))
        while own.waiting:
            polled, before = time.monotonic(), len(own.waiting)
            self._send(own, messages)
            yield from self._receive(own)
            now = time.monotonic()
            heard = now if len(own.waiting) < before else heard
            if own.refusals and (not own.sent or now - heard > _GRACE):
                raise HepafedError(_refused(own.refusals))
            if len(own.waiting) == before:
                answered = len(messages) - len(own.waiting)
                if answered >= enough and now - began > self._patience and not own.refusals:
                    self._overdue |= own.sent
                    return
                self._on_waiting(self._reasons(own))
                time.sleep(max(0, polled + self._poll - now))

    def _pull(self, ids: list[str]) -> Iterable[Message]:
        return self._grid.pull_messages(ids) if ids else ()

    def _look(self) -> None:
        if self._keys is None:
            self._greet()
        else:
            known = (node for node in self._grid.get_nodes() if node.public_key in self._keys)
            self._seats = {self._keys[node.public_key]: (node.node_id, 0) for node in known}

    def _greet(self) -> None:
        """Asks new nodes for their sites' names, and forgets those that have left."""
        nodes = set(self._grid.get_node_ids())
        if new := sorted(nodes - self._greeted):
            ids = self._grid.push_messages([flower.greeting(node) for node in new])
            self._greetings |= {id_: node for id_, node in zip(ids, new, strict=False) if id_}
            self._greeted |= set(self._greetings.values())
        for message in self._pull(list(self._greetings)):
            node = self._greetings.pop(message.metadata.reply_to_message_id)
            if _undelivered(message):
                self._greeted.discard(node)
            for place, name in enumerate(flower.names_in(message)):
                self._seats.setdefault(name, (node, place))
        self._greeted &= nodes
        self._seats = {name: seat for name, seat in self._seats.items() if seat[0] in nodes}

    def _send(self, own: _Exchange, messages: Mapping[str, Sequence[bytes]]) -> None:
        """One message a node, for the sites that are due and connected."""
        due = {site for site, when in own.due.items() if when <= time.monotonic()}
        if due - self._seats.keys():
            self._look()
        nodes: dict[int, dict[int, str]] = defaultdict(dict)
        for site in sorted(due & self._seats.keys()):
            node, place = self._seats[site]
            nodes[node][place] = site
        batch = [
            flower.asking({place: messages[site] for place, site in sites.items()}, node)
            for node, sites in nodes.items()
        ]
        ids = self._grid.push_messages(batch) if batch else ()
        for id_, sites in zip(ids, nodes.values(), strict=False):
            if id_:
                own.sent[id_] = sites
                for site in sites.values():
                    del own.due[site]

    def _receive(self, own: _Exchange) -> Iterator[tuple[str, Reply]]:
        for message in self._pull([*own.sent, *self._overdue]) if own.sent else ():
            self._overdue.pop(message.metadata.reply_to_message_id, None)
            for place, site in own.sent.pop(message.metadata.reply_to_message_id, {}).items():
                reply = flower.reply_in(message, place)
                if _undelivered(message):
                    self._greeted.discard(self._seats.pop(site, (0, 0))[0])
                    own.again(site)
                elif reply.code == Code.CANNOT_RECORD:
                    own.unrecorded.add(site)
                    own.again(site)
                else:
                    own.waiting.remove(site)
                    if reply.code == Code.OK:
                        yield site, reply
                    else:
                        own.refusals[reply.code].append(site)

    def _reasons(self, own: _Exchange) -> dict[str, str]:
        self._look()
        here = self._seats
        return {
            site: ABSENT if site not in here else UNRECORDED if site in own.unrecorded else WORKING
            for site in own.waiting
        }


def _undelivered(message: Message) -> bool:
    return message.has_error() and message.error.code in _UNDELIVERED


def _refused(refusals: Mapping[Code, list[str]]) -> str:
    return "\n".join(
        f"{'Site' if len(sites) == 1 else 'Each of'} {', '.join(sorted(sites))} {MEANINGS[code]}."
        for code, sites in sorted(refusals.items())
    )
