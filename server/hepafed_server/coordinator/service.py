"""`coordinator start`: holds the port, keeps a SuperLink running on it, and works off the queue."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from hepafed_server.coordinator import children, superlink
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.nodes import log
from hepafed_server.coordinator.queue import Queue
from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.address import Address

_QUICK_DEATH, _MOST_QUICK_DEATHS = 5.0, 5


def supervise(coordinator: Coordinator) -> None:
    """Runs until it is interrupted."""
    running = f"The coordinator of {coordinator.path} is running already."
    with (
        files.locked(coordinator.service_lock, running),
        _bind(coordinator) as port,
        closing(Queue(coordinator)) as queue,
    ):
        log.info("Listening on %s.", Address(*port.getsockname()[:2]))
        failures = 0
        while failures < _MOST_QUICK_DEATHS:
            began = time.monotonic()
            code = _one_life(coordinator, port, queue)
            if code == os.EX_TEMPFAIL:  # The disk is full, for as long as it is.
                time.sleep(_QUICK_DEATH)
                continue
            failed_at_once = code > 0 and time.monotonic() - began < _QUICK_DEATH
            failures = failures + 1 if failed_at_once else 0
            time.sleep(failures)
    raise HepafedError(
        "The SuperLink keeps failing as it starts; the cause is above. If its database is damaged, "
        f"delete {coordinator.private / superlink.DATABASE}*, which holds nothing of any study."
    )


def _one_life(coordinator: Coordinator, port: socket.socket, queue: Queue) -> int:
    """Runs a SuperLink until it dies or its certificate changes."""
    _attempt(coordinator.renew)
    certificate = files.stamp(coordinator.bundle)
    child = children.forked(partial(superlink.serve, coordinator, port))
    log.info("The SuperLink is process %s.", child.pid)
    try:
        while child.is_alive() and files.stamp(coordinator.bundle) == certificate:
            child.join(1)
            _attempt(coordinator.renew)
            if child.is_alive():
                _attempt(queue.step)
        if child.is_alive():
            log.info("The certificate has changed. Restarting the SuperLink.")
        else:
            log.warning("The SuperLink ended with code %s. Restarting it.", child.exitcode)
        return child.exitcode or 0
    finally:
        children.end(child)


def _attempt(chore: Callable[[], None]) -> None:
    try:
        chore()
    except OSError as error:
        log.warning("%s. The coordinator keeps trying.", error)


def _bind(coordinator: Coordinator) -> socket.socket:
    """Every interface, unless the settings say otherwise or the sites are on this machine."""
    listen = coordinator.settings().listen
    address = Address.parse(listen or coordinator.invitation().address)
    try:
        if listen or address.is_loopback:
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            return socket.create_server((address.host, address.port), family=family)
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        return socket.create_server(("", address.port), family=family, dualstack_ipv6=both)
    except OSError as error:
        raise HepafedError(
            f"Cannot listen on {address}: {os.strerror(error.errno or 0)}. Free that port, or "
            f"set `listen` in {coordinator.path / 'coordinator.toml'}."
        ) from None
