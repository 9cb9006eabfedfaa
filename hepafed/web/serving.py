"""Runs a service on a socket, with no log of requests."""

import socket
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from hepafed_shared.errors import HepafedError


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise HepafedError(
            f"Cannot use {host}, port {port}: {error.strerror}. Try another --port."
        ) from None


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


def run(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app, access_log=False, log_level="error", server_header=False, lifespan="off", ws="none"
    )
    uvicorn.Server(config).run([listener])
