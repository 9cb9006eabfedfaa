"""Both papers' comparators that scikit-learn, XGBoost and LightGBM provide."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from hepafed_shared.arrays import Floats
from hepafed_simulation.experiments.compare.tuning import (
    Comparator,
    Dataset,
    Knob,
    Scorer,
    Settings,
)

SVM_ROWS = 10_000
"""A kernel machine's cost grows with the square of its rows, so it gets at most this many."""


def _comparator(title: str, estimator: Callable[..., Any], **knobs: Knob) -> Comparator:
    def train(settings: Settings, fit: Dataset, tuning: Dataset, seed: int) -> Scorer:
        model = estimator(**settings)
        if "random_state" in model.get_params():
            model.set_params(random_state=seed % 2**31)
        fit = fit.at_most(SVM_ROWS, seed) if isinstance(model, SVC) else fit
        return partial(_scores, model.fit(fit.features, fit.labels[:, 0].astype(int)))

    return Comparator(title, train, knobs)


def _scores(model: Any, features: Floats) -> Floats:
    with warnings.catch_warnings():
        # LightGBM makes up names for an array's columns, and then misses them.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        if hasattr(model, "decision_function"):
            scores = model.decision_function(features)
        elif hasattr(model, "predict_proba"):
            scores = model.predict_proba(features)[:, 1]
        else:
            scores = model.predict(features)
    return np.asarray(scores, float)[:, None]


_BOOSTING = {
    "n_estimators": Knob(100, 30, 300),
    "learning_rate": Knob(0.05, 0.01, 0.3),
    "max_depth": Knob(3, 1, 8),
    "colsample_bytree": Knob(0.8, 0.3, 1.0),
    "reg_lambda": Knob(1.0, 0.1, 100.0),
}

CLASSICAL = {
    "logistic": _comparator(
        "Logistic regression", partial(LogisticRegression, max_iter=2000), C=Knob(1.0, 1e-3, 100.0)
    ),
    "linear": _comparator("Linear regression", LinearRegression),
    "svm": _comparator(
        "SVM",
        partial(SVC, class_weight="balanced"),
        C=Knob(1.0, 0.01, 100.0),
        gamma=Knob(0.01, 1e-4, 0.3),
    ),
    "tree": _comparator(
        "Decision tree",
        DecisionTreeClassifier,
        max_depth=Knob(4, 2, 16),
        min_samples_leaf=Knob(20, 1, 100),
    ),
    "forest": _comparator(
        "Random forest",
        RandomForestClassifier,
        max_features=Knob(0.2, 0.05, 0.6),
        min_samples_leaf=Knob(5, 1, 50),
    ),
    "adaboost": _comparator(
        "AdaBoost",
        AdaBoostClassifier,
        n_estimators=Knob(50, 20, 200),
        learning_rate=Knob(0.5, 0.05, 1.5),
    ),
    "xgboost": _comparator(
        "XGBoost",
        partial(XGBClassifier, n_jobs=1),
        **_BOOSTING,
        min_child_weight=Knob(1.0, 0.5, 20.0),
    ),
    "lightgbm": _comparator(
        "LightGBM",
        partial(LGBMClassifier, n_jobs=1, verbosity=-1),
        **_BOOSTING,
        min_child_samples=Knob(20, 5, 100),
    ),
}
