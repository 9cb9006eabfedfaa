"""Runs a study program: it sends each exchange's queries, sums the replies and journals both."""

import hashlib
import io
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise, product
from typing import Generic, TypeVar

import numpy as np

from hepafed_server.transport.journal import Exchange, Journal
from hepafed_server.transport.link import Link
from hepafed_server.transport.losses import Losses
from hepafed_shared.arrays import Words, one_thread, unpack
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.plan import Plan, SumEncoding
from hepafed_shared.protocol.preprocessing import Preprocessing
from hepafed_shared.protocol.program import Ask, LossCurves, Program, drive
from hepafed_shared.protocol.query import Sum
from hepafed_shared.protocol.wire import MEANINGS, Code, request_bytes
from hepafed_shared.study.proposal import Sites

T = TypeVar("T")
_AROUND_TRAINING = 14
"""About how many exchanges a study takes besides its rounds."""

HOPELESS = 1e9
"""The noise of a sum that was paid for and never came."""


@dataclass(frozen=True)
class Stage(Generic[T]):
    """A program's result, and what that rests on."""

    result: T
    plan: Plan
    summed: set[tuple[str, Sites]]
    """Each release that it has a sum of, with the sites in that sum."""
    forgone: set[str]
    """The releases of which a sum was lost with a site."""


class _RestartError(Exception):
    """The program must begin again, by the plan without the lost sites."""


@dataclass(frozen=True)
class Progress:
    stage: str
    exchanges: int
    expected: int
    answered: Mapping[str, int] = field(default_factory=dict)
    """The number of each site's last answer, or -1 after a roll call alone."""
    losses: LossCurves = field(default_factory=dict)
    """The training curve of the study's own model, while it is being trained."""


@dataclass(frozen=True)
class _Request:
    """What one set of sites is sent, and the sum of the replies so far."""

    sites: Sites
    sequence: int
    packed: bytes
    total: Words


