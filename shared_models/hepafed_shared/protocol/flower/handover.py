"""How an app finds what it works on: the ServerApp its job, and the ClientApp its sites.

Flower's configs hold only text, so they hold a reference, of one of two kinds:

- what `offered(thing)` yields, for an app that runs in the process which made the thing;
- `"module:function"`, for an app in a process that Flower started. The function takes Flower's
  `Context`, reads the rest of the config from it, and returns a context manager of the thing.
"""

import pkgutil
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from flwr.app import Context

JOB = "job"
"""The run config's key for the ServerApp's `Job`."""
SITES = "sites"
"""The node config's key for the node's sites, a mapping from each name to its `Site`."""

_offers: dict[str, object] = {}


@contextmanager
def offered(thing: object) -> Iterator[str]:
    reference = secrets.token_hex(16)
    _offers[reference] = thing
    try:
        yield reference
    finally:
        del _offers[reference]


def opened(reference: object, context: Context) -> AbstractContextManager[Any]:
    if reference in _offers:
        return nullcontext(_offers[str(reference)])
    opening: AbstractContextManager[Any] = pkgutil.resolve_name(str(reference))(context)
    return opening
