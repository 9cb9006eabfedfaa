"""What a comparator is, and how Optuna tunes one. It never sees a row that it is judged on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import optuna
from sklearn.metrics import roc_auc_score

from hepafed_shared.arrays import Floats

TRIAL_ROWS = 3000
"""A trial fits at most this many rows. The best settings are then fitted on all."""

Settings = Mapping[str, float]
Scorer = Callable[[Floats], Floats]
"""From features to a column of scores for each outcome; higher is riskier."""


@dataclass(frozen=True)
class Dataset:
    features: Floats
    labels: Floats
    """A column for each outcome. NaN is unknown."""

    def outcome(self, column: int) -> Self:
        known = ~np.isnan(self.labels[:, column])
        return type(self)(self.features[known], self.labels[known, column : column + 1])

    def at_most(self, rows: int, seed: int) -> Self:
        """A random part, which keeps a patient with and one without each outcome."""
        if len(self.labels) <= rows:
            return self
        drawn = np.random.default_rng(seed).choice(len(self.labels), rows, replace=False)
        kept = np.union1d(drawn, [np.nanargmin(self.labels, 0), np.nanargmax(self.labels, 0)])
        return type(self)(self.features[kept], self.labels[kept])

    @property
    def rankable(self) -> list[int]:
        """The outcomes that have an AUC here."""
        return list(np.flatnonzero((self.labels == 0).any(0) & (self.labels == 1).any(0)))

    def mean_auc(self, scorer: Scorer) -> float:
        scores, known = scorer(self.features), ~np.isnan(self.labels)
        aucs = [
            roc_auc_score(self.labels[known[:, i], i], scores[known[:, i], i])
            for i in self.rankable
        ]
        return float(np.mean(aucs))


class Knob(NamedTuple):
    """A setting, searched on the log scale. It is whole where its default is."""

    default: float
    low: float
    high: float

    def drawn(self, trial: optuna.Trial, name: str) -> float:
        if isinstance(self.default, int):
            return trial.suggest_int(name, int(self.low), int(self.high), log=True)
        return trial.suggest_float(name, self.low, self.high, log=True)


@dataclass(frozen=True)
class Comparator:
    title: str
    train: Callable[[Settings, Dataset, Dataset, int], Scorer]
    """Takes the settings, the rows to fit, the tuning rows and a seed."""
    knobs: Mapping[str, Knob]
    multi_task: bool = False

    def tuned(self, fit: Dataset, tuning: Dataset, trials: int, seed: int) -> Scorer:
        """Its scores have a column for each outcome of `fit`."""
        if self.multi_task:
            return self._best(fit, tuning, trials, seed)
        columns = range(fit.labels.shape[1])
        each = [self._best(fit.outcome(i), tuning.outcome(i), trials, seed) for i in columns]
        return lambda features: np.column_stack([scorer(features) for scorer in each])

    def _best(self, fit: Dataset, tuning: Dataset, trials: int, seed: int) -> Scorer:
        """The first trial has the defaults. They also stand where the tuning rows cannot judge."""
        defaults = {name: knob.default for name, knob in self.knobs.items()}
        if trials == 1 or not defaults or not tuning.rankable:
            return self.train(defaults, fit, tuning, seed)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(10, trials // 2))
        search = optuna.create_study(direction="maximize", sampler=sampler)
        search.enqueue_trial(defaults)
        part, best = fit.at_most(TRIAL_ROWS, seed), -np.inf
        for _ in range(trials):
            trial = search.ask()
            settings = {name: knob.drawn(trial, name) for name, knob in self.knobs.items()}
            scorer = self.train(settings, part, tuning, seed)
            search.tell(trial, auc := tuning.mean_auc(scorer))
            if auc > best:
                best, chosen, fitted = auc, settings, scorer
        return fitted if part is fit else self.train(chosen, fit, tuning, seed)
