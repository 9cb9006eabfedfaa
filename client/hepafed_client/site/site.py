"""A site. Every answer, simulated or live, takes this one path:

approved? → planned? → compute → noise → mask → record → send
"""

import hashlib
import logging
import sqlite3
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from hepafed_client.site.answering import Answerer
from hepafed_client.site.ledger import Answer, Ledger
from hepafed_client.site.policy import Policy
from hepafed_client.site.vetting import Received, RefusalError, read, vet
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
from hepafed_shared.study.proposal import VERSION, Proposal
from hepafed_shared.study.schema import Study

log = logging.getLogger("hepafed.site")


@dataclass(frozen=True)
class _Open:
    """An approved study, warm."""

    patients: Patients
    data: str
    answerer: Answerer


def choose_device(setting: str = "auto") -> str:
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
        data: Callable[[Study], Patients],
        *,
        policy: Policy = Policy(),  # noqa: B008 (it is immutable)
        device: str = "auto",
        simulated: bool = False,
    ) -> None:
        """`data` is called for every message. It returns the same object until the data changes.

        `simulated` is not taken from the proposal, since the coordinator writes that.
        """
        self.name, self.ledger, self.policy = name, ledger, policy
        self.device = choose_device(device)
        self._secret, self._data, self._simulated = secret, data, simulated
        self._open: dict[str, _Open] = {}
        self._lock = threading.Lock()

    def approve(self, proposal: Proposal) -> None:
        """Approves the study on the data as it is now, and reserves its whole budget."""
        data = self._data(proposal.study).fingerprint()
        with self.ledger.writing():
            plan = self.review(proposal)
            earlier = self.ledger.approvals().get(proposal.fingerprint)
            if earlier and earlier.data != data and self.ledger.used(proposal.fingerprint):
                message = "This run has begun on other data. Restore it, or ask for a new proposal."
                raise RefusalError(Code.DATA_CHANGED, message)
            self.ledger.approve(proposal, data, plan.charges_at(self.name))

    def review(self, proposal: Proposal) -> Plan:
        """The study's plan, if this site may take part in it. It reads no patient."""
        if proposal.version != VERSION:
            message = f"The proposal is for hepafed {proposal.version}, and this is {VERSION}."
            raise RefusalError(Code.MALFORMED, message)
        keys = {member.name: member.mask_key for member in proposal.roster}
        if keys.get(self.name) != self._secret.public_mask_key:
            message = f"The roster does not list {self.name} with this site's own key."
            raise RefusalError(Code.NOT_APPROVED, message)
        try:
            proposal.check()
            self.ledger.verify()
        except HepafedError as error:
            raise RefusalError(Code.FAILED, str(error)) from None
        if objection := self.policy.objection(proposal.study):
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
                torch.set_num_threads(1)  # With more, the last bits depend on the machine's cores.
                received = read(tuple(message))
                fingerprint = received[0].request.proposal
                with self.ledger.writing():
                    vector = self._answer(fingerprint, received)
                return Reply(Code.OK, vector)
            except RefusalError as refusal:
                return self.refuse(fingerprint, refusal.code, str(refusal))
            except DoesNotFitError:
                return self.refuse(fingerprint, Code.DOES_NOT_FIT, "an answer is too large to sum")
            except sqlite3.Error as error:
                return self.refuse(fingerprint, Code.CANNOT_RECORD, f"the ledger failed: {error}")
            except Exception as error:
                log.exception("%s could not answer", self.name)
                return self.refuse(fingerprint, Code.FAILED, type(error).__name__)

    def _answer(self, fingerprint: str, received: Sequence[Received]) -> bytes:
        answerer = self._opened(fingerprint)
        vectors, fresh = [], []
        for each in vet(self.name, answerer.plan, self.ledger, received):
            request, earlier = each.request, each.earlier
            if request.pooled:
                self._compare(answerer.rows, request.pooled)
            if not each.asks:
                continue  # A roll call releases nothing.
            kept = earlier.vector if earlier else None
            vectors.append(vector := kept or answerer.vector(each.asks, request.bits, each.digest))
            if earlier is None:
                charges = [(ask.release, answerer.plan.charge(ask.release)) for ask in each.asks]
                fresh.append(
                    Answer(
                        fingerprint,
                        request.sequence,
                        request.sites,
                        each.digest.hex(),
                        vector,
                        charges,
                    )
                )
            elif hashlib.sha256(vector).hexdigest() == earlier.answer:
                self.ledger.audit.append("repeated", fingerprint, sequence=request.sequence)
            else:
                raise RefusalError(Code.NUMBER_USED, f"cannot repeat answer {request.sequence}")
        self.ledger.record(fresh)
        return b"".join(vectors)

    def _compare(self, rows: Rows, pooled: Preprocessing) -> None:
        """Warns the steward alone. Not even a failure here may show in the reply."""
        try:
            for warning in shift.warnings(rows.study, rows.of("modelled"), pooled):
                log.warning("%s: %s", self.name, warning)
        except Exception:
            log.exception("%s could not compare its data with the pooled data", self.name)

    def _opened(self, fingerprint: str) -> Answerer:
        approval = self.ledger.approvals().get(fingerprint)
        if approval is None or approval.revoked:
            self._open.pop(fingerprint, None)
            state = "was revoked" if approval else "is not approved"
            raise RefusalError(Code.NOT_APPROVED, f"the proposal {state}")
        warm = self._open.get(fingerprint)
        if warm is None or self._load(warm.answerer.plan.study) is not warm.patients:
            proposal = self.ledger.proposal(fingerprint)
            plan, patients = self.review(proposal), self._load(proposal.study)
            held_out = self.name in plan.roles.held_out
            rows = Rows(plan.study, patients, held_out=held_out, device=self.device)
            masker = Masker(self.name, self._secret, proposal.roster)
            answerer = Answerer(plan, rows, self._secret, masker, timed=not self._simulated)
            warm = _Open(patients, patients.fingerprint(), answerer)
            self._open = {fingerprint: warm}
        if warm.data != approval.data:
            raise RefusalError(Code.DATA_CHANGED, "the data has changed since it was approved")
        return warm.answerer

    def _load(self, study: Study) -> Patients:
        try:
            return self._data(study)
        except HepafedError as error:
            log.error("%s cannot read its data: %s", self.name, error)
            raise RefusalError(Code.DATA_CHANGED, "the data can no longer be read") from None

    def refuse(self, fingerprint: str, code: Code, reason: str) -> Reply:
        """Logs a refusal, and gives the reply that says no more than its code."""
        log.warning("%s refused (%s): %s", self.name, code, reason)
        try:
            with self.ledger.writing():
                self.ledger.audit.append("refused", fingerprint, code=code, reason=reason)
        except sqlite3.Error as error:
            log.error("%s could not record the refusal: %s", self.name, error)
        return Reply(code)
