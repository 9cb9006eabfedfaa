"""Every kind of query in the package, for the harnesses that no new kind may escape."""

import importlib
import inspect
import pkgutil

import hepafed_shared
from hepafed_shared.protocol.query import Query


def query_kinds():
    for module in pkgutil.walk_packages(hepafed_shared.__path__, "hepafed_shared."):
        if ".flower" not in module.name:
            importlib.import_module(module.name)

    def kinds(base):
        for kind in base.__subclasses__():
            yield from kinds(kind)
            if not inspect.isabstract(kind) and kind.__module__.startswith("hepafed"):
                yield kind

    return set(kinds(Query))
