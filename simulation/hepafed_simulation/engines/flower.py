"""The engine on Flower's Simulation Runtime.

Any Ray actor may get any site's message, so each actor keeps its own copy of a site, with its own
scratch ledger. An answer follows from the site's secret and the request alone, so it is the same
from every copy. The patients reach the actors through Ray's object store, not through files.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from flwr.app import Context
from joblib import cpu_count

from hepafed_client.app import app as client_app
from hepafed_client.site.site import Site
from hepafed_server.app import Job
from hepafed_server.app import app as server_app
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.flower import handover
from hepafed_shared.protocol.flower.identity import own_run
from hepafed_simulation.consortium import Consortium

try:
    import ray
except ModuleNotFoundError:
    raise HepafedError('--engine flower needs Ray: pip install "hepafed[ray]"') from None

from hepafed_simulation.engines.ray_cluster import cluster
from hepafed_simulation.engines.runtime import simulation_grid


def run(consortium: Consortium, job: Job) -> None:
    with cluster(min(cpu_count(), len(consortium.patients))), handover.offered(job) as reference:
        flower_run, context = own_run({handover.JOB: reference})
        shared: dict[str, Any] = {
            handover.SITES: f"{__name__}:{sites.__name__}",
            "consortium": ray.put(consortium),
        }
        nodes = [shared | {"site": name} for name in consortium.patients]
        with simulation_grid(client_app, flower_run, nodes) as grid:
            server_app(grid, context)


def sites(context: Context) -> AbstractContextManager[Mapping[str, Site]]:
    name = str(context.node_config["site"])
    return nullcontext({name: _site(context.node_config["consortium"], name)})


@cache
def _site(stored: Any, name: str) -> Site:
    return _consortium(stored).site(name)


@cache
def _consortium(stored: Any) -> Consortium:
    consortium: Consortium = ray.get(stored)
    return consortium
