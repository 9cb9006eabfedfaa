"""Real sites behind a link that calls them directly, for tests that are not about Flower."""

from hepafed_server.conduct import conduct
from hepafed_server.transport.journal import Journal
from hepafed_simulation.consortium import Consortium


class DirectLink:
    """Keeps every message and reply in `traffic` when `record` is set."""

    def __init__(self, consortium, record=False):
        self.sites = {name: consortium.site(name) for name in consortium.patients}
        self.record, self.traffic = record, []

    def present(self):
        return set(self.sites)

    def exchange(self, messages, enough):
        for name, message in messages.items():
            reply = self.sites[name].reply(message)
            if self.record:
                self.traffic.append((name, message, reply))
            yield name, reply


def run_study(study, patients, given=None):
    """The whole study through masks, noise and ledgers, with nothing written to disk."""
    consortium = Consortium.of(study, patients, given=given)
    return conduct(consortium.proposal, DirectLink(consortium), Journal(None, ""), given=given)
