"""The `hepafed` command."""

import atexit
import gc
import sys

import typer

from hepafed.commands import consortium, experimenting, preparing, scoring, simulating
from hepafed_shared.errors import HepafedError

app = typer.Typer(
    help="Train and validate clinical risk models across hospitals, without moving a patient row.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's local variables would show patient values.
    pretty_exceptions_enable=False,
)
for family in (preparing, simulating, experimenting, scoring, consortium):
    app.add_typer(family.app)


def main() -> None:
    # Torch and pandas make a million lasting objects, and each walk through them takes 0.2 s.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except HepafedError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"
        )
