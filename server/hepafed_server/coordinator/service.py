"""`coordinator start`: holds the port, and keeps a SuperLink running on it."""

import multiprocessing
import os
import signal
import socket
import time

from hepafed_server.coordinator import superlink
from hepafed_server.coordinator.folder import Coordinator
from hepafed_server.coordinator.nodes import log
from hepafed_shared import files
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.address import Address

_QUICK_DEATH, _MOST_QUICK_DEATHS = 5.0, 5


def supervise(coordinator: Coordinator) -> None:
    """Runs until it is interrupted."""
    running = f"The coordinator of {coordinator.path} is running already."
    with files.locked(coordinator.service_lock, running), _bind(coordinator) as port:
        log.info("Listening on %s.", Address(*port.getsockname()[:2]))
        failures = 0
        while failures < _MOST_QUICK_DEATHS:
            began = time.monotonic()
            code = _one_life(coordinator, port)
            failed_at_once = code > 0 and time.monotonic() - began < _QUICK_DEATH
            failures = failures + 1 if failed_at_once else 0
            time.sleep(failures)
    raise HepafedError(
        "The SuperLink keeps failing as it starts; the cause is above. If its database is damaged, "
        f"delete {coordinator.private / superlink.DATABASE}*, which holds nothing of any study."
    )


def _one_life(coordinator: Coordinator, port: socket.socket) -> int:
    """Runs a SuperLink until it dies or its certificate changes. It has nothing to save."""
    coordinator.renew()
    certificate = files.stamp(coordinator.bundle)
    # Forked, it has its imports already, and is back within a second.
    child = multiprocessing.get_context("fork").Process(target=_child, args=(coordinator, port))
    child.start()
    log.info("The SuperLink is process %s.", child.pid)
    try:
        while child.is_alive() and files.stamp(coordinator.bundle) == certificate:
            child.join(2)
            coordinator.renew()
        if child.is_alive():
            log.info("The certificate has changed. Restarting the SuperLink.")
        else:
            log.warning("The SuperLink ended with code %s. Restarting it.", child.exitcode)
        return child.exitcode or 0
    finally:
        child.kill()
        child.join()


def _child(coordinator: Coordinator, port: socket.socket) -> None:
    os.setpgrp()  # Ctrl-C is for the supervisor, which then ends this process.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    superlink.serve(coordinator, port)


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