class Federation:
    def __init__(
        self,
        fingerprint: str,
        plan: Plan,
        link: Link,
        journal: Journal,
        on_progress: Callable[[Progress], None] = lambda progress: None,
        without: Collection[str] = (),
    ) -> None:
        """The sites `without` which it is to go on count as lost from where the journal ends."""
        self._fingerprint, self._link = fingerprint, link
        self._journal, self._on_progress = journal, on_progress
        self.losses = Losses(plan, journal, without)
        self._fitting = True
        self._summed: set[tuple[str, Sites]] = set()
        self._forgone: set[str] = set()
        self._sequence = 0
        self._last: dict[str, int] = {}
        """The number of each site's last answer that is known to have arrived."""
        self._spare = plan.study.training.spare_rounds
        self.exchanges = 0
        self.asked = {site: defaultdict[str, float](float) for site in plan.roles.everyone}
        """For each site, the sum of the `Ask.share`s that it was sent of each release."""
        self.absences: Counter[str] = Counter()
        """For each site, how many training rounds went on without it."""

    @property
    def _plan(self) -> Plan:
        return self.losses.plan

    def run(self, program: Program[T]) -> T:
        self.roll_call()
        return drive(program, self._exchange)

    def stage(self, program: Callable[[Plan], Program[T]]) -> Stage[T]:
        """Runs a program that survives the loss of a site.

        An exact one begins again without the site, so that all its sums cover the same patients.
        A private one cannot pay twice, and goes on with the sites that are left.
        """
        absences = self.absences
        while True:
            plan, self._summed, self._forgone = self._plan, set(), set()
            self.absences = absences.copy()
            with suppress(_RestartError), one_thread():
                result = drive(program(plan), self._exchange)
                self._fitting = False  # The model is the first stage.
                return Stage(result, plan, self._summed, self._forgone)

    def roll_call(self) -> None:
        """So that no site spends anything if another is away, or will refuse."""
        self._exchange([])

    def announce(self, pooled: Preprocessing) -> None:
        """Tells every site the pooled distributions. A program may call it between exchanges."""
        self._exchange([], pooled)

    def _exchange(self, asks: list[Ask], pooled: Preprocessing | None = None) -> list[Sum]:
        """The sums of `asks`: from the journal where it has them, and else from the sites."""
        missing: frozenset[str] = frozenset()
        expected = self._plan.study.training.rounds * self._plan.study.trains + _AROUND_TRAINING
        main = (ask for ask in asks if set(ask.sites) >= set(self._plan.roles.training))
        losses = {name: own for ask in main for name, own in (ask.losses or {}).items()}
        while True:
            number, stage = self.exchanges, asks[0].release if asks else "roll call"
            most = max(expected, number + 1)
            self._on_progress(Progress(stage, number, most, dict(self._last), losses))
            entry = self._journal.get(number)
            if entry is None or entry.state == "sent":
                self.losses.record(number, asks, sent=entry is not None, fitting=self._fitting)
            self.losses.apply(number, sent=False)
            if not (left := self._left(asks)) and asks:
                return [self._forgo(ask) for ask in asks]
            self.exchanges += 1
            live = list(left.values())
            absent = entry.absent if entry else self._absent(live, missing)
            sent = [_less(ask, absent) for ask in live]
            requests, places = self._requests(sent, pooled)
            self._journalled(number, entry, absent, requests)
            gone = self.losses.apply(number, sent=True)
            whole = [request for request in requests if gone.isdisjoint(request.sites)]
            if entry and entry.state != "sent":
                missing, journalled = entry.missing, io.BytesIO(entry.sums)
                for total in (request.total for request in requests if not missing):
                    total[:] = np.frombuffer(journalled.read(total.nbytes), total.dtype, len(total))
            else:
                spare = 0 if gone else self._dispensable(sent)
                missing = self._collect(number, requests, whole, spare)
            for request in whole:
                for site in set(request.sites) - missing:
                    self._last[site] = request.sequence if asks else self._last.get(site, -1)
            if missing:
                self._spare -= 1
            elif len(whole) == len(requests) or (asks and self._plan.study.private):
                break
        self.absences.update(absent)
        sums = {}
        for index, ask, place in zip(left, sent, places, strict=True):
            if gone.isdisjoint(ask.sites):
                sums[index] = _sum(ask, *place)
                self._summed.add((ask.release, ask.sites))
        return [sums.get(index) or self._forgo(ask) for index, ask in enumerate(asks)]

    def _journalled(
        self, number: int, entry: Exchange | None, absent: frozenset[str], requests: list[_Request]
    ) -> None:
        digest = hashlib.sha256(b"".join(request.packed for request in requests)).hexdigest()
        if entry is None:
            queries = b",".join(unpack(request.packed)[0] for request in requests)
            self._journal.sending(number, digest, absent, f"[{queries.decode()}]")
        elif entry.digest != digest:
            raise HepafedError(
                f"Exchange {number} differs from the journal's, so this run cannot resume. "
                "Resume it with the software, and on the machine, that it began with."
            )

    def _left(self, asks: list[Ask]) -> dict[int, Ask]:
        """The asks that still have a site to go to, by their places."""
        if not self.losses.sites:
            return dict(enumerate(asks))
        groups = [*(ask.sites for ask in asks), *(sites for _, sites in self._summed)]
        touched = asks and any(set(self.losses.sites).intersection(sites) for sites in groups)
        if touched and not (self._plan.study.private and (self._summed or self._forgone)):
            raise _RestartError
        left = enumerate(_less(ask, self.losses.sites) for ask in asks)
        return {index: ask for index, ask in left if ask.sites}

    def _forgo(self, ask: Ask) -> Sum:
        self._forgone.add(ask.release)
        return Sum(np.zeros(ask.query.size(self._plan.study)), ask.sites, HOPELESS, len(ask.sites))

    def _dispensable(self, asks: Sequence[Ask]) -> int:
        """How many more sites this exchange could go on without."""
        fewest = [self._plan.releases[ask.release].fewest or len(ask.sites) for ask in asks]
        return min((len(a.sites) - f for a, f in zip(asks, fewest, strict=True)), default=0)

    def _absent(self, asks: Sequence[Ask], missing: frozenset[str]) -> frozenset[str]:
        if (room := self._dispensable(asks)) <= 0:
            return frozenset()
        absent = missing | (
            {site for ask in asks for site in ask.sites} - set(self._link.present())
        )
        return absent if len(absent) <= room else frozenset()

    def _requests(
        self, asks: Sequence[Ask], pooled: Preprocessing | None
    ) -> tuple[list[_Request], list[tuple[SumEncoding, Words]]]:
        """One request for each set of sites, and each ask's encoding and part of the total."""
        groups: dict[Sites, list[int]] = {} if asks else {self._plan.roles.everyone: []}
        for index, ask in enumerate(asks):
            groups.setdefault(ask.sites, []).append(index)
        requests, places = [], {}
        for sites, members in groups.items():
            bits = self._plan.bits(own := [asks[index] for index in members])
            encodings = [self._plan.encoding(ask, bits) for ask in own]
            ends = list(accumulate((encoding.words for encoding in encodings), initial=0))
            total = np.zeros(ends[-1], fixed_point.word(bits))
            for index, encoding, at in zip(members, encodings, pairwise(ends), strict=True):
                places[index] = encoding, total[slice(*at)]
            number, last = self._sequence, [self._last.get(site, -1) for site in sites]
            packed = request_bytes(
                self._fingerprint, number, sites, own, pooled, bits, last, self.losses.sites
            )
            requests.append(_Request(sites, number, packed, total))
            self._sequence += 1
            for site, ask in product(sites, own):
                self.asked[site][ask.release] += ask.share
        return requests, [places[index] for index in range(len(asks))]

    def _collect(
        self, number: int, requests: Sequence[_Request], whole: Sequence[_Request], dispensable: int
    ) -> frozenset[str]:
        """Adds the replies to the requests' totals, and gives the sites that it had to give up on.

        Only the `whole` requests, which have lost no site, are sent. The others' sums stay zero.
        """
        waiting: dict[str, list[_Request]] = defaultdict(list)
        for request in whole:
            for site in request.sites:
                waiting[site].append(request)
        messages = {site: [request.packed for request in own] for site, own in waiting.items()}
        enough = len(messages) - (max(dispensable, 0) if self._spare else 0)
        for site, reply in self._link.exchange(messages, enough):
            if reply.code != Code.OK:
                raise HepafedError(f"Site {site} {MEANINGS[reply.code]}.")
            parts = [request.total for request in waiting.pop(site)]
            if len(reply.vectors) != len(parts):
                raise HepafedError(f"Site {site} sent the wrong number of answers.")
            for part, vector in zip(parts, reply.vectors, strict=True):
                if vector is None:
                    continue
                if len(vector) != part.nbytes:
                    raise HepafedError(f"Site {site} sent an answer of the wrong length.")
                part += np.frombuffer(vector, part.dtype)
        if waiting:
            self._journal.abandoned(number, waiting)
        else:
            self._journal.summed(number, b"".join(request.total.data for request in requests))
        return frozenset(waiting)


def _less(ask: Ask, gone: Collection[str]) -> Ask:
    return replace(ask, sites=tuple(site for site in ask.sites if site not in gone))


def _sum(ask: Ask, encoding: SumEncoding, words: Words) -> Sum:
    values = encoding.decode(fixed_point.widened(words))
    withheld = round(values[-1]) if encoding.alone else 0
    return Sum(
        values[: encoding.size], ask.sites, encoding.site_noise * len(ask.sites) ** 0.5, withheld
    )
