"""A site. Every answer, simulated or live, takes this one path:

approved? → planned? → charge → compute → noise → mask → record → send
"""

import hashlib
import sqlite3
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hepafed_client.site.answering import Answerer
from hepafed_client.site.ledger import Approval, Ledger
from hepafed_client.site.logs import log, public
from hepafed_client.site.policy import Policy
from hepafed_client.site.vetting import Received, RefusalError, Vetted, read, require_current, vet
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.data import shift
from hepafed_shared.errors import HepafedError
from hepafed_shared.privacy.accounting import epsilon
from hepafed_shared.privacy.keys import SiteSecret
from hepafed_shared.privacy.masks import Masker
from hepafed_shared.protocol.fixed_point import DoesNotFitError
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import Preprocessing
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.protocol.wire import Code, Reply
from hepafed_shared.study.proposal import Proposal


@dataclass(frozen=True)
class _Open:
    """An approved study, warm."""

    proposal: Proposal
    patients: Patients
    data: str
    answerer: Answerer


def choose_device(setting: str = "auto") -> str:
    """Planning loads torch where a study needs it. Without it, "auto" is the CPU."""
    if setting == "cpu" or (setting == "auto" and "torch" not in sys.modules):
        return "cpu"
    import torch

    if setting == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if (setting if setting != "cuda" else "cuda:0") not in usable:
        raise HepafedError(
            f"There is no device {setting!r} here. Choose auto or {', '.join(usable)}."
        )
    return setting


