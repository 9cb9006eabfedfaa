import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from hepafed_shared.stats.roc import Ranking
from hepafed_simulation.experiments.compare.significance import Contrast


def scored(seed, size=60):
    """Labels, some unknown, and two correlated scores with ties."""
    random = np.random.default_rng(seed)
    labels = np.r_[0, 0, 1, 1, random.choice([0, 1, np.nan], size - 4, p=[0.6, 0.3, 0.1])]
    first = np.nan_to_num(labels) + random.normal(size=size)
    return labels, first.round(1), (first + random.normal(size=size)).round()


@given(st.integers(0, 10**6))
def test_it_is_delongs_test_from_its_definition(seed):
    labels, *scores = scored(seed)
    wins = np.array([np.sign(s[labels == 1, None] - s[labels == 0]) / 2 + 0.5 for s in scores])
    covariance = np.cov(wins.mean(2)) / wins.shape[1] + np.cov(wins.mean(1)) / wins.shape[2]
    first, second = (Ranking.of(labels, each) for each in scores)
    known = ~np.isnan(labels)
    assert first.auc == pytest.approx(roc_auc_score(labels[known], scores[0][known]))
    found = Contrast.of([first], [second])
    z = (first.auc - second.auc) / np.sqrt([1, -1] @ covariance @ [1, -1])
    assert found.difference.p == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert (found.sd, found.t_p) == (None, None)


def test_a_mean_over_correlated_outcomes_is_rejected_as_often_as_it_should_be():
    random, rejected = np.random.default_rng(0), []
    for _ in range(600):
        severity = random.normal(size=200)
        labels = [1.0 * (severity + random.normal(0, 0.5, 200) > cut) for cut in (0, 0.5)]
        scores = severity + random.normal(size=(2, 200))
        means = ([Ranking.mean([Ranking.of(own, each) for own in labels])] for each in scores)
        rejected.append(Contrast.of(*means).difference.p < 0.05)
    assert 0.03 < np.mean(rejected) < 0.075


def test_seeds_get_a_paired_t_test_and_no_smaller_error():
    runs = [[Ranking.of(labels, s) for s in scores] for labels, *scores in map(scored, range(5))]
    model, reference = zip(*runs, strict=True)
    paired = stats.ttest_rel([r.auc for r in model], [r.auc for r in reference])
    assert Contrast.of(model, reference).t_p == pytest.approx(paired.pvalue)
    once, again = (Contrast.of(model[:1] * times, reference[:1] * times) for times in (1, 4))
    assert again.difference.interval == pytest.approx(once.difference.interval)
    assert Contrast.of(model, model).difference.p is None
