"""How `run` and `status` call the SuperLink: by HTTP, on a Unix socket in the private folder."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from flwr.common.constant import ErrorCode
from flwr.proto import message_pb2
from flwr.proto.error_pb2 import Error

from hepafed_shared.arrays import Frozen


def lost(message_id: str) -> message_pb2.Message:
    """The reply to a message that the SuperLink no longer has."""
    metadata = message_pb2.Metadata(reply_to_message_id=message_id, message_type="system", ttl=1)
    return message_pb2.Message(metadata=metadata, error=Error(code=ErrorCode.MESSAGE_UNAVAILABLE))


class Presence(Frozen):
    name: str
    node_id: int
    key: str
    connected: bool
    stock: bool
    heard: float | None
    trouble: str


class Attendance(Frozen):
    sites: tuple[Presence, ...] = ()
    stranger: str = ""


@dataclass(frozen=True)
class Control:
    http: httpx.Client

    def call(self, path: str, **request: Any) -> httpx.Response | None:
        """None while the SuperLink is down."""
        try:
            return self.http.post(f"http://superlink/{path}", **request).raise_for_status()
        except httpx.HTTPError:
            return None

    def attendance(self) -> Attendance | None:
        answer = self.call("attendance")
        return Attendance.model_validate_json(answer.content) if answer else None


@contextmanager
def socket_path(private: Path) -> Iterator[str]:
    """Through a link, since a socket's path can have only about 100 bytes."""
    with tempfile.TemporaryDirectory() as short:
        Path(short, "to").symlink_to(private.absolute())
        yield f"{short}/to/superlink.sock"


@contextmanager
def connected(private: Path) -> Iterator[Control]:
    with socket_path(private) as path:
        transport = httpx.HTTPTransport(uds=path, verify=False)  # It carries no TLS.
        with httpx.Client(transport=transport, timeout=60) as http:
            yield Control(http)
