"""The one open port. It serves Flower's Fleet API to enrolled sites, and nothing else.

The SuperLink's application sits behind it in the same process and listens nowhere, so its Control
and Runtime APIs, which have no authentication, cannot be reached from any host or account.
"""

import asyncio
from typing import Any

from flwr.proto.fleet_pb2 import PullMessagesRequest, PullMessagesResponse, PushMessagesResponse
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES
from google.protobuf.message import DecodeError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hepafed_server.coordinator.admission import TOO_LARGE, RejectedError, admit
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.nodes import Node, Nodes
from hepafed_server.coordinator.notices import notice_for
from hepafed_server.coordinator.relay import Relay
from hepafed_shared.protocol.consortium.fleet import HOLD, SYNC, VERSION_HEADER, SiteReport, Trouble
from hepafed_shared.web import read_body, replaying

_FLEET = "/v1/fleet/"
_MOST_REPORT = 10**6
_CALLS = {
    path.removeprefix(_FLEET): kind
    for (_, path), kind in PROTOBUF_REQUEST_TYPES.items()
    if path.startswith(_FLEET) and "register" not in path
}


class Gateway:
    def __init__(
        self, coordinator: Coordinator, superlink: ASGIApp, nodes: Nodes, relay: Relay
    ) -> None:
        self._coordinator, self._superlink = coordinator, superlink
        self._nodes, self._relay = nodes, relay
        self._limit = coordinator.settings().max_message_mb * 1e6

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        call = scope["path"].removeprefix(_FLEET)
        response: ASGIApp = Response(status_code=404)
        try:
            if request.method == "POST" and scope["path"].startswith(_FLEET):
                if call == SYNC:
                    response = await self._sync(request, admit(request, self._nodes))
                elif call == "check":  # Release 0.1.0 asks this, and is told to upgrade.
                    admit(request, self._nodes)
                elif call in _CALLS:
                    response = await self._serve(call, request, admit(request, self._nodes))
        except RejectedError as rejected:
            response = rejected.response()
        except (DecodeError, ValidationError, ClientDisconnect):
            response = Response(status_code=400)
        await response(scope, receive, send)

    async def _sync(self, request: Request, node: Node) -> Response:
        report = SiteReport.model_validate_json(await read_body(request, _MOST_REPORT) or b"")
        notice = notice_for(self._coordinator, node, report)
        return Response(notice.model_dump_json(), media_type="application/json")

    async def _serve(self, call: str, request: Request, node: Node) -> ASGIApp:
        if (body := await read_body(request, self._limit)) is None:
            raise self._too_large(node)
        asked: Any = _CALLS[call].FromString(body)
        if hasattr(asked, "node") and asked.node.node_id != node.id:
            raise RejectedError(Trouble.NOT_ALLOWED)
        node.stock = VERSION_HEADER not in request.headers
        if call == "activate-node":
            self._nodes.left(node)  # Or Flower would refuse a restarted node for a minute.
        elif call == "pull-messages":
            return _protobuf(await self._pull(asked, request, node))
        elif call == "push-messages":
            self._nodes.alive(node)
            replies = asked.messages_list
            if len(replies) != 1 or not self._relay.awaits(node.id, replies[0].metadata):
                return _protobuf(PushMessagesResponse())
            if not node.stock:
                self._relay.accept(node.id, replies[0])
                node.oversize = ""
                return _protobuf(PushMessagesResponse())
            if len(asked.message_object_trees) != 1 or replies[0].content.ByteSize():
                raise RejectedError(Trouble.NOT_ALLOWED)
            self._relay.begin_upload(node.id, asked.message_object_trees[0])
        elif call == "push-object":
            if (size := self._relay.count_upload(node.id, len(body))) is None:
                raise RejectedError(Trouble.NOT_ALLOWED)
            if size > self._limit:
                raise self._too_large(node)
        return self._passed_on(body, node if call == "push-object" else None)

    async def _pull(
        self, asked: PullMessagesRequest, request: Request, node: Node
    ) -> PullMessagesResponse:
        """Stays open until there is a message, and sees at once if the node dies meanwhile."""
        self._nodes.alive(node)
        mail, hangup = self._relay.expect(node.id), asyncio.ensure_future(request.receive())
        either: list[asyncio.Future[Any]] = [mail, hangup]
        done, _ = await asyncio.wait(either, timeout=HOLD, return_when=asyncio.FIRST_COMPLETED)
        hangup.cancel()
        mail.cancel()
        if hangup in done:
            self._nodes.left(node)
        elif mail in done and mail.result() and node.key in self._nodes.enrolled():
            return self._relay.deliver(asked, inline=not node.stock)
        return PullMessagesResponse()

    def _too_large(self, node: Node) -> RejectedError:
        node.oversize = TOO_LARGE
        return RejectedError(Trouble.TOO_LARGE)

    def _passed_on(self, body: bytes, uploader: Node | None) -> ASGIApp:
        async def passed_on(scope: Scope, receive: Receive, send: Send) -> None:
            async def noting(message: Message) -> None:
                if uploader and message["type"] == "http.response.start":
                    self._relay.finish_upload(uploader.id)  # Before the node can pull again.
                await send(message)

            await self._superlink(scope, replaying(body, receive), noting)

        return passed_on


def _protobuf(response: PullMessagesResponse | PushMessagesResponse) -> Response:
    return Response(response.SerializeToString(), media_type=PROTOBUF_MEDIA_TYPE)
