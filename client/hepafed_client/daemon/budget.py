"""`site ledger`: what the site's studies have spent, and what another would."""

from collections.abc import Iterator
from dataclasses import dataclass

from hepafed_client.daemon.books import Account, accounts
from hepafed_client.site.ledger import Ledger
from hepafed_client.site.policy import Policy
from hepafed_client.site.site import Site
from hepafed_shared.data.readers.problems import counted
from hepafed_shared.privacy.accounting import epsilon
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.study.proposal import Proposal

_MOST_POINTS = 12
"""Of the history. Each takes the accountant up to a second."""


@dataclass(frozen=True)
class Cost:
    """In ε: of one run, of all that the site has approved with it, and the most allowed."""

    run: float
    total: float
    limit: float | None


def cost_of(site: Site, proposal: Proposal, plan: Plan) -> Cost | None:
    if not plan.study.private:
        return None
    own, policy = plan.charges_at(site.name), site.policy
    total = epsilon(site.ledger.committed(proposal.fingerprint) + own, policy.lifetime_delta)
    return Cost(epsilon(own, plan.study.privacy.delta), total, policy.lifetime_epsilon)


@dataclass(frozen=True)
class Spending:
    account: Account
    approved: str
    """The day, in UTC."""
    spent: float
    allowed: float | None
    """None without differential privacy."""
    delta: float

    @property
    def cost(self) -> str:
        if self.allowed is None:
            return "without differential privacy"
        return f"ε = {self.spent:.2f} of {self.allowed:g} at δ = {self.delta:g}"


@dataclass(frozen=True)
class Budget:
    studies: list[Spending]
    """In the order of their approval."""
    spent: float
    committed: float
    """With what is approved and unspent."""
    policy: Policy
    history: dict[str, float]
    """What the studies that were approved by each day have spent together."""

    @property
    def exact(self) -> int:
        """How many answers no ε covers."""
        return sum(own.account.answers for own in self.studies if own.allowed is None)

    def lines(self) -> Iterator[str]:
        yield from (f"{own.account.line}, {own.cost}" for own in self.studies)
        if not self.studies:
            yield "No study has been approved."
        for day, total in list(self.history.items())[:-1]:
            yield f"Spent by the studies approved up to {day}: ε = {total:.2f}."
        limit = self.policy.lifetime_epsilon
        yield f"Spent in all: ε = {self.spent:.2f} at δ = {self.policy.lifetime_delta:g}."
        yield f"With what is approved and unspent: ε = {self.committed:.2f}."
        yield f"Lifetime budget: ε = {limit:g}." if limit else "No lifetime budget is set."
        if self.exact:
            answers = counted(self.exact, "answer")
            yield f"No ε covers the {answers} given without differential privacy."


def budget(ledger: Ledger, policy: Policy) -> Budget:
    """Raises HepafedError if the ledger was altered."""
    ledger.verify()
    approvals = (entry.fields for entry in ledger.audit.entries("approved"))
    days = {fields["proposal"]: fields["time"][:10] for fields in approvals}
    charges = {own: ledger.charges(own) for own in days}
    studies = []
    for account in accounts(ledger):
        privacy = ledger.document(own := account.fingerprint)["study"]["privacy"]
        spent = epsilon(charges[own], privacy["delta"])
        studies.append(Spending(account, days[own], spent, privacy["epsilon"], privacy["delta"]))
    delta, marks = policy.lifetime_delta, sorted({days[own] for own in days if charges[own]})
    history = {
        mark: epsilon((one for own in days if days[own] <= mark for one in charges[own]), delta)
        for mark in marks[:: -(1 + (len(marks) - 1) // _MOST_POINTS) or -1][::-1]
    }
    spent, committed = epsilon(ledger.charges(), delta), epsilon(ledger.committed(""), delta)
    return Budget(studies, spent, committed, policy, history)
