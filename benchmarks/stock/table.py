"""A study's rows as plain arrays, for the baselines that train to the end."""

import pickle
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Table:
    sites: list[tuple[np.ndarray, np.ndarray]]
    """Each training site's features, and its labels: a column an outcome, NaN where unknown."""
    features: np.ndarray
    labels: np.ndarray
    """Both of the held-out sites."""

    def auc(self, scores: np.ndarray) -> float:
        """At the held-out sites, as the mean over the outcomes."""
        from sklearn.metrics import roc_auc_score  # Not in a timed process.

        known = ~np.isnan(self.labels.T)
        each = zip(self.labels.T, scores.T, known, strict=True)
        return float(np.mean([roc_auc_score(y[at], own[at]) for y, own, at in each]))


@cache
def load(path: str) -> Table:
    return pickle.loads(Path(path).read_bytes())
