"""Runs a study program: it sends each exchange's queries, sums the replies and journals both."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from hepafed_server.transport.journal import Journal
from hepafed_server.transport.link import Link
from hepafed_shared.arrays import Words, unpack
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.plan import Plan, SumEncoding
from hepafed_shared.protocol.preprocessing import Preprocessing
from hepafed_shared.protocol.program import Ask, Program, drive
from hepafed_shared.protocol.query import Sum
from hepafed_shared.protocol.wire import MEANINGS, Code, request_bytes
from hepafed_shared.study.proposal import Sites

T = TypeVar("T")
_AROUND_TRAINING = 14
"""About how many exchanges a study takes besides its rounds."""


@dataclass(frozen=True)
class Progress:
    stage: str
    exchanges: int
    expected: int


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
    ) -> None:
        self._fingerprint, self._plan, self._link = fingerprint, plan, link
        self._journal, self._on_progress = journal, on_progress
        self._sequence = 0
        self._last: dict[str, int] = {}
        """The number of each site's last answer that is known to have arrived."""
        self._spare = plan.study.training.spare_rounds
        self.exchanges = 0
        self.asked: dict[str, Counter[str]] = defaultdict(Counter)
        """For each site, how many queries of each release it was sent."""
        self.absences: Counter[str] = Counter()
        """For each site, how many training rounds went on without it."""

    def run(self, program: Program[T]) -> T:
        self._exchange([])  # A roll call, so that no site spends anything if another will refuse.
        return drive(program, self._exchange)

    def announce(self, pooled: Preprocessing) -> None:
        """Tells every site the pooled distributions. A program may call it between exchanges."""
        self._exchange([], pooled)

    def _exchange(self, asks: list[Ask], pooled: Preprocessing | None = None) -> list[Sum]:
        """The sums of `asks`: from the journal where it has them, and else from the sites."""
        missing: frozenset[str] = frozenset()
        expected = self._plan.study.training.rounds + _AROUND_TRAINING
        while True:
            number, stage = self.exchanges, asks[0].release if asks else "roll call"
            self._on_progress(Progress(stage, number, max(expected, number + 1)))
            self.exchanges += 1
            entry = self._journal.get(number)
            absent = entry.absent if entry else self._absent(asks, missing)
            sent = [replace(a, sites=tuple(s for s in a.sites if s not in absent)) for a in asks]
            encodings = [self._plan.encoding(ask) for ask in sent]
            requests, places = self._requests(sent, encodings, pooled)
            digest = hashlib.sha256(b"".join(request.packed for request in requests)).hexdigest()
            if entry is None:
                queries = [json.loads(unpack(request.packed)[0]) for request in requests]
                self._journal.sending(number, digest, absent, json.dumps(queries))
            elif entry.digest != digest:
                raise HepafedError(
                    f"Exchange {number} differs from the journal's, so this run cannot resume. "
                    "Resume it with the software, and on the machine, that it began with."
                )
            if entry and entry.state != "sent":
                words, missing = np.frombuffer(entry.sums, "<u8"), entry.missing
            else:
                words, missing = self._collect(number, requests, self._dispensable(sent))
            for request in requests if asks else ():
                self._last |= dict.fromkeys(set(request.sites) - missing, request.sequence)
            if not missing:
                self.absences.update(absent)
                return [
                    _sum(a, t, words[at]) for a, t, at in zip(sent, encodings, places, strict=True)
                ]
            self._spare -= 1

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
        self, asks: Sequence[Ask], encodings: Sequence[SumEncoding], pooled: Preprocessing | None
    ) -> tuple[list[_Request], list[slice]]:
        """One request for each set of sites, and where each ask's sum will lie."""
        groups: dict[Sites, list[int]] = {} if asks else {self._plan.roles.everyone: []}
        for index, ask in enumerate(asks):
            groups.setdefault(ask.sites, []).append(index)
        requests, places, end = [], [slice(0)] * len(asks), 0
        for sites, members in groups.items():
            start, own = end, [asks[index] for index in members]
            for index in members:
                places[index] = slice(end, end := end + encodings[index].words)
            bits = self._plan.bits(own)
            number, last = self._sequence, [self._last.get(site, -1) for site in sites]
            packed = request_bytes(self._fingerprint, number, sites, own, pooled, bits, last)
            total = np.zeros(end - start, fixed_point.word(bits))
            requests.append(_Request(sites, number, packed, total))
            self._sequence += 1
            releases = Counter(ask.release for ask in own)
            for site in sites:
                self.asked[site].update(releases)
        return requests, places

    def _collect(
        self, number: int, requests: Sequence[_Request], dispensable: int
    ) -> tuple[Words, frozenset[str]]:
        """The sum of the replies, and the sites that it had to give up on."""
        waiting: dict[str, list[_Request]] = defaultdict(list)
        for request in requests:
            for site in request.sites:
                waiting[site].append(request)
        messages = {site: [request.packed for request in own] for site, own in waiting.items()}
        enough = len(messages) - (max(dispensable, 0) if self._spare else 0)
        for site, reply in self._link.exchange(messages, enough):
            if reply.code != Code.OK:
                raise HepafedError(f"Site {site} {MEANINGS[reply.code]}.")
            parts = [request.total for request in waiting.pop(site)]
            if len(reply.vector) != sum(part.nbytes for part in parts):
                raise HepafedError(f"Site {site} sent an answer of the wrong length.")
            offset = 0
            for part in parts:
                part += np.frombuffer(reply.vector, part.dtype, len(part), offset)
                offset += part.nbytes
        total = np.concatenate([fixed_point.widened(request.total) for request in requests])
        if waiting:
            self._journal.abandoned(number, waiting)
        else:
            self._journal.summed(number, total.astype("<u8", copy=False).tobytes())
        return total, frozenset(waiting)


def _sum(ask: Ask, encoding: SumEncoding, words: Words) -> Sum:
    values = fixed_point.decode(words, encoding.step)
    withheld = round(values[-1]) if encoding.alone else 0
    return Sum(
        values[: encoding.size], ask.sites, encoding.site_noise * len(ask.sites) ** 0.5, withheld
    )
