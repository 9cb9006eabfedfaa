"""The SuperLink's end of the control socket."""

from collections.abc import Callable
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from flwr.proto.fleet_pb2 import PullMessagesResponse

from hepafed_server.coordinator.control import Attendance
from hepafed_server.coordinator.nodes import Nodes
from hepafed_server.coordinator.relay import Relay

_WAIT = 1.0
"""Seconds that a pull stays open, after which the run looks at who is still connected."""


def control_app(nodes: Nodes, relay: Relay, run_id: Callable[[], int]) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.post("/attendance")
    async def attendance() -> Attendance:
        return nodes.attendance()

    @app.post("/push")
    async def push(kind: str, to: Annotated[list[int], Query()], request: Request) -> list[str]:
        """The body is the content. A message that was not taken gets an empty id."""
        return relay.post(run_id(), to, kind, await request.body())

    @app.post("/pull")
    async def pull(ids: list[str]) -> Response:
        replies = await relay.collect(ids, _WAIT)
        return Response(PullMessagesResponse(messages_list=replies).SerializeToString())

    return app
