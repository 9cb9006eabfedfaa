"""The enrolled sites as nodes of the SuperLink: who is admitted, connected, or in trouble."""

import json
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL, NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.server.superlink.linkstate import LinkState
from flwr.supercore.constant import NodeStatus

from hepafed_server.coordinator.control import Attendance, Presence
from hepafed_server.coordinator.folder import Coordinator
from hepafed_shared import files
from hepafed_shared.protocol.consortium.fleet import HOLD

log = logging.getLogger("hepafed.coordinator")
_TENURE = 2 * HOLD + 5
"""Seconds of silence after which another copy of a site's folder may replace the first."""


@dataclass
class Node:
    id: int
    name: str
    key: bytes
    mask_key: str = ""
    stock: bool = False
    heard: float | None = None
    trouble: str = ""
    """What its last request was turned away for, and the remedy."""
    oversize: str = ""
    """Why its last answer did not arrive, and the remedy."""
    rival: tuple[str, float] | None = None
    """Where and when another copy of its folder was last refused."""
    beat: float | None = None
    """When the SuperLink was last told that it is alive, unless it has left since."""

    @property
    def troubles(self) -> str:
        found = [self.trouble, self.oversize]
        if self.rival and time.time() - self.rival[1] < 2 * _TENURE:
            found.append(
                f"a second copy of its folder, at {self.rival[0]}, is being refused; its steward "
                "must stop that copy and delete it"
            )
        return "; ".join(filter(None, found))


class Nodes:
    """The folder's list is the authority. The database only keeps each key's node id."""

    def __init__(self, coordinator: Coordinator, state: LinkState) -> None:
        self._coordinator, self._state = coordinator, state
        self._by_key: dict[bytes, Node] = {}
        self._read: files.Stamp | None = None
        self._began, self._holders_file = time.time(), coordinator.private / "holders.json"
        self._holders: dict[str, str] = {}
        """By mask key, the copy of the site's folder that connected last."""
        with suppress(FileNotFoundError):
            self._holders = json.loads(self._holders_file.read_bytes())
        self.stranger = "", 0.0
        """Where and when a key that is not enrolled last tried to connect."""
        for node in state.get_node_info(statuses=[NodeStatus.ONLINE]):
            state.deactivate_node(node.node_id)

    def enrolled(self) -> dict[bytes, Node]:
        """By public key. An enrolment or a removal holds from the next request."""
        if (stamp := files.stamp(self._coordinator.enrolled_file)) != self._read:
            before, self._by_key = self._by_key, {}
            for site in self._coordinator.enrolled():
                key = site.node_key_pem
                self._by_key[key] = before.get(key) or Node(self._register(key), site.name, key)
                self._by_key[key].name, self._by_key[key].mask_key = site.name, site.mask_key
            self._read = stamp
        return self._by_key

    def takes(self, node: Node, copy: str, source: str, *, claiming: bool) -> bool:
        """Whether this copy of the site's folder may speak for it. Only a daemon is `claiming`."""
        if (holder := self._holders.get(node.mask_key)) == copy:
            return True
        if holder and time.time() - (node.heard or self._began) < _TENURE:
            if node.rival is None:
                log.warning(
                    "%s: a second copy of its folder, at %s, is refused.", node.name, source
                )
            node.rival = source, time.time()
            return False
        if claiming:
            self._holders[node.mask_key], node.rival, node.heard = copy, None, time.time()
            with suppress(OSError):
                files.write(self._holders_file, json.dumps(self._holders))
        return True

    def alive(self, node: Node) -> None:
        """Any request serves as a heartbeat."""
        node.heard = time.time()
        if node.beat is None:
            log.info("%s is connected.", node.name)
        if node.beat is None or time.monotonic() - node.beat > HOLD / 3:
            interval = HEARTBEAT_DEFAULT_INTERVAL if node.stock else HOLD
            self._state.acknowledge_node_heartbeat(node.id, interval)
            node.beat = time.monotonic()

    def left(self, node: Node) -> None:
        if node.beat is not None:
            log.info("%s has disconnected.", node.name)
        node.beat = None
        self._state.deactivate_node(node.id)

    def troubled(self, node: Node, trouble: str) -> None:
        if not node.trouble:
            log.warning("%s: %s.", node.name, trouble)
        node.trouble = trouble

    def attendance(self) -> Attendance:
        online = {node.node_id for node in self._state.get_node_info(statuses=[NodeStatus.ONLINE])}
        sites = tuple(
            Presence(
                name=node.name,
                node_id=node.id,
                key=node.key.decode(),
                connected=node.id in online,
                stock=node.stock,
                heard=node.heard,
                trouble=node.troubles,
            )
            for node in self.enrolled().values()
        )
        source, moment = self.stranger
        stranger = f"{source} at {datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"
        return Attendance(sites=sites, stranger=stranger * (time.time() - moment < 3600))

    def _register(self, key: bytes) -> int:
        known = self._state.get_node_id_by_public_key(key)
        return known or self._state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, HOLD)
