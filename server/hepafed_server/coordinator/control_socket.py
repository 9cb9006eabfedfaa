"""The SuperLink's end of the control socket."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from flwr.proto.fleet_pb2 import PullMessagesResponse

from hepafed_server.coordinator.control import Attendance
from hepafed_server.coordinator.nodes import Nodes
from hepafed_server.coordinator.relay import Relay

_WAIT = 1.0
"""Seconds that a pull stays open, after which the run looks at who is still connected."""


def control_app(nodes: Nodes, relay: Relay) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.post("/attendance")
    async def attendance() -> Attendance:
        return nodes.attendance()

    @app.post("/push")
    async def push(kind: str, to: Annotated[list[int], Query()], request: Request) -> list[str]:
        """The body is the content."""
        return relay.post(to, kind, await request.body())

    @app.post("/pull")
    async def pull(ids: list[str]) -> Response:
        replies = await relay.collect(ids, _WAIT)
        return Response(PullMessagesResponse(messages_list=replies).SerializeToString())

    return app
