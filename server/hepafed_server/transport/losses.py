"""The sites that a run goes on without. Each loss is journalled, for a replay to meet again."""

from collections.abc import Collection, Iterable

from hepafed_server.transport.journal import Journal, Loss
from hepafed_shared.analyses.planning import plan_without
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Ask
from hepafed_shared.study.proposal import Sites


class Losses:
    def __init__(self, approved: Plan, journal: Journal, without: Collection[str]) -> None:
        self._approved, self._journal, self._without = approved, journal, set(without)
        self._recorded = journal.losses()
        self.sites: Sites = ()
        """Those that are lost by the exchange that the run has come to."""
        self.plan = approved

    def record(self, number: int, asks: Iterable[Ask], *, sent: bool, fitting: bool) -> None:
        """Journals the lead's decision, at the first exchange that has no outcome.

        While it is `fitting`, a private study cannot do without every sum as an analysis can.
        """
        if not (new := self._without - {loss.site for loss in self._recorded}):
            return
        for ask in asks if sent and fitting and self.plan.study.private else ():
            if (
                new.intersection(ask.sites)
                and not (own := self.plan.releases[ask.release]).skippable
            ):
                raise HepafedError(
                    f"{', '.join(sorted(new))} was lost during a sum that the model needs, and "
                    f"that the privacy budget cannot pay for twice: {own.purpose}. Wait for the "
                    "site, or cancel the study, which frees what is unspent, and propose it again."
                )
        self._journal.lose([Loss(site, number, sent) for site in sorted(new)])
        self._recorded = self._journal.losses()

    def apply(self, number: int, *, sent: bool) -> set[str]:
        """The sites that were lost just before this exchange was sent, or just after."""
        if gone := {loss.site for loss in self._recorded if loss[1:] == (number, sent)}:
            self.sites = tuple(sorted(gone.union(self.sites)))
            self.plan = plan_without(self._approved, self.sites)
        return gone
