"""Who may pass the gateway. It decides from the headers, before any body is read."""

import time
from base64 import b64decode
from datetime import datetime
from functools import lru_cache

from flwr.common.constant import SYSTEM_TIME_TOLERANCE, TIMESTAMP_HEADER, TIMESTAMP_TOLERANCE
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import bytes_to_public_key, verify_signature
from starlette.requests import Request
from starlette.responses import Response

from hepafed_server.coordinator.nodes import Node, Nodes
from hepafed_shared.protocol.consortium.documents import printable
from hepafed_shared.protocol.consortium.fleet import (
    COPY_HEADER,
    PROTOCOL_HEADER,
    SYNC,
    VERSION_HEADER,
    Rejection,
    Trouble,
)
from hepafed_shared.study.proposal import PROTOCOL, VERSION
from hepafed_shared.study.settings import MOST_SITES

TOO_LARGE = "its answer was over max_message_mb; raise that in coordinator.toml and restart"
_STATUS = {
    Trouble.TOO_LARGE: 413,
    Trouble.VERSION: 426,
    Trouble.NOT_ALLOWED: 403,
    Trouble.COPY: 409,
}


class RejectedError(Exception):
    def __init__(self, trouble: Trouble) -> None:
        self.trouble = trouble

    def response(self) -> Response:
        body = Rejection(trouble=self.trouble, version=VERSION, time=time.time())
        status = _STATUS.get(self.trouble, 401)
        return Response(body.model_dump_json(), status, media_type="application/json")


@lru_cache(maxsize=2 * MOST_SITES)
def _signed(key: bytes, timestamp: str, signature: bytes) -> bool:
    """A daemon uses one signature for some seconds."""
    return verify_signature(bytes_to_public_key(key), timestamp.encode(), signature)


def admit(request: Request, nodes: Nodes) -> Node:
    """Flower's node authentication, with its reasons told apart so that both sides can act."""
    try:
        key = b64decode(request.headers[FLEET_HTTP_PUBLIC_KEY_HEADER])
        signature = b64decode(request.headers[FLEET_HTTP_SIGNATURE_HEADER])
        timestamp = request.headers[TIMESTAMP_HEADER]
        age = time.time() - datetime.fromisoformat(timestamp).timestamp()
    except (KeyError, ValueError, OverflowError):
        raise RejectedError(Trouble.NOT_ENROLLED) from None
    node = nodes.enrolled().get(key)
    source = request.client.host if request.client else "an unknown address"
    if not (node and _signed(key, timestamp, signature)):
        nodes.stranger = source, time.time()
        raise RejectedError(Trouble.NOT_ENROLLED)

    if not -SYSTEM_TIME_TOLERANCE < age < TIMESTAMP_TOLERANCE + SYSTEM_TIME_TOLERANCE:
        side = "behind" if age > 0 else "ahead of"
        nodes.troubled(node, f"its clock is {side} the coordinator's; set both by NTP")
        raise RejectedError(Trouble.CLOCK)
    if version := request.headers.get(VERSION_HEADER):  # A stock SuperNode names none.
        if request.headers.get(PROTOCOL_HEADER) != str(PROTOCOL):
            shown = printable(version[:40])
            nodes.troubled(node, f"it runs hepafed {shown}, of another protocol; install {VERSION}")
            raise RejectedError(Trouble.VERSION)
        copy = request.headers.get(COPY_HEADER, "")[:64]
        if not nodes.takes(node, copy, source, claiming=not request.scope["path"].endswith(SYNC)):
            raise RejectedError(Trouble.COPY)
    node.trouble = ""
    return node
