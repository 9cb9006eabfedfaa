"""What hepafed adds to Flower's Fleet API. A stock SuperNode uses none of it, and still works.

A daemon names its version in a header. Its messages then carry their content with them, so a
query and its answer take one request each, where a stock node takes about ten for the pair.
"""

from enum import StrEnum
from typing import Literal

from hepafed_shared.arrays import Frozen
from hepafed_shared.protocol.consortium.documents import printable

VERSION_HEADER = "hepafed-version"
CHECK = "check"
"""A call that changes nothing. It tells an admitted site how its study stands."""
HOLD = 15.0
"""Seconds that the coordinator keeps a pull open while it has nothing to send."""


class Trouble(StrEnum):
    """Why the coordinator turned a request away."""

    NOT_ENROLLED = "not-enrolled"
    CLOCK = "clock"
    VERSION = "version"
    TOO_LARGE = "too-large"
    NOT_ALLOWED = "not-allowed"


class Rejection(Frozen):
    trouble: Trouble
    version: str
    time: float
    """The coordinator's own version and clock."""


class RunState(Frozen):
    format: Literal[1] = 1
    fingerprint: str
    study: str
    sites: tuple[str, ...]
    state: Literal["running", "interrupted", "stopped", "finished"] = "running"
    stage: str = "roll call"
    exchanges: int = 0
    expected: int = 0
    waiting: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    """What it waits for, by site."""

    def lines(self) -> list[str]:
        where = f"at exchange {self.exchanges + 1} of about {self.expected} ({self.stage})"
        state = self.state if self.state == "finished" else f"{self.state} {where}"
        lines = [f"Study {self.study} ({self.fingerprint[:8]}): {state}."]
        if self.state == "running":
            lines += [f"  {line}" for line in waiting_lines(self.waiting)]
        return [printable(line) for line in lines]


def waiting_lines(waiting: dict[str, str]) -> list[str]:
    return [
        f"Waiting for {', '.join(sorted(s for s in waiting if waiting[s] == why))}: {why}."
        for why in sorted(set(waiting.values()))
    ]
