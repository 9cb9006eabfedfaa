import numpy as np
import pytest
from scipy.special import expit, logit
from statsmodels.stats.meta_analysis import combine_effects

from hepafed_shared.analyses.performance.sites import pooled
from hepafed_shared.stats.roc import Auc


def test_pooling_is_statsmodels_random_effects():
    values, errors = (
        np.array([0.62, 0.9, 0.75, 0.84, 0.7]),
        np.array([0.05, 0.03, 0.02, 0.04, 0.08]),
    )
    found = pooled([Auc(value, error**2) for value, error in zip(values, errors, strict=True)])
    variances = (errors / (values * (1 - values))) ** 2
    reference = combine_effects(logit(values), variances, method_re="dl", use_t=True)
    _, plain, _, scaled = reference.conf_int(use_t=True)
    assert found.auc.value == pytest.approx(expit(reference.mean_effect_re))
    assert found.auc.interval == pytest.approx(expit(max(plain, scaled, key=np.ptp)))
    assert found.heterogeneity == pytest.approx(reference.i2)


def test_two_sites_are_not_pooled():
    assert "not estimable" in pooled([Auc(0.7, 0.01), Auc(0.8, 0.01), Auc(1.0, 0.0)]).reason
