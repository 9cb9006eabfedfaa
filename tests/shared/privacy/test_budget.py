import dp_accounting
import pytest
from opacus.accountants import PRVAccountant

from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.privacy.accounting import Charge, epsilon
from hepafed_shared.study.proposal import Roles
from tests.support.studies import network_study, small_study

ROLES = Roles(training=("a", "b", "c", "d"), held_out=("x", "y", "z"))


def independent_epsilon(charges, delta, interval=1e-3):
    if all(rate == 1 for _, rate, _ in charges):
        noise = sum(steps / multiplier**2 for multiplier, _, steps in charges) ** -0.5
        return dp_accounting.gaussian_mechanism.get_epsilon_gaussian(noise, delta)
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=interval)
    for multiplier, rate, steps in charges:
        event = dp_accounting.GaussianDpEvent(multiplier)
        sampled = dp_accounting.PoissonSampledDpEvent(rate, event) if rate < 1 else event
        accountant.compose(sampled, steps)
    return accountant.get_epsilon(delta)


@pytest.mark.parametrize(
    ("privacy", "training"),
    [
        ({"epsilon": 0.3}, {"rounds": 100}),
        ({"epsilon": 1.0}, {"rounds": 100}),
        ({"epsilon": 3.0, "delta": 1e-7}, {"rounds": 800, "sampling_rate": 0.01}),
        ({"epsilon": 8.0}, {"rounds": 20, "sampling_rate": 1.0}),
        ({"epsilon": 3.0, "noise": "per-site"}, {"rounds": 20, "local_epochs": 2}),
    ],
)
def test_each_role_spends_its_epsilon_and_dp_accounting_agrees(privacy, training):
    study = network_study(privacy=privacy, training=training)
    plan, target, delta = plan_of(study, ROLES), study.privacy.epsilon, study.privacy.delta
    for site in ("a", "x"):
        ours = epsilon(plan.charges_at(site), delta)
        theirs = independent_epsilon(plan.charges_at(site), delta, target / 3000)
        assert 0.99 * target <= ours <= target
        assert theirs <= ours <= 1.02 * theirs


@pytest.mark.parametrize("kind", ["logistic", "spline", "boosted", "ai-avb"])
@pytest.mark.parametrize(("target", "delta"), [(0.05, 1e-5), (1.0, 1e-5), (8.0, 1e-9), (50, 1e-5)])
def test_a_study_that_samples_no_one_has_the_exact_epsilon(kind, target, delta):
    study = small_study(model={"kind": kind}, privacy={"epsilon": target, "delta": delta})
    for site in ("a", "x"):
        charges = plan_of(study, ROLES).charges_at(site)
        assert {charge.sampling_rate for charge in charges} == {1}
        theirs = independent_epsilon(charges, delta)
        assert epsilon(charges, delta) == pytest.approx(theirs, rel=1e-7)
        assert 0.99 * target <= theirs <= target


@pytest.mark.slow
@pytest.mark.parametrize("target", [0.05, 50.0])
@pytest.mark.parametrize(("rounds", "rate"), [(1, 0.001), (20_000, 0.5)])
def test_calibration_at_the_limits_stays_within_memory_and_budget(
    target, rounds, rate, monkeypatch
):
    study = network_study(
        privacy={"epsilon": target}, training={"rounds": rounds, "sampling_rate": rate}
    )
    sizes, get_domain = [], PRVAccountant._get_domain

    def watched(*arguments, **options):
        sizes.append((domain := get_domain(*arguments, **options)).size)
        return domain

    monkeypatch.setattr(PRVAccountant, "_get_domain", watched)
    assert 0.9 * target <= epsilon(plan_of(study, ROLES).charges_at("a"), 1e-5) <= target
    assert max(sizes) < 1e6  # The accountant's time and memory are linear in its grid.
    assert len(sizes) < 40


def test_grouping_equal_charges_changes_nothing():
    assert epsilon([Charge(2.0, 0.1)] * 50, 1e-5) == epsilon([Charge(2.0, 0.1, 50)], 1e-5)
    assert epsilon([], 1e-5) == 0


@pytest.mark.parametrize("charge", [Charge(1e4), Charge(300, 0.001), Charge(1e6, 0.2, 10)])
def test_epsilon_is_never_negative(charge):
    assert 0 <= epsilon([charge], 1e-2) < 0.01
