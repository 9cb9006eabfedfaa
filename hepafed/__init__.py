"""Federated clinical risk models: the command line and the Python API.

Each name is imported on first use, so that the command line starts without torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from hepafed_shared.errors import HepafedError

if TYPE_CHECKING:
    from hepafed.api import Model, UnscoredWarning, load_model
    from hepafed_server.report.frames import estimates, load_tables
    from hepafed_simulation.simulate import simulate

__all__ = [
    "HepafedError",
    "Model",
    "UnscoredWarning",
    "estimates",
    "load_model",
    "load_tables",
    "simulate",
]
_MODULES = {
    "estimates": "hepafed_server.report.frames",
    "load_tables": "hepafed_server.report.frames",
    "simulate": "hepafed_simulation.simulate",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'hepafed' has no attribute {name!r}")
    return resolve_name(f"{_MODULES.get(name, 'hepafed.api')}:{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
