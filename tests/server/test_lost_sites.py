"""Finishing a study without a site, wherever in the study it is lost."""

import re
from contextlib import closing
from functools import partial

import pytest
from sklearn.metrics import roc_auc_score

from hepafed import load_model
from hepafed_server.conduct import conduct
from hepafed_server.transport.federation import Federation
from hepafed_server.transport.journal import Journal
from hepafed_shared.analyses.cohorts import Count
from hepafed_shared.analyses.planning import plan_of, plan_without
from hepafed_shared.arrays import pack
from hepafed_shared.errors import HepafedError
from hepafed_shared.privacy.accounting import epsilon
from hepafed_shared.protocol.wire import Asked, Code, Request
from hepafed_shared.study.proposal import Proposal
from hepafed_simulation.consortium import Consortium
from tests.support import clinical
from tests.support.awkward import awkward_study, awkward_table
from tests.support.direct import DirectLink, run_study
from tests.support.studies import TINY_NETWORK, sites_of, small_frame, small_study
from tests.support.terms import Terms

SIZES = (150, 120, 100, 100, 150, 150)


class DeadError(Exception):
    pass


class DyingLink(DirectLink):
    """From an exchange on, one site is silent. The others have answered by the time it is seen."""

    def __init__(self, consortium, site, at):
        super().__init__(consortium)
        self.dead, self.at, self.stage, self.number, self.final = site, at, "", 0, False

    def watch(self, progress):
        self.stage, self.number = progress.stage, progress.exchanges

    def exchange(self, messages, enough):
        self.at = True if self.at is True or self.at(self) else self.at
        silent = self.at is True and self.dead in messages
        yield from super().exchange(
            {site: own for site, own in messages.items() if not (silent and site == self.dead)}, 0
        )
        if silent:
            raise DeadError


def consortium_of(held_out="ef", sizes=SIZES, **sections):
    own = {"model": TINY_NETWORK, "training": {"rounds": 4, "sampling_rate": 1.0}} | sections
    study = small_study(validation={"held_out": list(held_out)}, **own)
    return Consortium.of(study, sites_of(study, small_frame(sizes)))


def finished(consortium, site, at, path):
    """Cut off by the site's death, finished without it, and then replayed from the journal."""
    link, proposal = DyingLink(consortium, site, at), consortium.proposal
    with closing(Journal(path, "run")) as journal:
        with pytest.raises(DeadError):
            conduct(proposal, link, journal, link.watch, lambda _: setattr(link, "final", True))
        completed = conduct(proposal, link, journal, without=[site])
        assert conduct(proposal, None, journal).results == completed.results
    return completed, link


def at_once(link):
    return True


def in_training(link):
    return link.stage == "training"


def when_final(link):
    return link.final


def in_analyses(link, after=2):
    link.since = getattr(link, "since", 0) + link.final
    return link.since > after


@pytest.mark.parametrize(
    ("site", "at"), [("d", at_once), ("d", in_training), ("f", in_training), ("f", in_analyses)]
)
def test_an_exact_study_ends_as_one_that_never_had_the_site(tmp_path, site, at):
    sections = {"model": TINY_NETWORK | {"dropout": 0}}
    sections["training"] = {"rounds": 4, "sampling_rate": 1.0, "augmentation": 0}
    sections["privacy"] = {"min_cell": 1}  # Nothing is blurred then, so the two can be compared.
    consortium = consortium_of(**sections)
    completed, _ = finished(consortium, site, at, tmp_path / "journal")
    study = consortium_of("ef".replace(site, ""), **sections).proposal.study
    without = run_study(study, {n: own for n, own in consortium.patients.items() if n != site})
    assert completed.results["cohorts"] == without.results["cohorts"]
    for cohort in ("internal", "external"):
        ours, theirs = (
            r.results["metrics"]["ai-avb"][cohort]["death"] for r in (completed, without)
        )
        assert ours["auc"] == pytest.approx(theirs["auc"], abs=1e-3)
    assert completed.results["lost"]["sites"] == {site: {"model": "all", "analyses": "all"}}
    assert f"The site {site} was lost" in completed.findings[0].headline


def test_a_training_site_that_is_lost_late_stays_in_the_model_alone(tmp_path):
    consortium = consortium_of()
    whole = conduct(consortium.proposal, DirectLink(consortium), Journal(None, ""))
    completed, _ = finished(consortium, "d", in_analyses, tmp_path / "journal")
    ours, theirs = (own.bundle.model.fitted["ai-avb"].weights for own in (completed, whole))
    assert (ours == theirs).all()
    assert completed.results["lost"]["sites"] == {"d": {"model": [], "analyses": "all"}}
    assert completed.results["cohorts"]["internal"]["sites"] == 3


