"""A site's ledger: what it approved, what it answered, and what that cost, across all studies.

An answer and its audit entry are committed before the answer leaves. Under differential privacy
its charge is committed before that, before anything is computed.
"""

import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from hepafed_client.site import audit
from hepafed_client.site.policy import Policy
from hepafed_shared.errors import HepafedError
from hepafed_shared.privacy.accounting import Charge
from hepafed_shared.privacy.keys import SiteSecret, derive
from hepafed_shared.store import open_store
from hepafed_shared.study.proposal import Proposal, Sites

FORMAT = 2
"""Format 1 has the same tables and fewer kinds of event. It becomes 2 with its next approval, so
until then the release that wrote it can still finish a run."""
_SCHEMA = """
CREATE TABLE IF NOT EXISTS approvals (
    fingerprint TEXT PRIMARY KEY, proposal TEXT NOT NULL, data TEXT NOT NULL,
    revoked INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS reserved (
    proposal TEXT NOT NULL, noise_multiplier REAL, sampling_rate REAL, steps INTEGER);
CREATE TABLE IF NOT EXISTS answers (
    proposal TEXT, sequence INTEGER, request TEXT NOT NULL, answer TEXT NOT NULL,
    PRIMARY KEY (proposal, sequence));
CREATE TABLE IF NOT EXISTS kept (
    answer TEXT PRIMARY KEY, proposal TEXT NOT NULL, vector BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS charges (
    proposal TEXT NOT NULL, sequence INTEGER NOT NULL, release TEXT NOT NULL,
    noise_multiplier REAL, sampling_rate REAL, steps INTEGER);
CREATE INDEX IF NOT EXISTS by_release ON charges (proposal, release);
"""
_MECHANISM = "noise_multiplier, sampling_rate, steps"
_read_proposal = lru_cache(maxsize=1)(Proposal.model_validate_json)
"""The simulated sites of one process read their roster once between them."""


@dataclass(frozen=True)
class Approval:
    fingerprint: str
    data: str
    """The data's fingerprint, which never leaves the site."""
    state: audit.Standing


@dataclass(frozen=True)
class Answered:
    """The digests of a request and of its answer, and the answer while it is still kept.

    The answer's digest is empty where the request was charged and nothing has left.
    """

    request: str
    answer: str
    vector: bytes | None


@dataclass(frozen=True)
class Answer:
    proposal: str
    sequence: int
    sites: Sites
    request: str
    charges: Sequence[tuple[str, Charge | None]]
    """Each query's release, and its cost. None is an exact answer."""

    @property
    def detail(self) -> dict[str, Any]:
        costs = [[name, *(charge or (None,) * 3)] for name, charge in self.charges]
        return {
            "sequence": self.sequence,
            "sites": self.sites,
            "queries": costs,
            "request": self.request,
        }


