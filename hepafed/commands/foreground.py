"""What the commands of the two services share."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Protocol

import typer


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
