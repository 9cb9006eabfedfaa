"""The Flower Grid that `coordinator run` gives the ServerApp."""

from collections.abc import Iterable, Iterator

from flwr.app import Error, Message, Metadata, RecordDict
from flwr.app.message import make_message
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.common.serde import message_from_proto, recorddict_to_proto
from flwr.common.serde_utils import metadata_from_proto
from flwr.proto import message_pb2
from flwr.proto.node_pb2 import NodeInfo

from hepafed_server.coordinator import calls
from hepafed_shared.protocol.flower.grid import PlainGrid


class SuperLinkGrid(PlainGrid):
    """While the SuperLink is down it has no nodes, takes no message, and has lost those it had."""

    def __init__(self, caller: calls.Caller) -> None:
        self._caller = caller

    def get_nodes(self) -> Iterable[NodeInfo]:
        sites = (self._caller.attendance() or calls.Attendance()).sites
        return [
            NodeInfo(node_id=s.node_id, public_key=s.key.encode()) for s in sites if s.connected
        ]

    def get_node_ids(self) -> Iterable[int]:
        return [node.node_id for node in self.get_nodes()]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        contents: list[RecordDict] = []
        letters = []
        for message in messages:
            if message.content not in contents:
                contents.append(message.content)
            to, part = message.metadata, contents.index(message.content)
            letters.append(
                calls.Letter(node_id=to.dst_node_id, message_type=to.message_type, part=part)
            )
        parts = [recorddict_to_proto(content).SerializeToString() for content in contents]
        answer = self._caller.call(calls.Push(letters=tuple(letters)), calls.Ids, parts)
        return answer[0].ids if answer else [""] * len(letters)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        """Waits up to a second for the first reply."""
        ids = tuple(message_ids)
        lost, parts = self._caller.call(calls.Pull(ids=ids), calls.Ids) or (calls.Ids(ids=ids), [])
        yield from map(_lost, lost.ids)
        while parts:
            yield _reply(message_pb2.Message.FromString(parts.pop()))


def _reply(proto: message_pb2.Message) -> Message:
    """One that cannot be read is passed on empty, and so counts as its site's failure."""
    try:
        return message_from_proto(proto)
    except (ValueError, TypeError, LookupError):
        return make_message(metadata_from_proto(proto.metadata), RecordDict())


def _lost(message_id: str) -> Message:
    here = SUPERLINK_NODE_ID
    metadata = Metadata(0, "", here, here, message_id, "", 0.0, 1.0, "system")
    return make_message(metadata, error=Error(ErrorCode.MESSAGE_UNAVAILABLE))
