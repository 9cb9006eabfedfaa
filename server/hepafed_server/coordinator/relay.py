"""The messages in flight, and whoever is waiting for one. Nobody polls.

A node has at most one message: a new one replaces it, and it is deleted once its reply has been
collected. Messages stay in memory, and only one that a stock SuperNode pulls passes through the
SuperLink's database. A message that is lost is reported as lost; the run sends it again, and the
site repeats its answer.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.serde import message_to_proto, recorddict_from_proto
from flwr.proto import message_pb2, recorddict_pb2
from flwr.proto.fleet_pb2 import PullMessagesRequest, PullMessagesResponse
from flwr.server.superlink.linkstate import LinkState
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.superlink.servicer.fleet import fleet_handlers

from hepafed_server.coordinator.control import lost
from hepafed_shared.protocol.flower.identity import stamp

_LEASE = 10.0
"""Seconds after a run last called, from when no site is asked anything on its behalf."""


@dataclass
class _Flight:
    id: str
    message: Message
    content: recorddict_pb2.RecordDict
    delivered: bool = False
    stored: bool = False
    reply: message_pb2.Message | None = None
    upload: message_pb2.ObjectTree | None = None
    """A stock node's reply, which arrives an object at a time."""
    uploaded: int = 0


class Relay:
    """All of its methods run on the SuperLink's event loop."""

    def __init__(self, state: LinkState) -> None:
        self._state, self._store = state, state.object_store
        self._flights: dict[int, _Flight] = {}
        self._pulls: dict[int, asyncio.Future[bool]] = {}
        self._news, self._heard = asyncio.Event(), 0.0

    def post(self, nodes: Sequence[int], kind: str, packed: bytes) -> list[str]:
        proto = recorddict_pb2.RecordDict.FromString(packed)
        content, ids = recorddict_from_proto(proto), []
        self._heard = time.monotonic()
        with no_object_id_recompute():
            for node in nodes:
                self.withdraw(node)
                message = Message(content, node, kind)
                stamp(message, message.object_id)
                self._flights[node] = _Flight(message.metadata.message_id, message, proto)
                self._end_pull(node, has_mail=True)
                ids.append(self._flights[node].id)
        return ids

    async def collect(self, ids: Sequence[str], wait: float) -> list[message_pb2.Message]:
        """The replies that have come, once there are any, and an error for each lost message."""
        self._heard = time.monotonic()
        self._news.clear()
        flights = {flight.id: flight for flight in self._flights.values()}
        if all(id_ in flights and flights[id_].reply is None for id_ in ids):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), wait)
        nodes = {flight.id: node for node, flight in self._flights.items()}
        replies = {
            nodes[id_]: reply
            for id_ in ids
            if id_ in nodes and (reply := self._flights[nodes[id_]].reply) is not None
        }
        self.withdraw(*replies)
        return [*(lost(id_) for id_ in ids if id_ not in nodes), *replies.values()]

    def withdraw(self, *nodes: int) -> None:
        flights = [self._flights.pop(node) for node in nodes if node in self._flights]
        for flight in (own for own in flights if own.stored):
            self._state.delete_messages({flight.id})
            self._store.delete(flight.id)
            if flight.upload:
                self._store.delete(flight.upload.object_id)
        if flights:
            self._news.set()

    def expect(self, node: int) -> "asyncio.Future[bool]":
        """True once the node has a message. False if a later pull of its own takes over."""
        self._end_pull(node, has_mail=False)
        if time.monotonic() - self._heard > _LEASE:
            self.withdraw(*self._flights)
        pull = self._pulls[node] = asyncio.get_running_loop().create_future()
        if (flight := self._flights.get(node)) and not flight.delivered:
            self._end_pull(node, has_mail=True)
        elif flight and flight.reply is None:
            self.withdraw(node)  # A node asks for more only when it is done, so it has lost this.
        return pull

    def deliver(self, request: PullMessagesRequest, *, inline: bool) -> PullMessagesResponse:
        node = request.node.node_id
        if (flight := self._flights.get(node)) is None or flight.delivered:
            return PullMessagesResponse()
        flight.delivered, envelope = True, remove_content_from_message(flight.message)
        if inline:
            response = PullMessagesResponse(messages_list=[message_to_proto(envelope)])
            response.messages_list[0].content.CopyFrom(flight.content)
            return response
        flight.stored = True
        if self._state.store_message_ins(envelope):
            with no_object_id_recompute():
                objects, tree = (
                    get_all_nested_objects(flight.message),
                    get_object_tree(flight.message),
                )
                for missing in self._store.preregister(envelope.metadata.run_id, tree):
                    self._store.put(missing, objects[missing].deflate())
        response = fleet_handlers.pull_messages(request, self._state, self._store)
        if not response.messages_list:
            self.withdraw(node)  # It has expired.
        return response

    def awaits(self, node: int, reply: message_pb2.Metadata) -> bool:
        """Flower itself would let a node push any message, in any other's name."""
        flight = self._flights.get(node)
        return (
            flight is not None
            and flight.upload is None
            and flight.reply is None
            and (reply.src_node_id, reply.reply_to_message_id) == (node, flight.id)
        )

    def accept(self, node: int, reply: message_pb2.Message) -> None:
        """A daemon's reply, whole."""
        self._flights[node].reply = reply
        self._news.set()

    def begin_upload(self, node: int, tree: message_pb2.ObjectTree) -> None:
        self._flights[node].upload = tree

    def count_upload(self, node: int, size: int) -> int | None:
        """The size of the node's reply so far, if it is uploading one."""
        if (flight := self._flights.get(node)) is None or flight.upload is None:
            return None
        flight.uploaded += size
        return flight.uploaded

    def finish_upload(self, node: int) -> None:
        """Assembles a stock node's reply, if its last object has come."""
        if (flight := self._flights.get(node)) is None or flight.upload is None:
            return
        ids = [tree.object_id for tree in iterate_object_tree(flight.upload)]
        contents = {id_: self._store.get(id_) or b"" for id_ in ids}
        if all(contents.values()):
            reply = inflate_object_from_contents(flight.upload.object_id, contents)
            if isinstance(reply, Message) and reply.metadata.reply_to_message_id == flight.id:
                flight.reply = message_to_proto(reply)
                self._news.set()

    def _end_pull(self, node: int, *, has_mail: bool) -> None:
        if (pull := self._pulls.pop(node, None)) and not pull.done():
            pull.set_result(has_mail)
