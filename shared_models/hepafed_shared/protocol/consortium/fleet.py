"""What hepafed adds to Flower's Fleet API. A stock SuperNode uses none of it, and still works.

A daemon names its version in a header. Its messages then carry their content with them, so a
query and its answer take one request each, where a stock node takes about ten for the pair.
"""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from hepafed_shared.arrays import Frozen
from hepafed_shared.protocol.consortium.documents import printable

VERSION_HEADER = "hepafed-version"
PROTOCOL_HEADER = "hepafed-protocol"
COPY_HEADER = "hepafed-copy"
"""It tells one copy of a site's folder from another."""
SYNC = "sync"
"""The call that takes a `SiteReport`, and gives a `Notice`."""
HOLD = 15.0
"""Seconds that the coordinator keeps a pull open while it has nothing to send."""

Fingerprint = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Health = Literal["ok", "attention", "down"]


class Trouble(StrEnum):
    """Why the coordinator turned a request away."""

    NOT_ENROLLED = "not-enrolled"
    CLOCK = "clock"
    VERSION = "version"
    TOO_LARGE = "too-large"
    NOT_ALLOWED = "not-allowed"
    COPY = "copy"


class Rejection(Frozen):
    trouble: Trouble
    version: str
    time: float
    """The coordinator's own version and clock."""


class RunState(Frozen):
    format: Literal[1] = 1
    fingerprint: Fingerprint
    study: str
    sites: tuple[str, ...]
    state: Literal[
        "proposed", "queued", "running", "interrupted", "stopped", "finished", "cancelled"
    ] = "running"
    reason: str = ""
    """Why it stopped."""
    model: str = ""
    """Where the model is, once it is final."""
    stage: str = "roll call"
    exchanges: int = 0
    expected: int = 0
    waiting: dict[str, str] = Field({})
    """What it waits for, by site."""
    answered: dict[str, int] = Field({})
    """The number of each site's last answer, or -1 if it has answered only a roll call."""

    @property
    def ended(self) -> bool:
        return self.state in ("finished", "cancelled")

    def lines(self) -> list[str]:
        state: str = self.state
        if state in ("running", "interrupted", "stopped"):
            expected = max(self.expected, self.exchanges + 1)
            state += f" at exchange {self.exchanges + 1} of about {expected} ({self.stage})"
        details = waiting_lines(self.waiting) if self.state == "running" else []
        details += self.reason.splitlines() if self.state == "stopped" else []
        if self.model and not self.ended:
            details.append(f"The model is final, and not yet validated. It is in {self.model}.")
        title = f"Study {self.study} ({self.fingerprint[:8]}): {state}."
        return [printable(line) for line in (title, *(f"  {detail}" for detail in details))]


class Decision(Frozen):
    """How a proposal stands at a site."""

    state: Literal["received", "approved", "declined", "revoked", "finished"]
    reason: str = Field("", max_length=500)
    """The steward's own words for declining."""


class SiteReport(Frozen):
    decisions: dict[Fingerprint, Decision] = Field({})
    oversize: int = Field(0, ge=0, le=10**12)
    """The bytes of an answer that a proxy would not pass on."""


class Notice(Frozen):
    """What the coordinator has to tell one site."""

    runs: tuple[RunState, ...] = ()
    """Those on whose roster the site stands with its present key, the latest last."""
    proposals: dict[Fingerprint, str] = Field({})
    """The files of open proposals that the site has not reported on."""
    trouble: str = ""


def proxy_limit(size: int) -> str:
    megabytes = max(16, 2 * -(-size // 10**6))
    return (
        f"a proxy before the coordinator refused an answer of {size / 1e6:.2g} MB as too large "
        f"(HTTP 413); raise its limit, in nginx with `client_max_body_size {megabytes}m;`"
    )


def waiting_lines(waiting: dict[str, str]) -> list[str]:
    return [
        f"Waiting for {', '.join(sorted(s for s in waiting if waiting[s] == why))}: {why}."
        for why in sorted(set(waiting.values()))
    ]
