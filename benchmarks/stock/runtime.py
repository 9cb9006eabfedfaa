"""Flower's Simulation Runtime, with an actor for each core and no evaluation."""

import logging
from collections.abc import Callable

from flwr.app import Context
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.simulation import run_simulation
from joblib import cpu_count

from hepafed_simulation.engines.ray_cluster import confine


def everyone(sites: int) -> dict[str, int]:
    """A strategy's options for training at every site in each round."""
    return {"fraction_evaluate": 0, "min_train_nodes": sites, "min_available_nodes": sites}


def simulate(federate: Callable[[Grid], object], client: ClientApp, sites: int) -> None:
    server = ServerApp()

    @server.main()
    def main(grid: Grid, context: Context) -> None:
        federate(grid)

    confine()
    logging.getLogger("flwr").setLevel(logging.ERROR)
    backend = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0.0},
        "init_args": {"num_cpus": min(cpu_count(), sites)},
    }
    run_simulation(server, client, sites, backend_config=backend)
