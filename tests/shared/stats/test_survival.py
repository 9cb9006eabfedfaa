import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from statsmodels.duration.survfunc import CumIncidenceRight

from hepafed_shared.stats.survival import LifeTable, risk_interval


def followed(seed, kinds):
    random = np.random.default_rng(seed)
    time, status = random.integers(1, 30, 200), random.integers(kinds, size=200)
    counts = [np.bincount(time[status == kind], minlength=30).astype(float) for kind in (1, 0, 2)]
    return time, status, LifeTable(*counts)


@pytest.mark.parametrize("seed", range(3))
def test_without_competing_events_it_is_kaplan_meier_with_greenwoods_interval(seed):
    time, status, table = followed(seed, 2)
    risk, variance = table.incidence()
    truth = KaplanMeierFitter().fit(time, status, timeline=range(29))
    expected = truth.survival_function_.join(truth.confidence_interval_).to_numpy().T
    low, high = risk_interval(risk, variance)
    np.testing.assert_allclose(1 - np.array([risk, high, low])[:, :29], expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_aalen_johansen_and_its_variance_are_statsmodels(seed):
    time, status, table = followed(seed, 3)
    truth = CumIncidenceRight(time, status)
    risk, variance = (own[truth.times] for own in table.incidence())
    np.testing.assert_allclose(risk, truth.cinc[0], atol=1e-9)
    np.testing.assert_allclose(variance[:-1] ** 0.5, truth.cinc_se[0][:-1], atol=1e-9)


def test_an_empty_group_has_no_risk_and_one_that_all_die_in_has_all():
    risk, variance = LifeTable(np.array([[0.0, 2], [0, 1]]), np.zeros((2, 2))).incidence()
    np.testing.assert_allclose(risk[-1], [0, 1])
    np.testing.assert_allclose(risk_interval(risk[-1], variance[-1]), [[0, 1], [0, 1]], atol=1e-9)
