"""The Flower Grid that `coordinator run` gives the ServerApp."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from flwr.app import Message, RecordDict
from flwr.app.message import make_message
from flwr.common.serde import message_from_proto, recorddict_to_proto
from flwr.common.serde_utils import metadata_from_proto
from flwr.proto import message_pb2
from flwr.proto.fleet_pb2 import PullMessagesResponse
from flwr.proto.node_pb2 import NodeInfo

from hepafed_server.coordinator.control import Attendance, Control, lost
from hepafed_shared.protocol.flower.grid import PlainGrid
from hepafed_shared.protocol.flower.messages import requests_in


class SuperLinkGrid(PlainGrid):
    """While the SuperLink is down it has no nodes, takes no message, and has lost those it had."""

    def __init__(self, control: Control) -> None:
        self._control = control

    def get_nodes(self) -> Iterable[NodeInfo]:
        sites = (self._control.attendance() or Attendance()).sites
        return [
            NodeInfo(node_id=s.node_id, public_key=s.key.encode()) for s in sites if s.connected
        ]

    def get_node_ids(self) -> Iterable[int]:
        return [node.node_id for node in self.get_nodes()]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        """Sites that are asked the same share one call."""
        alike: dict[Hashable, list[Message]] = defaultdict(list)
        ids: dict[int, str] = {}
        for message in messages:
            alike[_asked(message)].append(message)
            ids[message.metadata.dst_node_id] = ""
        for own in alike.values():
            to = [message.metadata.dst_node_id for message in own]
            params = {"kind": own[0].metadata.message_type, "to": to}
            packed = recorddict_to_proto(own[0].content).SerializeToString()
            if answer := self._control.call("push", params=params, content=packed):
                ids.update(zip(to, answer.json(), strict=True))
        return list(ids.values())

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        """Waits up to a second for the first reply."""
        if answer := self._control.call("pull", json=(ids := list(message_ids))):
            return map(_reply, PullMessagesResponse.FromString(answer.content).messages_list)
        return map(_reply, map(lost, ids))


def _asked(message: Message) -> Hashable:
    requests = ((place, *own) for place, own in requests_in(message).items())
    return message.metadata.message_type, *requests


def _reply(proto: message_pb2.Message) -> Message:
    """One that cannot be read is passed on empty, and so counts as its site's failure."""
    try:
        return message_from_proto(proto)
    except (ValueError, TypeError, LookupError):
        return make_message(metadata_from_proto(proto.metadata), RecordDict())
