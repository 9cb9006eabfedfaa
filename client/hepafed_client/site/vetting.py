"""Checks a message against the approved plan and the ledger, before any patient is read."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from pydantic import BaseModel
from safetensors import SafetensorError

from hepafed_client.site.ledger import Answer, Answered, Ledger
from hepafed_shared.analyses.planning import plan_without
from hepafed_shared.arrays import Floats, unpack
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.given import pinned_digests
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.query import Query
from hepafed_shared.protocol.wire import Code, Request
from hepafed_shared.study.proposal import Proposal, Sites


class RefusalError(HepafedError):
    """The message is for the site's own steward. Only the code is sent."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Received:
    request: Request
    arrays: dict[str, Floats]
    digest: bytes
    """Of the request's bytes. Masks, noise and sampling are bound to it."""
    _queries: dict[tuple[int, type[Query]], Query] = field(default_factory=dict)

    def query(self, index: int, kind: type[Query]) -> Query:
        if (index, kind) not in self._queries:
            fields = self.request.queries[index].query
            self._queries[index, kind] = kind.model_validate(fields, context=self.arrays)
        return self._queries[index, kind]


@dataclass(frozen=True)
class Vetted:
    request: Request
    digest: bytes
    asks: list[Ask]
    answer: Answer
    """Its entry in the ledger."""
    earlier: Answered | None
    """Set where this very request has been charged before."""


@lru_cache(maxsize=1)
def read(message: tuple[bytes, ...]) -> list[Received]:
    """A message's requests, which are all about one proposal and each under its own number.

    The simulated sites of one process read a message once between them.
    """
    received = []
    for packed in message:
        try:
            text, arrays = unpack(packed)
            request = Request.model_validate_json(text)
        except (ValueError, KeyError, TypeError, SafetensorError):
            raise RefusalError(Code.MALFORMED, "the request cannot be read") from None
        received.append(Received(request, arrays, hashlib.sha256(packed).digest()))
    if len({each.request.proposal for each in received}) != 1:
        raise RefusalError(Code.MALFORMED, "a message must be about one proposal")
    if len({each.request.sequence for each in received}) < len(received):
        raise RefusalError(Code.NUMBER_USED, "a message used one number twice")
    return received


def vet(
    site: str, proposal: Proposal, plan: Plan, ledger: Ledger, received: Sequence[Received]
) -> list[Vetted]:
    """All requests are vetted before any is answered. A refusal is free, so which one a message
    gets must never depend on an answer."""
    vetted, wanted, allowed = [], Counter[str](), dict[str, int]()
    for each in received:
        request = each.request
        reduced = _reduced(proposal, plan, request.without)
        asks = [_planned(site, reduced, each, index) for index in range(len(request.queries))]
        earlier = ledger.answered(request.proposal, request.sequence)
        if earlier is None:
            wanted.update(ask.release for ask in asks)
            # Each loss lets an exact study start again. A private one has only its one budget.
            starts = 1 if plan.study.private else 1 + len(request.without)
            allowed |= {ask.release: reduced.releases[ask.release].times * starts for ask in asks}
        elif earlier.request != each.digest.hex():
            raise RefusalError(Code.NUMBER_USED, f"another query as {request.sequence}")
        charges = [(ask.release, plan.charge(ask.release, ask.share)) for ask in asks]
        answer = Answer(
            request.proposal, request.sequence, request.sites, each.digest.hex(), charges
        )
        vetted.append(Vetted(request, each.digest, asks, answer, earlier))
    for release, count in wanted.items():
        if ledger.used(proposal.fingerprint, release) + count > allowed[release]:
            raise RefusalError(Code.NOT_PLANNED, f"more of {release!r} than was approved")
    fresh = [ask for each in vetted if each.earlier is None for ask in each.asks]
    pool = [name for name, release in plan.releases.items() if release.pooled]
    if asked := sum(ask.share for ask in fresh if ask.release in pool):
        spent = ledger.strength(vetted[0].request.proposal, pool) * plan.multipliers[pool[0]] ** 2
        if spent + asked > 1:
            raise RefusalError(Code.NOT_PLANNED, "more of the budget for fitting than is left")
    return vetted


def require_current(site: str, ledger: Ledger, request: Request) -> None:
    """A ledger that was put back would give an answer's mask and noise to another answer."""
    previous = dict(zip(request.sites, request.previous, strict=False)).get(site, -1)
    if previous >= 0 and not ledger.answered(request.proposal, previous):
        message = f"the coordinator has this site's answer {previous}, which the ledger lacks"
        raise RefusalError(Code.LEDGER_BEHIND, message)


def _reduced(proposal: Proposal, plan: Plan, lost: Sites) -> Plan:
    if not lost:
        return plan
    if len(set(lost)) < len(lost):
        raise RefusalError(Code.MALFORMED, "a lost site is named twice")
    try:
        proposal.require_dispensable(lost)
    except HepafedError:
        raise RefusalError(Code.NOT_PLANNED, "going on without these sites") from None
    return plan_without(plan, lost)


def _planned(site: str, plan: Plan, received: Received, index: int) -> Ask:
    asked = received.request.queries[index]
    release, sites = plan.releases.get(asked.release), received.request.sites
    if not release or site not in sites or not release.allows(sites):
        raise RefusalError(Code.NOT_PLANNED, f"{asked.release!r} among these sites")
    if asked.share != 1 and not release.pooled:
        raise RefusalError(Code.NOT_PLANNED, f"a share of {release.name!r}")
    try:
        query = received.query(index, release.query)
        plan.encoding(
            ask := Ask(release.name, query, sites, share=asked.share)
        )  # Its parts must fit together.
    except (ValueError, LookupError):
        raise RefusalError(Code.MALFORMED, f"an unreadable {release.name!r}") from None
    if any(getattr(query, name) != value for name, value in release.fixed.items()):
        raise RefusalError(Code.NOT_PLANNED, f"{release.name!r} with other settings")
    if plan.study.finished:
        pinned = pinned_digests(plan.study).items()
        if any(not model.digests.items() <= pinned for model in _models_in(query)):
            raise RefusalError(Code.NOT_PLANNED, "another model than the one that was approved")
    return ask


def _models_in(value: object) -> Iterator[RiskModel]:
    if isinstance(value, RiskModel):
        yield value
    elif isinstance(value, BaseModel | dict):
        yield from _models_in(tuple(dict(value).values()))
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _models_in(each)
