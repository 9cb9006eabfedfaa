"""What crosses the network: requests one way, and a masked vector or a fixed code back."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from hepafed_shared.arrays import Frozen, pack
from hepafed_shared.protocol.fixed_point import Bits
from hepafed_shared.protocol.preprocessing import Preprocessing
from hepafed_shared.protocol.program import Ask
from hepafed_shared.study.proposal import Sites


class Asked(Frozen):
    release: str = Field(max_length=500)
    query: Any
    """A query's fields. The site reads them with the class that its own plan names."""
    share: float = Field(1.0, ge=1e-6, le=1)


class Request(Frozen):
    """The queries that one set of sites answers in an exchange. With none, it is a roll call."""

    format: Literal[1] = 1
    proposal: str = Field(pattern="^[0-9a-f]{64}$")
    sequence: int = Field(ge=0, lt=2**31)
    sites: Sites
    queries: tuple[Asked, ...]
    bits: Bits = 64
    """Of each word of the answer."""
    pooled: Preprocessing | None = None
    """Sent with a roll call before training, for each site to compare its own data with."""
    previous: tuple[int, ...] = ()
    """For each of `sites`, the number of its last answer, or -1. A ledger without it is old."""
    without: Sites = ()
    """The sites that the lead has given up for lost."""


def request_bytes(
    proposal: str,
    sequence: int,
    sites: Sites,
    asks: Sequence[Ask],
    pooled: Preprocessing | None = None,
    bits: Bits = 64,
    previous: Sequence[int] = (),
    without: Sites = (),
) -> bytes:
    queries = tuple(Asked(release=a.release, query=a.query, share=a.share) for a in asks)
    return pack(
        Request(
            proposal=proposal,
            sequence=sequence,
            sites=sites,
            queries=queries,
            bits=bits,
            pooled=pooled,
            previous=tuple(previous),
            without=without,
        )
    )


class Code(StrEnum):
    """All that a site says about a failure. The detail stays in its own log."""

    OK = "ok"
    NOT_APPROVED = "not-approved"
    AGAINST_POLICY = "against-policy"
    DATA_CHANGED = "data-changed"
    NOT_PLANNED = "not-planned"
    NUMBER_USED = "number-used"
    LEDGER_BEHIND = "ledger-behind"
    MALFORMED = "malformed"
    DOES_NOT_FIT = "does-not-fit"
    CANNOT_RECORD = "cannot-record"
    FAILED = "failed"


MEANINGS = {
    Code.NOT_APPROVED: "has not approved this proposal, or has revoked it",
    Code.AGAINST_POLICY: "has a policy or a lifetime budget that this study would pass",
    Code.DATA_CHANGED: "no longer has the data that it approved the study on",
    Code.NOT_PLANNED: "was sent a query that the approved proposal does not call for",
    Code.NUMBER_USED: "has used this query's number already, and cannot repeat that answer",
    Code.LEDGER_BEHIND: "has a ledger that lacks an answer which it gave: an older one was put "
    "back, or a copy of its folder is running. Its steward must restore the newest",
    Code.MALFORMED: "could not read the query; check that it runs the same version of hepafed",
    Code.DOES_NOT_FIT: "has an answer too large for the sum; lower the learning rates",
    Code.CANNOT_RECORD: "could not write to its ledger, so it released nothing; is its disk full?",
    Code.FAILED: "failed; its steward will find the cause in the site's log",
}


@dataclass(frozen=True)
class Reply:
    code: Code
    vectors: tuple[bytes | None, ...] = ()
    """The masked answer to each of the message's requests, as little-endian words. None where a
    node of several simulated sites has added it to another site's."""
