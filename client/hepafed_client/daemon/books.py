"""`site revoke` and `decline`: what the site has decided.

Nothing here reads a proposal by today's rules, so it works whichever release made one.
"""

from collections.abc import Sequence

from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.site.audit import Filter, Standing
from hepafed_client.site.ledger import Ledger
from hepafed_shared.arrays import Frozen
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.consortium.documents import chosen, printable
from hepafed_shared.protocol.consortium.fleet import Decision, RunState
from hepafed_shared.study.file import validated


class Account(Frozen):
    """One approved study."""

    fingerprint: str
    study: str
    state: Standing
    answers: int

    @property
    def line(self) -> str:
        answers = counted(self.answers, "answer")
        return f"{self.fingerprint[:8]} {printable(self.study)}: {self.state}, {answers}"


def accounts(ledger: Ledger) -> list[Account]:
    return [
        Account(
            fingerprint=own,
            study=ledger.document(own)["study"]["name"],
            state=approval.state,
            answers=ledger.used(own),
        )
        for own, approval in ledger.approvals().items()
    ]


def forgotten_message(runs: Sequence[RunState]) -> str:
    studies = ", ".join(f"{printable(run.study)} ({run.fingerprint[:8]})" for run in runs)
    return (
        f"The ledger lacks answers that this site gave in {studies}. It is an older one, or this "
        "folder is a copy. Restore the newest. If that is lost, run `hepafed site rekey`, and "
        "lower policy.lifetime_epsilon by what those studies spent."
    )


def decided(ledger: Ledger, fingerprint: str) -> int:
    """How often the site has approved, declined or revoked the proposal."""
    events = ("approved", "declined", "revoked")
    return sum(len(ledger.audit.matching(Filter(event, fingerprint), -1)) for event in events)


def require_decided(ledger: Ledger, fingerprint: str, times: int) -> None:
    if decided(ledger, fingerprint) != times:
        raise HepafedError(
            "This proposal was decided in another window while you were reading. Nothing more "
            "was done."
        )


def revoke(
    folder: SiteFolder, which: str | None, *, by: str, everything: bool = False
) -> list[Account]:
    """`which` is a proposal's file or the start of its fingerprint, where several stand."""
    with folder.ledger() as ledger, ledger.writing():
        known = {own.fingerprint: own for own in accounts(ledger)}
        # A study that has ended can be named too. Revoking it again changes nothing.
        titles = {f: own.study for f, own in known.items() if which or own.state == "approved"}
        if not titles:
            raise HepafedError("No approval stands, so there is nothing to revoke.")
        named = list(titles) if everything and not which else [chosen(which, titles)]
        for fingerprint in set(named) & set(ledger.standing()):
            ledger.end(fingerprint, "revoked", by)
        folder.snapshots.sweep(ledger.standing())
    return [known[fingerprint] for fingerprint in named]


def decline(folder: SiteFolder, which: str | None, reason: str, *, by: str) -> str:
    """Declines a waiting proposal, and names its study. The lead is told the reason."""
    decision = validated(Decision, {"state": "declined", "reason": reason}, "Not declined")
    with folder.ledger() as ledger, ledger.writing():
        fingerprint = chosen(which, waiting := folder.inbox.waiting(ledger))
        study = waiting[fingerprint]
        ledger.audit.append("declined", fingerprint, study=study, by=by, reason=reason)
        folder.inbox.decline(fingerprint, decision)
    return printable(study)
