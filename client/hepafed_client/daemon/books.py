"""`site ledger`, `audit`, `revoke` and `decline`: what the site has decided, released and spent.

Nothing here reads a proposal by today's rules, so it works whichever release made one.
"""

import json
from collections.abc import Iterator, Sequence

from hepafed_client.daemon.folder import SiteFolder
from hepafed_client.site.audit import Entry, Standing
from hepafed_client.site.ledger import Ledger
from hepafed_client.site.policy import Policy
from hepafed_shared.arrays import Frozen
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.errors import HepafedError
from hepafed_shared.privacy.accounting import epsilon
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


def ledger_lines(ledger: Ledger, policy: Policy) -> Iterator[str]:
    ledger.verify()
    studies, exact = accounts(ledger), 0
    for account in studies:
        privacy = ledger.document(account.fingerprint)["study"]["privacy"]
        if privacy["epsilon"] is None:
            cost = "without differential privacy"
            exact += account.answers
        else:
            spent = epsilon(ledger.charges(account.fingerprint), privacy["delta"])
            cost = f"ε = {spent:.2f} of {privacy['epsilon']:g} at δ = {privacy['delta']:g}"
        yield f"{account.line}, {cost}"
    if not studies:
        yield "No study has been approved."
    delta, limit = policy.lifetime_delta, policy.lifetime_epsilon
    yield f"Spent in all: ε = {epsilon(ledger.charges(), delta):.2f} at δ = {delta:g}."
    yield f"With what is approved and unspent: ε = {epsilon(ledger.committed(''), delta):.2f}."
    yield f"Lifetime budget: ε = {limit:g}." if limit else "No lifetime budget is set."
    if exact:
        yield f"No ε covers the {counted(exact, 'answer')} given without differential privacy."


def forgotten_message(runs: Sequence[RunState]) -> str:
    studies = ", ".join(f"{printable(run.study)} ({run.fingerprint[:8]})" for run in runs)
    return (
        f"The ledger lacks answers that this site gave in {studies}. It is an older one, or this "
        "folder is a copy. Restore the newest. If that is lost, run `hepafed site rekey`, and "
        "lower policy.lifetime_epsilon by what those studies spent."
    )


def audit_line(entry: Entry) -> str:
    fields = entry.fields
    match fields["event"]:
        case "charged" | "released":
            names = ", ".join(dict.fromkeys(query[0] for query in fields["queries"]))
            detail = f"#{fields['sequence']} {names}, over {counted(len(fields['sites']), 'site')}"
        case "repeated":
            detail = f"#{fields['sequence']}, the same bytes again"
        case "refused":
            detail = f"{fields['code']}: {fields['reason']}"
        case "policy":
            detail = ", ".join(f"{key} = {json.dumps(v)}" for key, v in fields["changed"].items())
        case _:
            parts = {"study": "{}", "by": "by {}", "data": "on the data {:.16}", "reason": "{}"}
            detail = ", ".join(form.format(fields[k]) for k, form in parts.items() if fields.get(k))
    start = f"{entry.number:>5} {fields['time']} {fields['proposal'][:8]:8} {fields['event']:8}"
    return printable(f"{start} {detail}".rstrip())


def audit_record(entry: Entry) -> str:
    """With the entry's exact text, so that an auditor can recompute the chain."""
    return json.dumps({"number": entry.number, "entry": entry.text, "hash": entry.hash})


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
    decision = validated(Decision, {"state": "declined", "reason": reason}, "--reason")
    with folder.ledger() as ledger, ledger.writing():
        fingerprint = chosen(which, waiting := folder.inbox.waiting(ledger))
        study = waiting[fingerprint]
        ledger.audit.append("declined", fingerprint, study=study, by=by, reason=reason)
        folder.inbox.decline(fingerprint, decision)
    return printable(study)
