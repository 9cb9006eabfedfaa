"""Shapley values of any model, by Captum's permutation sampling.

Each background patient is turned into the patient one factor at a time, in a random order and
again in its reverse. The steps of every such walk add up to the whole change, so the values add up
to the prediction however few walks there are.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from captum.attr import ShapleyValueSampling

from hepafed.scoring.background import STEPS
from hepafed.scoring.factors import Factor
from hepafed.scoring.predictor import Predictor
from hepafed_shared.arrays import Floats

_STEPS_AT_ONCE = 32


def sampled(
    predictor: Predictor, factors: Sequence[Factor], patient: pd.Series, background: pd.DataFrame
) -> Floats:
    """A row for each outcome, and a column for each factor."""
    columns, own = background.columns, patient[background.columns].to_numpy(float)
    pairs = max(1, STEPS // (len(background) * len(factors)))
    starts = np.tile(background.to_numpy(), (2 * pairs, 1))
    covers = np.array([columns.isin(factor.columns) for factor in factors], np.float32)

    def log_odds(taken: torch.Tensor) -> torch.Tensor:
        """`taken` marks, at each step of each walk, the factors that are already the patient's."""
        mine = taken.numpy() @ covers > 0
        mixed = np.where(mine, own, np.tile(starts, (len(taken) // len(starts), 1)))
        # Many steps change nothing, since the two patients share the level.
        keys = np.ascontiguousarray(mixed).view(f"V{mixed[0].nbytes}").ravel()
        _, first, again = np.unique(keys, return_index=True, return_inverse=True)
        distinct = pd.DataFrame(mixed[first], columns=columns)
        return torch.from_numpy(predictor.log_odds(distinct)[again])

    ranks = np.random.default_rng(0).random((len(starts) // 2, len(factors))).argsort(axis=1)
    sampler = ShapleyValueSampling(log_odds)
    # Each walk's order is in its row of the mask, so one pass in plain order makes them all.
    sampler.permutation_generator = lambda count, samples: [list(range(count))]
    walks = sampler.attribute(
        torch.ones(len(starts), len(factors)),
        feature_mask=torch.from_numpy(np.vstack([ranks, len(factors) - 1 - ranks])),
        n_samples=1,
        perturbations_per_eval=_STEPS_AT_ONCE,
    )
    return np.asarray(walks.double().mean(0))
