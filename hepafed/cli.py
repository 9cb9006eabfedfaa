"""The `hepafed` command."""

import atexit
import gc
import sys

import typer

from hepafed.commands import coordinating, experimenting, preparing, scoring, simulating, stewarding
from hepafed_shared.errors import FAILURES, explained

app = typer.Typer(
    help="Train and validate clinical risk models across hospitals, without moving a patient row.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's local variables would show patient values.
    pretty_exceptions_enable=False,
)
for family in (preparing, simulating, experimenting, scoring):
    app.add_typer(family.app)
app.add_typer(coordinating.app, name="coordinator")
app.add_typer(stewarding.app, name="site")


def main() -> None:
    # Torch and pandas make a million lasting objects, and each walk through them takes 0.2 s.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except FAILURES as error:
        sys.exit(f"Error: {explained(error)}")
