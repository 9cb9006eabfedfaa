"""Adapter to Flower's private modules: its Simulation Runtime, as a Grid.

Flower's own entry points run the ServerApp on a thread that nothing can interrupt, and give nodes
no config. Here the runtime takes the thread, and the caller keeps the ServerApp and Ctrl-C.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import cast

from flwr.app import Message, UserConfig
from flwr.clientapp import ClientApp
from flwr.common.constant import PARTITION_ID_KEY
from flwr.compat.client.run_info_store import DeprecatedRunInfoStore
from flwr.proto.task_pb2 import Task
from flwr.server.superlink.fleet.vce import vce_api
from flwr.server.superlink.fleet.vce.backend.raybackend import RayBackend
from flwr.server.superlink.fleet.vce.metrics import VceMetrics
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkStateFactory
from flwr.server.superlink.linkstate.in_memory_linkstate import RunRecord
from flwr.serverapp import Grid
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.run import Run
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.grid import InMemoryGrid

from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol import flower  # noqa: F401 (it switches off telemetry)


class _RuntimeGrid(InMemoryGrid):
    """Fails once the runtime has, where Flower's would wait for replies for ever."""

    runtime: Future[None]

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        if self.runtime.done():
            error = self.runtime.exception()
            raise HepafedError(f"The Simulation Runtime stopped: {error and error.__cause__}")
        return super().pull_messages(message_ids)


@contextmanager
def simulation_grid(app: ClientApp, run: Run, nodes: Sequence[UserConfig]) -> Iterator[Grid]:
    """A node for each config, served by a Ray actor for each core."""
    states = LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, NoOpFederationManager(), ObjectStoreFactory())
    state, task = cast(InMemoryLinkState, states.state()), cast(int, run.primary_task_id)
    state.run_ids[run.run_id] = RunRecord(run=run)
    state.task_store[task] = Task(task_id=task, run_id=run.run_id)
    partitions = vce_api._register_nodes(len(nodes), states)
    contexts = {
        node: DeprecatedRunInfoStore(node, nodes[partition] | {PARTITION_ID_KEY: partition})
        for node, partition in partitions.items()
    }
    for context in contexts.values():
        context.register_context(run.run_id)
    grid, stop = _RuntimeGrid(states), threading.Event()
    grid.set_run(run)
    with ThreadPoolExecutor(1, "runtime") as thread:
        try:
            grid.runtime = thread.submit(
                vce_api.run_api,
                lambda: app,
                lambda: RayBackend({"client_resources": {"num_cpus": 1, "num_gpus": 0.0}}),
                partitions,
                states,
                contexts,
                stop,
                VceMetrics(),
            )
            yield grid
        finally:
            stop.set()