@pytest.mark.parametrize(
    ("held_out", "site", "at", "forgoes"),
    [
        ("ef", "f", in_training, False),
        ("f", "f", when_final, False),
        ("ef", "f", in_analyses, True),
        ("ef", "d", in_training, True),
        ("ef", "d", in_analyses, True),
    ],
)
def test_a_private_study_is_finished_within_its_budget(tmp_path, held_out, site, at, forgoes):
    consortium = consortium_of(held_out, privacy={"epsilon": 8})
    completed, link = finished(consortium, site, at, tmp_path / "journal")
    results = completed.results
    spent = max(epsilon(own.ledger.charges(), 1e-5) for own in link.sites.values())
    assert spent <= results["privacy"]["epsilon"] <= 8
    assert bool(results["lost"]["forgone"]) == forgoes
    assert f"The site {site} was lost" in completed.findings[0].headline
    external = results["metrics"]["ai-avb"].get("external", {}).get("death", {})
    if at is in_training:
        left = small_frame(SIZES).loc[lambda rows: rows.site.isin(set(held_out) - {site})]
        completed.bundle.save(tmp_path / "model")
        risks = load_model(tmp_path).predict(left)["death_risk"]
        low, high = external["auc_ci"]
        assert low < roc_auc_score(left.died, risks) < high
    elif site == "f":
        assert external.get("auc") is None


@pytest.mark.slow
def test_the_sums_after_a_loss_describe_no_few_patients_but_the_lost_sites(tmp_path, monkeypatch):
    """The approval warns of that one: the sums with and without the site can be compared."""
    study = awkward_study(validation={"held_out": []}, comparison=None)
    sites = clinical.sites_of(study, awkward_table(size=100))
    consortium, asked, requests = Consortium.of(study, sites), {}, Federation._requests

    def recording(federation, asks, *rest):
        asked.update(
            {(federation._sequence, n): (a, federation.losses.sites) for n, a in enumerate(asks)}
        )
        return requests(federation, asks, *rest)

    monkeypatch.setattr(Federation, "_requests", recording)
    finished(consortium, "3", partial(in_analyses, after=4), tmp_path / "journal")
    plan = plan_of(consortium.proposal.study, consortium.proposal.roles)
    before = [ask for ask, lost in asked.values() if not lost]
    after = [ask for ask, lost in asked.values() if lost]
    assert len(after) > 5
    rest = {name: own for name, own in sites.items() if name != "3"}
    assert Terms(plan_without(plan, ("3",)), after, rest).faults() == []
    known = Terms(plan, before, sites).faults()
    for fault in set(Terms(plan, before + after, sites).faults()) - set(known):
        described = re.findall(r"([a-z ]+ \d+) \(", re.split("describes|values of", fault)[-1])
        assert described and {one.strip() for one in described} <= set(sites["3"].ids), fault


@pytest.mark.parametrize("stage", ["distributions", "outcome counts"])
def test_a_private_model_is_never_fitted_without_a_sum_that_it_needs(tmp_path, stage):
    consortium = consortium_of(privacy={"epsilon": 8})
    link, journal = (
        DyingLink(consortium, "d", lambda own: own.stage == stage),
        Journal(tmp_path / "j", ""),
    )
    with pytest.raises(DeadError):
        conduct(consortium.proposal, link, journal, link.watch)
    for without, cause in (
        ("d", "the model needs"),
        ("cd", "rest on 2 sites"),
        ("x", "no site 'x'"),
    ):
        with pytest.raises(HepafedError, match=cause):
            conduct(consortium.proposal, link, journal, without=without)
    link.dead = None
    assert "lost" not in conduct(consortium.proposal, link, journal).results


@pytest.mark.parametrize(("privacy", "again"), [({}, Code.OK), ({"epsilon": 8}, Code.NOT_PLANNED)])
def test_a_site_answers_again_only_as_its_approval_warned(privacy, again):
    first = consortium_of(privacy=privacy)
    roster = [m.model_copy(update={"never_left_out": m.name == "c"}) for m in first.proposal.roster]
    proposal = Proposal.of(first.proposal.study, roster, "run")
    site = Consortium(proposal, first.patients, first.secrets).site("a")

    def code(number, sites, without):
        asked = Asked(release="training count", query=Count(cohort="training"))
        fields = {"sequence": number, "sites": tuple(sites), "without": tuple(without)}
        return site.reply(
            [pack(Request(proposal=proposal.fingerprint, queries=[asked], **fields))]
        ).code

    for sites, without in (("ab", "cd"), ("abc", ""), ("abc", "e"), ("abcd", "x")):
        assert code(1, sites, without) == Code.NOT_PLANNED
    if not privacy:
        assert code(1, "abd", "c") == Code.NOT_PLANNED
    assert [code(1, "abcd", ""), code(2, "abc", "d"), code(3, "abc", "d")] == [
        Code.OK,
        again,
        Code.NOT_PLANNED,
    ]


def test_the_report_counts_only_the_sites_that_had_patients_to_train_on():
    study, frame = small_study(eligibility={"age": {"range": [18, 90]}}), small_frame(SIZES[:4])
    completed = run_study(
        study, sites_of(study, frame.assign(age=frame.age.mask(frame.site == "d", 95)))
    )
    assert completed.results["cohorts"]["training"]["sites"] == 3
    text = " ".join(
        part for own in completed.findings for part in own.parts if isinstance(part, str)
    )
    assert "at 3 sites (1 more had no patient to train on)" in text
