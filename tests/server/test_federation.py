import contextlib
import random

import pytest

from hepafed_server.conduct import conduct
from hepafed_server.transport.journal import Journal
from hepafed_shared.errors import HepafedError
from hepafed_simulation.consortium import Consortium
from tests.server.test_training import weights_of
from tests.support.direct import DirectLink
from tests.support.studies import network_study, sites_of, small_frame


class CutError(Exception):
    pass


class UnsteadyLink(DirectLink):
    """Replies come in any order, site d is away for some exchanges, and the run may be cut."""

    def __init__(self, consortium, away=(), cut_every=None):
        super().__init__(consortium)
        self.away, self.cut_every = away, cut_every
        self.replies, self.finished = 0, 0

    def present(self):
        return set(self.sites) - ({"d"} if self.finished in self.away[1:] else set())

    def exchange(self, messages, enough):
        names = random.Random(self.replies).sample(sorted(messages), len(messages))
        if self.finished in self.away and "d" in names and enough < len(names):
            names.remove("d")
        for name in names:
            reply = self.sites[name].reply(messages[name])
            self.replies += 1
            if self.cut_every and self.replies % self.cut_every == 0:
                raise CutError
            yield name, reply
        self.finished += 1


def consortium_of(**sections):
    study = network_study(**sections)
    return Consortium.of(study, sites_of(study, small_frame((60, 50, 40, 30))))


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 3}])
@pytest.mark.parametrize("away", [(), (6, 7, 8)])
def test_a_run_cut_again_and_again_ends_the_same_and_costs_the_same(tmp_path, privacy, away):
    consortium = consortium_of(privacy=privacy, training={"min_sites": 3})
    steady, cut = UnsteadyLink(consortium, away), UnsteadyLink(consortium, away, cut_every=7)
    whole, resumed = conduct(consortium.proposal, steady, Journal(None, "")), None
    while resumed is None:
        with (
            contextlib.suppress(CutError),
            contextlib.closing(Journal(tmp_path / "journal", "run")) as journal,
        ):
            resumed = conduct(consortium.proposal, cut, journal)
    assert (weights_of(resumed) == weights_of(whole)).all()
    assert resumed.results == whole.results
    assert cut.finished == steady.finished == whole.results["exchanges"]
    fingerprint = consortium.proposal.fingerprint
    for name, site in cut.sites.items():
        assert site.ledger.used(fingerprint) == steady.sites[name].ledger.used(fingerprint)


def test_min_sites_goes_on_as_a_new_query_charged_anew_and_says_who_was_missing():
    consortium = consortium_of(privacy={"epsilon": 3}, training={"min_sites": 3})
    link = UnsteadyLink(consortium, away=(6, 7, 8))
    results = conduct(consortium.proposal, link, Journal(None, "")).results
    used = {
        name: site.ledger.used(consortium.proposal.fingerprint, "training")
        for name, site in link.sites.items()
    }
    assert used == {"a": 7, "b": 7, "c": 7, "d": 4}
    assert results["training"]["rounds_missed"] == {"d": 2}
    assert results["privacy"]["epsilon"] <= 3


def test_without_min_sites_no_exchange_may_go_on_without_a_site():
    consortium = consortium_of()
    link = UnsteadyLink(consortium, away=tuple(range(100)))
    assert (
        conduct(consortium.proposal, link, Journal(None, "")).results["training"]["rounds_missed"]
        == {}
    )


def test_a_journal_is_private_and_serves_one_run(tmp_path):
    Journal(tmp_path / "journal", "one").close()
    assert (tmp_path / "journal").stat().st_mode & 0o077 == 0
    with pytest.raises(HepafedError, match="another study"):
        Journal(tmp_path / "journal", "two")
