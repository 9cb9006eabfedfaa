"""For the approval: which of the roster's keys the steward has confirmed before."""

from collections.abc import Iterator

from hepafed_client.site.ledger import Ledger
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.protocol.consortium.documents import spaced
from hepafed_shared.study.proposal import Member, Proposal


def known_keys(ledger: Ledger) -> dict[str, tuple[str, bool]]:
    """By name: the key of the latest approval that was not revoked, and whether it is confirmed."""
    approvals, known = ledger.approvals(), dict[str, tuple[str, bool]]()
    for fields in (entry.fields for entry in ledger.audit.entries("approved")):
        if approvals[fields["proposal"]].state != "revoked":
            for member in ledger.document(fields["proposal"])["roster"]:
                name, key = member["name"], member["mask_key"]
                known[name] = key, bool(fields.get("confirmed")) or known.get(name) == (key, True)
    return known


def unconfirmed(name: str, ledger: Ledger, proposal: Proposal) -> list[str]:
    """The other sites whose key is new, has changed, or was never confirmed."""
    known = known_keys(ledger)
    others = (member for member in proposal.roster if member.name != name)
    return [own.name for own in others if known.get(own.name) != (own.mask_key, True)]


def roster_lines(name: str, ledger: Ledger, proposal: Proposal) -> Iterator[str]:
    known = known_keys(ledger)
    others = [member for member in proposal.roster if member.name != name]
    same = [own.name for own in others if known.get(own.name, ("",))[0] == own.mask_key]
    unsure = unconfirmed(name, ledger, proposal)
    own = next(member for member in proposal.roster if member.name == name)
    yield f"This site's own key, for stewards who ask: {_key(own)}."
    if not unsure:
        yield "You have confirmed the key of every other site before, so no call is needed."
        return
    if same:
        yield f"Unchanged since an earlier approval: {counted(len(same), 'site')}."
    if never := [site for site in same if site in unsure]:
        yield f"Of these, you never confirmed the key of: {', '.join(never)}."
    for member in (own for own in others if own.name not in same):
        yield f"- {'CHANGED KEY' if member.name in known else 'New'}: {member.name}, {_key(member)}"
    yield (
        "Confirm these keys with their stewards directly, and not through the coordinator, or "
        "compare the proposal's fingerprint with them. The masks protect this site only if the "
        "other sites are real."
    )


def _key(member: Member) -> str:
    return spaced(member.mask_key[:32])
