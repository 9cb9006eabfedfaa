"""Cross-validation that leaves out one site at a time."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from hepafed_server.programs.training import fit
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.plain import run_plain
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles
from tests.support.direct import run_study
from tests.support.performance import exact_interval, published
from tests.support.studies import sites_of, small_frame, small_study


def cross_validated(sizes, folds="sites"):
    study = small_study(validation={"folds": folds})
    patients = sites_of(study, small_frame(sizes))
    return run_study(study, patients), patients


@pytest.mark.parametrize(
    ("folds", "sizes", "sites"),
    [(3, [70] * 9, [3, 3, 3]), ("sites", [250, 8, 200, 9, 7, 220, 8, 9, 7], [1, 1, 1, 6])],
)
def test_each_fold_is_judged_by_a_model_that_never_saw_its_sites(folds, sizes, sites):
    completed, patients = cross_validated(sizes, folds)
    study, found = (
        completed.proposal.study,
        completed.results["cross_validation"]["logistic"]["death"],
    )
    assert [len(fold["sites"]) for fold in found["folds"]] == sites
    assert sorted(site for fold in found["folds"] for site in fold["sites"]) == sorted(patients)
    plan = plan_of(study, completed.proposal.roles)
    for fold in found["folds"]:
        rest = {
            name: Rows(study, own) for name, own in patients.items() if name not in fold["sites"]
        }
        model = run_plain(fit(plan, tuple(rest)), rest).model
        rows = Rows(study, Patients.pooled([patients[name] for name in fold["sites"]]))
        labels, scores = (
            rows.of("modelled").labels.death,
            model.logits(rows, "logistic", "modelled")[:, 0],
        )
        # The study's own fit is blurred a little, and this one is not.
        assert published(fold) == pytest.approx(exact_interval(labels, scores), abs=0.01)
        assert fold["ratio"] == pytest.approx(labels.mean() / expit(scores).mean(), abs=0.015)
        slope = sm.Logit(labels, sm.add_constant(scores)).fit(disp=0).params.iloc[1]
        assert fold["slope"] == pytest.approx(slope, rel=0.04)
    for name in ("auc", "ratio", "slope"):
        values, pooled = [fold[name] for fold in found["folds"]], found["pooled"]
        assert min(values) < pooled[name] < max(values)
        (low, high), (lower, higher) = pooled[f"{name}_ci"], pooled[f"{name}_pi"]
        assert lower < low < high < higher
    names = {getattr(part, "name", "") for each in completed.findings for part in each.parts}
    assert {"folds-auc", "folds-ratio", "folds-slope", "cross-validation"} <= names


@pytest.mark.parametrize(
    ("sizes", "sites", "said"),
    [
        ([90] * 4, [1] * 4, "left out in turn. For each"),
        ([8, 90, 90, 90], [1] * 3, "too few sites to pool a,"),
        ([8, *[90] * 5], [1, 1, 1, 3], "They were pooled"),
        ([9] * 12, [6, 6], "They were pooled"),
    ],
)
def test_small_sites_are_pooled_where_they_can_be(sizes, sites, said):
    completed, _ = cross_validated(sizes)
    folds = completed.results["cross_validation"]["logistic"]["death"]["folds"]
    assert [len(fold["sites"]) for fold in folds] == sites
    assert np.all([fold["auc"] for fold in folds])
    assert said in f"{completed.findings}"


def test_no_update_may_be_asked_of_fewer_than_three_sites():
    completed, _ = cross_validated([60] * 4)
    plan = plan_of(completed.proposal.study, completed.proposal.roles)
    fitting = [own for name, own in plan.releases.items() if own.any_part and "cross" not in name]
    assert len(fitting) > 3
    for release in fitting:
        assert not release.allows(("a", "b"))
        assert release.allows(("a",)) == (release.name == "fold sizes")


@pytest.mark.parametrize(
    ("folds", "sites", "said"),
    [
        ("sites", 3, "at least 4 sites"),
        ("sites", 101, "up to 100"),
        (12, 12, 'set folds = "sites"'),
    ],
)
def test_too_few_sites_or_too_many_are_refused(folds, sites, said):
    with pytest.raises(HepafedError, match=said):
        Roles.assign(small_study(validation={"folds": folds}), [f"s{i}" for i in range(sites)])


@pytest.mark.parametrize("folds", ["site", -1, 2.5, True, 31])
def test_another_value_is_refused(folds):
    with pytest.raises((HepafedError, ValueError), match='up to 30, or "sites"'):
        small_study(validation={"folds": folds})
