"""The study's [given] section, which `--model` writes: it pins a finished model."""

import hashlib
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from hepafed_shared.arrays import Frozen
from hepafed_shared.study.columns import Name

PUBLISHED = "published"
"""The kind of a model whose equation is written in the study file."""

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def checksum_of(digests: Mapping[str, str]) -> str:
    """What names a model, from the digest of each kind in it."""
    return hashlib.sha256("".join(digests.values()).encode()).hexdigest()


class Given(Frozen):
    """The digests bind the sites. The rest is what the bundle says of its own past."""

    study: Name
    """The one that wrote the bundle."""
    digests: dict[Name, Digest] = Field(min_length=1)
    """By kind. A site answers no query that carries another model."""
    history: tuple[str, ...] = ()
    """A sentence for its training, and one for each recalibration since."""
    fitted_at: tuple[Name, ...] = ()
    """The sites whose patients it is known to rest on."""
    held_out: tuple[Name, ...] = ()
    """Those that its own study held out. A study file may still name them."""
    synthetic: bool = False
    epsilon: float | None = None
    delta: float | None = None
    privacy: str = ""
    """As its model card has it."""

    @property
    def checksum(self) -> str:
        return checksum_of(self.digests)
