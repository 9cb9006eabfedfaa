"""The SuperLink's process: Flower's application and database, behind the gateway and the
control socket."""

import asyncio
import logging
import os
import socket
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.main import create_app
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp, Receive, Scope, Send

import hepafed_shared.protocol.flower  # noqa: F401 (it switches Flower's outbound calls off)
from hepafed_server.coordinator.certificates import server_context
from hepafed_server.coordinator.control import socket_path
from hepafed_server.coordinator.control_socket import control_app
from hepafed_server.coordinator.flower_run import FlowerRun
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.gateway import Gateway
from hepafed_server.coordinator.nodes import Nodes, log
from hepafed_server.coordinator.relay import Relay
from hepafed_shared.protocol.consortium.fleet import HOLD

DATABASE = "superlink.db"


def serve(coordinator: Coordinator, port: socket.socket) -> None:
    with _needing_a_disk():
        _serve(coordinator, port)


@contextmanager
def _needing_a_disk() -> Iterator[None]:
    """A half-made change leaves the messages in flight in doubt, so the SuperLink starts afresh."""
    try:
        yield
    except (OperationalError, sqlite3.OperationalError, OSError) as error:
        cause = getattr(error, "orig", error)
        log.error("The SuperLink cannot write its files (%s). Is the disk full?", cause)
        os._exit(os.EX_TEMPFAIL)


def _serve(coordinator: Coordinator, port: socket.socket) -> None:
    os.umask(0o077)
    for library in ("flwr", "alembic", "uvicorn"):
        logging.getLogger(library).setLevel(logging.ERROR)
    database = str(coordinator.private / DATABASE)
    factory = LinkStateFactory(database, NoOpFederationManager(), ObjectStoreFactory())
    superlink = create_app()
    superlink.state.linkstate_factory, superlink.state.enable_supernode_auth = factory, True
    state = factory.state()
    run, nodes, relay = FlowerRun(state), Nodes(coordinator, state), Relay(state)
    gateway = _server(Gateway(coordinator, superlink, nodes, relay))
    gateway.config.ssl = server_context(coordinator.bundle)
    control, private = (
        _server(control_app(nodes, relay)),
        socket.socket(socket.AF_UNIX),
    )
    with socket_path(coordinator.private) as path:
        Path(path).unlink(missing_ok=True)
        private.bind(path)

    async def main() -> None:
        serving = asyncio.gather(gateway.serve([port]), control.serve([private]))
        while not serving.done():
            with _needing_a_disk():  # Here, or each open pull would end in a traceback.
                run.current()
            await asyncio.wait([serving], timeout=HOLD)
        serving.result()

    with asyncio.Runner(loop_factory=gateway.config.get_loop_factory()) as runner:
        runner.run(main())


def _server(app: ASGIApp) -> uvicorn.Server:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        with _needing_a_disk():
            await app(scope, receive, send)

    config = uvicorn.Config(
        guarded,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=int(4 * HOLD),
    )
    config.load()
    return uvicorn.Server(config)
