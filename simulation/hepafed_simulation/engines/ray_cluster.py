"""Adapter to Ray's private modules: a Ray that talks to nothing beyond its own cluster."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import ray
from ray._private import ray_constants
from ray._private.node import Node

from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.flower import OFFLINE

_KEEP_GPUS = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
"""Actors reserve no GPU, since they share one. Ray would then hide it from them."""


def confine() -> None:
    """Called before Ray starts. With RAY_ADDRESS, the cluster is as its owner set it up."""
    os.environ.update(_KEEP_GPUS)
    if os.environ.get("RAY_ADDRESS", "local") in ("", "local"):
        # Else Ray listens on the network, and finds its own address by a route to a public one.
        os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
        ray_constants.ENABLE_RAY_CLUSTER = False
    # With the dashboard off, this process runs only the usage module, which asks three clouds'
    # metadata services even when usage statistics are off too. No setting stops it.
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]


@contextmanager
def cluster(cpus: int) -> Iterator[None]:
    """Joins the cluster at RAY_ADDRESS, or else runs a local one until the block ends."""
    address = os.environ.get("RAY_ADDRESS") or "local"
    confine()
    variables = OFFLINE | _KEEP_GPUS | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        ray.init(
            address,
            num_cpus=cpus if address == "local" else None,
            include_dashboard=False,
            runtime_env={"env_vars": variables},
            logging_level=logging.ERROR,
            ignore_reinit_error=True,
        )
    except (ConnectionError, ValueError) as error:
        raise HepafedError(f"Ray could not be started or reached at {address!r}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()
