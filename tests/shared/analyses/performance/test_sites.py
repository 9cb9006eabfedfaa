import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import t
from statsmodels.stats.meta_analysis import combine_effects

from hepafed_shared.analyses.performance.sites import Spread
from hepafed_shared.stats.roc import Auc


def test_pooling_is_statsmodels_random_effects():
    values, errors = (
        np.array([0.62, 0.9, 0.75, 0.84, 0.7]),
        np.array([0.05, 0.03, 0.02, 0.04, 0.08]),
    )
    found = Spread.of_aucs(
        {f"{v}": Auc(v, e**2) for v, e in zip(values, errors, strict=True)}
    ).pooled
    variances = (errors / (values * (1 - values))) ** 2
    reference = combine_effects(logit(values), variances, method_re="dl", use_t=True)
    _, plain, _, scaled = reference.conf_int(use_t=True)
    assert found.mean.value == pytest.approx(expit(reference.mean_effect_re))
    assert found.mean.interval == pytest.approx(expit(max(plain, scaled, key=np.ptp)))
    assert found.heterogeneity == pytest.approx(reference.i2)
    error = max(reference.sd_eff_w_re, reference.sd_eff_w_re_hksj)
    ends = t.interval(0.95, 3, reference.mean_effect_re, np.sqrt(reference.tau2 + error**2))
    assert found.prediction.interval == pytest.approx(expit(ends))


def test_two_sites_are_not_pooled():
    aucs = {"a": Auc(0.7, 0.01), "b": Auc(0.8, 0.01), "c": Auc(1.0, 0.0)}
    assert "not estimable" in Spread.of_aucs(aucs).pooled.reason