class Ledger:
    def __init__(self, path: Path | None, secret: SiteSecret) -> None:
        """Without a path, a scratch ledger in memory."""
        self._db = open_store(path, _SCHEMA + audit.SCHEMA, FORMAT)
        self._keeps = path is not None  # A simulated site computes its answer again.
        self.audit = audit.AuditLog(self._db, derive(secret.value, "audit seal"))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing. The methods that write are called inside it."""
        self._db.execute("BEGIN IMMEDIATE")  # No other process can come between read and write.
        with self._db:
            yield

    @property
    def current(self) -> bool:
        """Whether it is of today's format, and so may hold today's events."""
        return bool(self._db.execute("PRAGMA user_version").fetchone()[0] == FORMAT)

    def close(self) -> None:
        self._db.close()

    def approve(
        self, proposal: Proposal, data: str, planned: Sequence[Charge], **detail: object
    ) -> None:
        self._db.execute(f"PRAGMA user_version = {FORMAT}")
        fingerprint = proposal.fingerprint
        row = fingerprint, proposal.model_dump_json(exclude_unset=True), data
        self._db.execute("REPLACE INTO approvals VALUES (?, ?, ?, 0)", row)
        self._db.execute("DELETE FROM reserved WHERE proposal = ?", (fingerprint,))
        rows = [(fingerprint, *charge) for charge in planned]
        self._db.executemany("INSERT INTO reserved VALUES (?, ?, ?, ?)", rows)
        study = proposal.study
        self.audit.append(
            "approved",
            fingerprint,
            study=study.name,
            epsilon=study.privacy.epsilon,
            reserved=planned,
            data=data,
            **detail,
        )

    def end(self, fingerprint: str, state: Literal["revoked", "finished"], by: str = "") -> None:
        """Ends an approval, and frees the part of its budget that was not spent."""
        row = audit.STANDINGS.index(state), fingerprint
        self._db.execute("UPDATE approvals SET revoked = ? WHERE fingerprint = ?", row)
        self._db.execute("DELETE FROM reserved WHERE proposal = ?", (fingerprint,))
        self.audit.append(state, fingerprint, by=by)

    def note_policy(self, policy: Policy, **detail: str) -> None:
        """Logs what has changed since the policy was last logged."""
        logged: dict[str, Any] = {}
        for entry in self.audit.entries("policy"):
            logged |= entry.fields["changed"]
        if changed := {
            k: v for k, v in policy.model_dump().items() if (k, v) not in logged.items()
        }:
            self.audit.append("policy", "", changed=changed, **detail)

    def approvals(self) -> dict[str, Approval]:
        rows = self._db.execute("SELECT fingerprint, data, revoked FROM approvals ORDER BY rowid")
        return {row[0]: Approval(row[0], row[1], audit.STANDINGS[row[2]]) for row in rows}

    def standing(self) -> list[str]:
        return [own.fingerprint for own in self.approvals().values() if own.state == "approved"]

    def document(self, fingerprint: str) -> dict[str, Any]:
        """The proposal as plain JSON, which can be read whichever release made it."""
        query = "SELECT proposal FROM approvals WHERE fingerprint = ?"
        return dict(json.loads(self._db.execute(query, (fingerprint,)).fetchone()[0]))

    def proposal(self, fingerprint: str) -> Proposal:
        query = "SELECT proposal FROM approvals WHERE fingerprint = ?"
        return _read_proposal(self._db.execute(query, (fingerprint,)).fetchone()[0])

    def answered(self, proposal: str, sequence: int) -> Answered | None:
        row = self._db.execute(
            "SELECT request, answer, vector FROM answers LEFT JOIN kept USING (answer)"
            " WHERE answers.proposal = ? AND sequence = ?",
            (proposal, sequence),
        ).fetchone()
        return Answered(*row) if row else None

    def used(self, proposal: str, release: str | None = None) -> int:
        """How many queries of a release, or of the whole study, the site has answered."""
        query = "SELECT count(*) FROM charges WHERE proposal = ?1 AND (?2 IS NULL OR release = ?2)"
        return int(self._db.execute(query, (proposal, release)).fetchone()[0])

    def charge(self, answer: Answer) -> None:
        """Uses up the request's number and its budget. An exact answer's `release` must follow in
        the same transaction."""
        key, detail = (answer.proposal, answer.sequence), answer.detail
        self._db.execute("INSERT INTO answers VALUES (?, ?, ?, '')", (*key, answer.request))
        rows = [(*key, *cost) for cost in detail["queries"]]
        self._db.executemany("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)", rows)
        if any(charge for _, charge in answer.charges):
            self.audit.append("charged", answer.proposal, **detail)

    def release(self, answers: Sequence[tuple[Answer, bytes]]) -> None:
        """Stores one message's answers, in place of the last message's bytes."""
        for proposal in {answer.proposal for answer, _ in answers}:
            self._db.execute("DELETE FROM kept WHERE proposal = ?", (proposal,))
        for answer, vector in answers:
            digest = hashlib.sha256(vector).hexdigest()
            self._db.execute(
                "UPDATE answers SET answer = ? WHERE proposal = ? AND sequence = ?",
                (digest, answer.proposal, answer.sequence),
            )
            if self._keeps:
                row = digest, answer.proposal, vector
                self._db.execute("REPLACE INTO kept VALUES (?, ?, ?)", row)
            self.audit.append("released", answer.proposal, **answer.detail, answer=digest)

    def charges(self, proposal: str | None = None) -> list[Charge]:
        """What was spent under differential privacy, on one study or on all."""
        return self._mechanisms("charges", "proposal = ?" if proposal else "? IS NULL", proposal)

    def strength(self, proposal: str, releases: Sequence[str]) -> float:
        """The μ² that these releases of a study have spent. None of them may be sampled."""
        query = (
            "SELECT total(steps / (noise_multiplier * noise_multiplier)) FROM charges"
            " WHERE proposal = ? AND release = ?"
        )
        return sum(
            float(self._db.execute(query, (proposal, own)).fetchone()[0]) for own in releases
        )

    def committed(self, besides: str) -> list[Charge]:
        """What other studies have spent, or are approved to spend."""
        reserving = "proposal IN (SELECT proposal FROM reserved)"
        spent = self._mechanisms("charges", f"proposal != ? AND NOT {reserving}", besides)
        return spent + self._mechanisms("reserved", "proposal != ?", besides)

    def verify(self) -> None:
        """Raises HepafedError if the audit log was edited, or the books no longer match it."""
        try:
            with nullcontext() if self._db.in_transaction else self.writing():
                self.audit.verify()
                logged, booked = self.audit.replay(), self._books()
                answered = set(self._db.execute("SELECT proposal, sequence FROM answers"))
        except (sqlite3.DatabaseError, IndexError) as error:
            raise HepafedError(f"The ledger cannot be read: {error}") from None
        if logged != booked or answered != {charge[:2] for charge in booked.charges}:
            raise HepafedError("The ledger was altered: it differs from its audit log.")

    def _books(self) -> audit.Books:
        texts = self._db.execute("SELECT proposal, revoked FROM approvals")
        return audit.Books(
            {hashlib.sha256(text.encode()).hexdigest(): audit.STANDINGS[at] for text, at in texts},
            Counter(self._db.execute("SELECT * FROM reserved")),
            Counter(self._db.execute("SELECT * FROM charges")),
        )

    def _mechanisms(self, table: str, condition: str, value: str | None) -> list[Charge]:
        query = f"SELECT {_MECHANISM} FROM {table} WHERE steps IS NOT NULL AND ({condition})"
        return [Charge(*row) for row in self._db.execute(query, (value,))]