class Site:
    def __init__(
        self,
        name: str,
        secret: SiteSecret,
        ledger: Ledger,
        data: Callable[[Proposal], Patients],
        *,
        policy: Policy = Policy(),  # noqa: B008 (it is immutable)
        device: str = "auto",
        simulated: bool = False,
    ) -> None:
        """`data` is called for every message. It returns the same object until the data changes.

        `simulated` is not taken from the proposal, since the coordinator writes that.
        """
        self.name, self.ledger, self.policy = name, ledger, policy
        self._device = device if device == "auto" else choose_device(device)
        self._secret, self._data, self._simulated = secret, data, simulated
        self._open: dict[str, _Open] = {}
        self._unsent: dict[bytes, bytes | None] = {}
        """By request, each private answer that was begun and has not left. None if it failed."""
        self._prepared: set[str] = set()
        self._lock = threading.Lock()

    def approve(
        self, proposal: Proposal, keep: Callable[[], None] = lambda: None, **detail: object
    ) -> None:
        """Approves the study on the data as it is now, and reserves its whole budget.

        `keep` is called before the approval takes effect, and `detail` goes into the audit log.
        """
        data = self._data(proposal).fingerprint()
        with self.ledger.writing():
            plan = self.review(proposal)
            earlier = self.ledger.approvals().get(proposal.fingerprint)
            if earlier and earlier.data != data and self.ledger.used(proposal.fingerprint):
                message = "This run has begun on other data. Restore it, or ask for a new proposal."
                raise RefusalError(Code.DATA_CHANGED, message)
            self.ledger.approve(proposal, data, plan.charges_at(self.name), **detail)
            keep()

    def review(self, proposal: Proposal, *, verify: bool = True) -> Plan:
        """The study's plan, if this site may take part in it. It reads no patient."""
        own = next((member for member in proposal.roster if member.name == self.name), None)
        if own is None or own.mask_key != self._secret.public_mask_key:
            message = f"The roster does not list {self.name} with this site's own key."
            raise RefusalError(Code.NOT_APPROVED, message)
        try:
            proposal.check()
            if verify:
                self.ledger.verify()
        except HepafedError as error:
            raise RefusalError(Code.FAILED, str(error)) from None
        if objection := self.policy.objection(proposal.study, own):
            raise RefusalError(Code.AGAINST_POLICY, f"Refused: {objection}.")
        plan = plan_of(proposal.study, proposal.roles)
        if limit := self.policy.lifetime_epsilon:
            charges = self.ledger.committed(proposal.fingerprint) + plan.charges_at(self.name)
            if (total := epsilon(charges, self.policy.lifetime_delta)) > limit:
                raise RefusalError(
                    Code.AGAINST_POLICY,
                    f"Refused: with the studies that it has run or approved, this one would take "
                    f"the site to ε = {total:.2f}, past its lifetime budget of {limit:g}.",
                )
        return plan

    def reply(self, message: Sequence[bytes]) -> Reply:
        """Answers a message's requests, all or none. It never raises."""
        fingerprint = ""
        with self._lock:
            try:
                received = read(tuple(message))
                fingerprint = received[0].request.proposal
                return Reply(Code.OK, self._answer(fingerprint, received))
            except RefusalError as refusal:
                return self.refuse(fingerprint, refusal.code, str(refusal))
            except DoesNotFitError:
                return self.refuse(fingerprint, Code.DOES_NOT_FIT, "an answer is too large to sum")
            except sqlite3.Error as error:
                return self.refuse(fingerprint, Code.CANNOT_RECORD, f"the ledger failed: {error}")
            except Exception as error:
                log.exception("%s could not answer", self.name)
                return self.refuse(fingerprint, Code.FAILED, type(error).__name__)

    def _answer(self, fingerprint: str, received: Sequence[Received]) -> tuple[bytes, ...]:
        with self.ledger.writing():
            warm = self._opened(fingerprint)
            answerer, plan = warm.answerer, warm.answerer.plan
            for request in () if self._simulated else (each.request for each in received):
                require_current(self.name, self.ledger, request)
            # A roll call has no asks, and releases nothing.
            asked = [
                each
                for each in vet(self.name, warm.proposal, plan, self.ledger, received)
                if each.asks
            ]
            for each in asked if plan.study.private else ():
                self._charge(each)
        for pooled in filter(None, (each.request.pooled for each in received)):
            self._compare(answerer.rows, pooled)
        vectors = [self._vector(answerer, each) for each in asked]
        with self.ledger.writing():
            self._require_approved(fingerprint)
            fresh = []
            for each, vector in zip(asked, vectors, strict=True):
                earlier, sequence = each.earlier, each.request.sequence
                if not (earlier or plan.study.private):
                    self.ledger.charge(each.answer)
                if not (earlier and earlier.answer):
                    fresh.append((each.answer, vector))
                elif hashlib.sha256(vector).hexdigest() == earlier.answer:
                    self.ledger.audit.append("repeated", fingerprint, sequence=sequence)
                else:
                    raise RefusalError(Code.NUMBER_USED, f"cannot repeat answer {sequence}")
            self.ledger.release(fresh)
        for each in asked:
            self._unsent.pop(each.digest, None)
        sent = dict(zip((each.digest for each in asked), vectors, strict=True))
        return tuple(sent.get(each.digest, b"") for each in received)

    def _charge(self, each: Vetted) -> None:
        """A secret sample is computed on once for its charge, or its time could be measured for
        free. Only a restart, which the coordinator cannot cause, allows another try."""
        earlier, sequence = each.earlier, each.request.sequence
        if earlier is None:
            self.ledger.charge(each.answer)
        elif earlier.answer and not (earlier.vector or self._simulated):
            raise RefusalError(Code.NUMBER_USED, f"answer {sequence} is no longer kept")
        elif self._unsent.get(each.digest, b"") is None:
            raise RefusalError(Code.FAILED, f"answer {sequence} failed; restart to try it again")

    def _vector(self, answerer: Answerer, each: Vetted) -> bytes:
        if kept := (each.earlier and each.earlier.vector) or self._unsent.get(each.digest):
            return kept
        self._unsent[each.digest] = None
        vector = answerer.vector(each.asks, each.request.bits, each.digest)
        self._unsent[each.digest] = vector
        return vector

    def _compare(self, rows: Rows, pooled: Preprocessing) -> None:
        """Warns the steward alone. Not even a failure here may show in the reply."""
        try:
            for warning in (found := shift.warnings(rows.study, rows.of("modelled"), pooled)):
                log.warning("%s: %s", self.name, warning)
            if found and not self._simulated:
                public.warning("The private log has warnings about this site's data.")
        except Exception:
            log.exception("%s could not compare its data with the pooled data", self.name)

    def _require_approved(self, fingerprint: str) -> Approval:
        approval = self.ledger.approvals().get(fingerprint)
        if approval is None or approval.state != "approved":
            self._open.pop(fingerprint, None)
            state = f"was {approval.state}" if approval else "is not approved"
            raise RefusalError(Code.NOT_APPROVED, f"the proposal {state}")
        return approval

    def _opened(self, fingerprint: str) -> _Open:
        approval, warm = self._require_approved(fingerprint), self._open.get(fingerprint)
        if warm is None or self._load(warm.proposal) is not warm.patients:
            proposal = self.ledger.proposal(fingerprint)
            plan, patients = self.review(proposal), self._load(proposal)
            held_out = self.name in plan.roles.held_out
            device = choose_device(self._device)
            rows = Rows(plan.study, patients, held_out=held_out, device=device)
            masker = Masker(self.name, self._secret, proposal.roster, plan.study.privacy.colluders)
            answerer = Answerer(plan, rows, self._secret, masker, timed=not self._simulated)
            warm = _Open(proposal, patients, patients.fingerprint(), answerer)
            self._open = {fingerprint: warm}
        if warm.data != approval.data:
            raise RefusalError(Code.DATA_CHANGED, "the data has changed since it was approved")
        return warm

    def _load(self, proposal: Proposal) -> Patients:
        try:
            return self._data(proposal)
        except HepafedError as error:
            log.error("%s cannot read its data: %s", self.name, error)
            raise RefusalError(Code.DATA_CHANGED, "the data can no longer be read") from None

    def get_ready(self) -> None:
        """Drops the patients of studies that have ended from memory, and opens the newest approved
        one, so that the lead does not wait for that. A refusal waits until the site is asked."""
        with self._lock:
            standing = self.ledger.standing()
            self._open = {own: warm for own, warm in self._open.items() if own in standing}
            if standing and not self._open and standing[-1] not in self._prepared:
                self._prepared.add(standing[-1])
                with suppress(Exception):  # It comes again then, and must not end the daemon now.
                    for release in self._opened(standing[-1]).answerer.plan.releases.values():
                        release.query.model_rebuild()

    def refuse(self, fingerprint: str, code: Code, reason: str) -> Reply:
        """Logs a refusal, and gives the reply that says no more than its code."""
        public.warning("%s refused (%s): %s", self.name, code, reason)
        try:
            with self.ledger.writing():
                self.ledger.audit.append("refused", fingerprint, code=code, reason=reason)
        except sqlite3.Error as error:
            public.error("%s could not record the refusal: %s", self.name, error)
        return Reply(code)
