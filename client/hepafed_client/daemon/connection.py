"""The site's connection to Flower's Fleet API: outward only, and to the invited server only.

It has no call that fetches a run or a FAB, so the server has no way to send it code.
"""

import ssl
import time
from base64 import b64encode
from datetime import UTC, datetime
from typing import TypeVar

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.common.constant import TIMESTAMP_HEADER, TIMESTAMP_TOLERANCE
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import public_key_to_bytes, sign_message
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from google.protobuf.message import DecodeError
from google.protobuf.message import Message as Protobuf

import hepafed_shared.protocol.flower  # noqa: F401 (it switches Flower's outbound calls off)
from hepafed_client.daemon import advice
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import Invitation
from hepafed_shared.protocol.consortium.fleet import (
    COPY_HEADER,
    HOLD,
    PROTOCOL_HEADER,
    SYNC,
    VERSION_HEADER,
    Notice,
    SiteReport,
)
from hepafed_shared.study.proposal import PROTOCOL, VERSION

MOST_BYTES = 10**9
"""Of one message from the coordinator."""
_SIGNED_EVERY = 5
"""Seconds. Checking a signature costs the coordinator more than relaying a small message."""
ProtobufT = TypeVar("ProtobufT", bound=Protobuf)


class LinkError(HepafedError):
    """The coordinator cannot be reached, or has turned the site away. It may pass."""

    def __init__(self, message: str, oversize: int = 0) -> None:
        super().__init__(message)
        self.oversize = oversize
        """The bytes of a request that was too large for the coordinator, or for a proxy."""


class Connection:
    def __init__(self, invitation: Invitation, key: ec.EllipticCurvePrivateKey, copy: str) -> None:
        self.address, self._key = invitation.address, key
        self._public_key = public_key_to_bytes(key.public_key())
        self.node = Node()
        self._signature: dict[str, str] = {}
        try:
            self._http = httpx.Client(  # It follows HTTPS_PROXY and NO_PROXY, and no redirect.
                base_url=f"https://{invitation.address}/v1/fleet/",
                verify=invitation.trust(),
                timeout=httpx.Timeout(2 * HOLD, connect=10),
                headers={
                    "content-type": PROTOBUF_MEDIA_TYPE,
                    "accept-encoding": "gzip",
                    VERSION_HEADER: VERSION,
                    PROTOCOL_HEADER: str(PROTOCOL),
                    COPY_HEADER: copy,
                    FLEET_HTTP_PUBLIC_KEY_HEADER: b64encode(self._public_key).decode(),
                },
            )
        except (ValueError, ImportError, httpx.InvalidURL, ssl.SSLError) as error:
            raise HepafedError(f"The proxy settings cannot be used: {error}") from None

    def close(self) -> None:
        self._http.close()

    def sync(self, report: SiteReport) -> Notice:
        try:
            return Notice.model_validate_json(self._post(SYNC, report.model_dump_json().encode()))
        except ValueError:
            raise LinkError(advice.not_a_coordinator(self.address)) from None

    def activate(self) -> None:
        asked = fleet.ActivateNodeRequest(public_key=self._public_key, heartbeat_interval=HOLD)
        answer = self._call("activate-node", asked, fleet.ActivateNodeResponse)
        self.node = Node(node_id=answer.node_id)

    def pull(self) -> Message | None:
        """Waits for a message, for as long as the coordinator holds the request open."""
        asked = fleet.PullMessagesRequest(node=self.node)
        messages = self._call("pull-messages", asked, fleet.PullMessagesResponse).messages_list
        try:
            return message_from_proto(messages[0]) if messages else None
        except (ValueError, TypeError):
            raise LinkError(advice.not_a_coordinator(self.address)) from None

    def push(self, reply: Message) -> None:
        asked = fleet.PushMessagesRequest(node=self.node, messages_list=[message_to_proto(reply)])
        self._call("push-messages", asked, fleet.PushMessagesResponse)

    def heartbeat(self) -> None:
        asked = SendNodeHeartbeatRequest(node=self.node, heartbeat_interval=HOLD)
        self._post("send-node-heartbeat", asked.SerializeToString())

    def _call(self, call: str, request: Protobuf, kind: type[ProtobufT]) -> ProtobufT:
        try:
            return kind.FromString(self._post(call, request.SerializeToString()))
        except DecodeError:
            raise LinkError(advice.not_a_coordinator(self.address)) from None

    def _post(self, call: str, body: bytes) -> bytes:
        try:
            with self._http.stream("POST", call, content=body, headers=self._signed()) as response:
                content = bytearray()
                for chunk in response.iter_bytes():  # A proxy may have compressed it.
                    content += chunk
                    if len(content) > MOST_BYTES:
                        raise LinkError(f"{self.address} sent over {MOST_BYTES:,} bytes at once.")
        except httpx.HTTPError as error:
            raise LinkError(advice.unreachable(self.address, error)) from None
        if response.status_code != httpx.codes.OK:
            too_large = response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE
            cause = advice.rejected(self.address, response.status_code, bytes(content), len(body))
            raise LinkError(cause, len(body) * too_large)
        return bytes(content)

    def _signed(self) -> dict[str, str]:
        # Flower takes a time up to 5 minutes old, and only 5 seconds ahead. Signing the middle of
        # that window lets the clock be wrong either way, and halves the signature's life.
        second = (time.time() - TIMESTAMP_TOLERANCE / 2) // _SIGNED_EVERY * _SIGNED_EVERY
        moment = datetime.fromtimestamp(second, UTC).isoformat()
        if self._signature.get(TIMESTAMP_HEADER) != moment:
            signature = b64encode(sign_message(self._key, moment.encode())).decode()
            self._signature = {TIMESTAMP_HEADER: moment, FLEET_HTTP_SIGNATURE_HEADER: signature}
        return self._signature
