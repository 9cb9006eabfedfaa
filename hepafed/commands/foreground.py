"""What the commands of the two services share."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Protocol

import typer

if TYPE_CHECKING:
    from hepafed.console.app import Console

Port = Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free one.")]


@contextmanager
def foreground() -> Iterator[None]:
    """Logs to standard error, and takes SIGTERM or Ctrl-C for an orderly end."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log = logging.getLogger("hepafed")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
    log.info("Stopped.")


def serve_console(console: "Console", port: int) -> None:
    from hepafed.web import serving

    with foreground(), serving.listen("127.0.0.1", port) as listener:
        typer.echo("Open this link in a browser. Whoever has it can act as you. Ctrl-C stops it.")
        typer.echo(serving.address(listener) + console.entrance)
        serving.run(console.app, listener)


class Status(Protocol):
    @property
    def health(self) -> str: ...
    def lines(self) -> Iterator[str]: ...
    def model_dump_json(self, *, indent: int) -> str: ...


AsJson = Annotated[
    bool,
    typer.Option(
        "--json",
        help="For monitoring. It exits with 0 if well, 1 if down, 3 if it needs attention.",
    ),
]


def show(status: Status, as_json: bool) -> None:
    typer.echo(status.model_dump_json(indent=2) if as_json else "\n".join(status.lines()))
    if as_json:
        raise typer.Exit({"ok": 0, "down": 1, "attention": 3}[status.health])
