"""`site ledger`, `audit` and `revoke`: what the site has approved, released and spent."""

import json
from collections.abc import Iterator

from hepafed_client.site.audit import Entry
from hepafed_client.site.ledger import Approval, Ledger
from hepafed_client.site.policy import Policy
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.errors import HepafedError
from hepafed_shared.privacy.accounting import epsilon
from hepafed_shared.protocol.consortium.documents import printable


def title(ledger: Ledger, approval: Approval) -> str:
    name = printable(ledger.proposal(approval.fingerprint).study.name)
    return f"{approval.fingerprint[:8]} {name}"


def standing(ledger: Ledger, approval: Approval) -> str:
    answers = counted(ledger.used(approval.fingerprint), "answer")
    return f"{title(ledger, approval)}: {'revoked' if approval.revoked else 'approved'}, {answers}"


def ledger_lines(ledger: Ledger, policy: Policy) -> Iterator[str]:
    ledger.verify()
    approvals, exact = ledger.approvals().values(), 0
    for approval in approvals:
        privacy = ledger.proposal(approval.fingerprint).study.privacy
        if privacy.epsilon is None:
            cost = "without differential privacy"
            exact += ledger.used(approval.fingerprint)
        else:
            spent = epsilon(ledger.charges(approval.fingerprint), privacy.delta)
            cost = f"ε = {spent:.2f} of {privacy.epsilon:g} at δ = {privacy.delta:g}"
        yield f"{standing(ledger, approval)}, {cost}"
    if not approvals:
        yield "No study has been approved."
    delta, limit = policy.lifetime_delta, policy.lifetime_epsilon
    yield f"Spent in all: ε = {epsilon(ledger.charges(), delta):.2f} at δ = {delta:g}."
    yield f"With what is approved and unspent: ε = {epsilon(ledger.committed(''), delta):.2f}."
    yield f"Lifetime budget: ε = {limit:g}." if limit else "No lifetime budget is set."
    if exact:
        yield f"No ε covers the {counted(exact, 'answer')} given without differential privacy."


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
        case _:
            detail = fields.get("study", "")
    start = f"{entry.number:>5} {fields['time']} {fields['proposal'][:8]:8} {fields['event']:8}"
    return printable(f"{start} {detail}".rstrip())


def audit_record(entry: Entry) -> str:
    """With the entry's exact text, so that an auditor can recompute the chain."""
    return json.dumps({"number": entry.number, "entry": entry.text, "hash": entry.hash})


def revoke(ledger: Ledger, which: str | None, *, everything: bool = False) -> list[str]:
    """`which` begins a fingerprint, and may be left out where only one approval stands."""
    start = "".join((which or "").lower().split())
    with ledger.writing():
        live = [approval for approval in ledger.approvals().values() if not approval.revoked]
        chosen = [approval for approval in live if approval.fingerprint.startswith(start)]
        if not live:
            raise HepafedError("No approval stands, so there is nothing to revoke.")
        if not chosen or (len(chosen) > 1 and not everything):
            listed = "".join(f"\n  {title(ledger, approval)}" for approval in live)
            raise HepafedError(f"Name one of these by its fingerprint, or pass --all:{listed}")
        for approval in chosen:
            ledger.revoke(approval.fingerprint)
        return [title(ledger, approval) for approval in chosen]
