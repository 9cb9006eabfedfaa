"""Requests and replies as Flower messages.

A SuperLink spends HTTP requests on each object of a message, and stores equal objects once. So a
site's requests are one `ConfigRecord`, keyed by the site's place on its node and not by its name:
hospitals that are asked the same then share all of their messages' content.

A hospital's node has one site. A simulated node may stand for several.
"""

from collections.abc import Mapping, Sequence
from typing import cast

from flwr.app import ConfigRecord, Message, MessageType, RecordDict

from hepafed_shared.protocol.wire import Code, Reply

GREETING = "greeting"
"""The action that asks a node for its sites' names."""


def greeting(node: int) -> Message:
    return Message(RecordDict(), node, f"{MessageType.QUERY}.{GREETING}")


def introduction(names: Sequence[str], greeting: Message) -> Message:
    return Message(RecordDict({GREETING: ConfigRecord({"sites": list(names)})}), reply_to=greeting)


def names_in(introduction: Message) -> list[str]:
    """The node's sites, each at its place. A node that failed, or says anything else, has none."""
    names = _record(introduction, GREETING).get("sites")
    return [str(name) for name in names] if isinstance(names, list) else []


def asking(requests: Mapping[int, Sequence[bytes]], node: int) -> Message:
    records = RecordDict()
    for place, packed in requests.items():
        records[str(place)] = ConfigRecord({"requests": list(packed)})
    return Message(records, node, MessageType.QUERY)


def requests_in(message: Message) -> dict[int, list[bytes]]:
    records = message.content.config_records.items()
    return {int(place): cast(list[bytes], record["requests"]) for place, record in records}


def answering(replies: Mapping[int, Reply], asking: Message) -> Message:
    records = RecordDict()
    for place, reply in replies.items():
        vectors = [vector or b"" for vector in reply.vectors]
        added = [vector is None for vector in reply.vectors]
        records[str(place)] = ConfigRecord(
            {"code": reply.code.value, "vectors": vectors, "added": added}
        )
    return Message(records, reply_to=asking)


def reply_in(message: Message, place: int) -> Reply:
    """What is not a reply counts as a failure. No text that a node wrote is passed on."""
    record = _record(message, str(place))
    code, vectors, added = record.get("code"), record.get("vectors", []), record.get("added", [])
    if not (code in list(Code) and isinstance(vectors, list) and isinstance(added, list)):
        return Reply(Code.FAILED)
    own = zip(vectors, added, strict=False)
    return Reply(
        Code(str(code)), tuple(None if away else one for one, away in own if isinstance(one, bytes))
    )


def _record(message: Message, key: str) -> ConfigRecord:
    record = message.content.get(key) if message.has_content() else None
    return record if isinstance(record, ConfigRecord) else ConfigRecord()
