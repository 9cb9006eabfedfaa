import numpy as np
import pytest

pytest.importorskip("optuna")

from hepafed_simulation.experiments.compare import tuning
from hepafed_simulation.experiments.compare.contest import COMPARATORS
from hepafed_simulation.experiments.compare.tuning import Comparator, Dataset, Knob


def sample(size, seed):
    """Each of two outcomes follows its own feature, and some labels are unknown."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(size, 4))
    labels = 1.0 * (features[:, :2] + random.normal(0, 0.3, (size, 2)) > 0.3)
    return Dataset(features, np.where(random.random((size, 2)) < 0.1, np.nan, labels))


@pytest.mark.parametrize("name", COMPARATORS)
def test_each_comparator_learns_each_outcome(name):
    scorer = COMPARATORS[name].tuned(sample(200, 0), sample(60, 1), trials=1, seed=2**32 - 1)
    assert sample(300, 2).mean_auc(scorer) > 0.9


@pytest.mark.parametrize("name", ["forest", "cnn-multi"])
def test_a_seed_repeats_even_without_tuning_rows(name):
    fit = sample(60, 0)
    first, again = (COMPARATORS[name].tuned(fit, sample(0, 1), 3, seed=1) for _ in range(2))
    assert first(fit.features).tolist() == again(fit.features).tolist()


def test_the_best_trial_on_the_tuning_rows_is_fitted_again_on_all_rows(monkeypatch):
    monkeypatch.setattr(tuning, "TRIAL_ROWS", 50)
    calls = []

    def train(settings, fit, tuning_rows, seed):
        calls.append((settings["junk"], len(fit.labels)))
        return lambda features: features[:, :1] + settings["junk"] * features[:, 3:]

    fit = sample(400, 0).outcome(0)
    comparator = Comparator("", train, {"junk": Knob(10.0, 0.01, 10.0)})
    comparator.tuned(fit, sample(400, 1).outcome(0), trials=12, seed=0)
    *trials, (chosen, rows) = calls
    assert (len(trials), trials[0][0], rows) == (12, 10.0, len(fit.labels))
    assert max(rows for _, rows in trials) <= 52
    assert chosen < 0.3
