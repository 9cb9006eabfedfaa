"""Noised counts of simulated cohorts, beside the truth of their population."""

import numpy as np
from scipy.special import expit, logit

from hepafed_shared.analyses.performance.noised import from_noised, private_cuts
from hepafed_shared.disclosure.gate import Gate
from hepafed_shared.stats.estimate import Estimate


def coverage(patients, shift, noise, trials):
    """For each figure, the share of the intervals shown that hold the population's value."""
    scores = np.linspace(shift - 8, shift + 8, 4001)
    density = np.exp(-(((scores - shift) / 1.3) ** 2) / 2)
    events, others = density * np.array([expit(scores), expit(-scores)]) / density.sum()
    rate = events.sum()
    cuts, high = private_cuts(rate, rate, patients, noise), scores >= logit(rate)
    tp, fn, fp, tn = (
        events[high].sum(),
        events[~high].sum(),
        others[high].sum(),
        others[~high].sum(),
    )
    truth = {
        "auc": events @ (others.cumsum() - others / 2) / (rate * (1 - rate)),
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "ppv": tp / (tp + fp),
        "npv": tn / (tn + fn),
        "f1": 2 * tp / (2 * tp + fp + fn),
    }
    bins = np.searchsorted(cuts, scores, side="right")
    shares = np.column_stack([np.bincount(bins, events), np.bincount(bins, others)])
    random, covered = np.random.default_rng(0), {name: [] for name in truth}
    for _ in range(trials):
        counts = random.multinomial(patients, shares.ravel()).reshape(-1, 2)
        counts = counts + random.normal(0, noise, counts.shape)
        found, _ = from_noised(counts, cuts, rate, patients, noise, Gate(5))
        figures = vars(found.discrimination) | vars(found.classification)
        for name, value in truth.items():
            if isinstance(estimate := figures[name], Estimate):
                covered[name].append(estimate.interval[0] <= value <= estimate.interval[1])
    return {name: np.mean(hits) for name, hits in covered.items()}
