"""The SuperLink's process: Flower's application and database, between hepafed's two doors."""

import asyncio
import logging
import multiprocessing
import os
import socket

import uvicorn
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.main import create_app

import hepafed_shared.protocol.flower  # noqa: F401 (it switches Flower's outbound calls off)
from hepafed_server.coordinator.back_door import BackDoor
from hepafed_server.coordinator.certificates import server_context
from hepafed_server.coordinator.flower_run import FlowerRun
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.front_door import FrontDoor
from hepafed_server.coordinator.nodes import Nodes
from hepafed_server.coordinator.relay import Relay
from hepafed_shared.protocol.consortium.fleet import HOLD

DATABASE = "superlink.db"


def serve(coordinator: Coordinator, port: socket.socket) -> None:
    os.umask(0o077)
    for library in ("flwr", "alembic", "uvicorn"):
        logging.getLogger(library).setLevel(logging.ERROR)
    database = str(coordinator.private / DATABASE)
    factory = LinkStateFactory(database, NoOpFederationManager(), ObjectStoreFactory())
    superlink = create_app()
    superlink.state.linkstate_factory, superlink.state.enable_supernode_auth = factory, True
    state = factory.state()
    run, nodes, relay = FlowerRun(state), Nodes(coordinator, state), Relay(state)
    config = uvicorn.Config(
        FrontDoor(coordinator, superlink, nodes, relay),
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
    config.ssl = server_context(coordinator.bundle)

    async def main() -> None:
        if supervisor := multiprocessing.parent_process():  # Even if it is killed outright.
            asyncio.get_running_loop().add_reader(supervisor.sentinel, os._exit, 0)
        BackDoor(nodes, relay, run.current).open(coordinator.private)
        serving = asyncio.ensure_future(uvicorn.Server(config).serve([port]))
        while not serving.done():
            run.current()
            await asyncio.wait([serving], timeout=HOLD)
        serving.result()

    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(main())
