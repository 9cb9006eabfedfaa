"""Model kinds, analyses and report sections, found through entry points. Ours are found so too."""

from functools import cache
from importlib.metadata import Distribution, EntryPoint, entry_points
from typing import Any

from hepafed_shared.errors import HepafedError
from hepafed_shared.study.declarations import Declarations, suggestion

MODELS, ANALYSES, SECTIONS = "hepafed.models", "hepafed.analyses", "hepafed.sections"


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    found: dict[str, EntryPoint] = {}
    for entry in sorted(entry_points(group=group), key=lambda entry: entry.name):
        if (other := found.setdefault(entry.name, entry)) is not entry:
            raise HepafedError(
                f"The packages {_package(other)[0]} and {_package(entry)[0]} both add "
                f"{entry.name!r} to {group}. Uninstall one of them."
            )
    return found


@cache
def load(group: str, name: str) -> Any:
    """Imports it only now, so a study without a network never loads torch."""
    return _entry(group, name).load()


def analyses_of(study: Declarations) -> list[str]:
    """Our own, and those of other packages that the study file names."""
    ours = (name for name, entry in installed(ANALYSES).items() if _package(entry)[0] == "hepafed")
    return list(dict.fromkeys([*ours, *study.analyses]))


def packages_of(study: Declarations) -> dict[str, str]:
    """The version of each other package whose code the study would run at a site."""
    entries = [_entry(MODELS, study.model.kind), *(_entry(ANALYSES, n) for n in study.analyses)]
    return {name: version for name, version in sorted(map(_package, entries)) if name != "hepafed"}


def _entry(group: str, name: str) -> EntryPoint:
    if name not in (known := installed(group)):
        key = {MODELS: "model.kind", ANALYSES: "analyses"}.get(group, group)
        raise HepafedError(
            f"{key}: {name!r} is not known. {suggestion(name, known)} If another package adds "
            "it, install that package."
        )
    return known[name]


def _package(entry: EntryPoint) -> tuple[str, str]:
    assert entry.dist
    return _name_and_version(entry.dist)


@cache
def _name_and_version(package: Distribution) -> tuple[str, str]:
    """Each of the two parses the package's metadata anew."""
    return package.name, package.version
