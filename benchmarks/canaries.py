"""An empirical audit of the privacy claim, with canary patients.

Each of 990 canaries joins the study on a coin's toss, and has a level of its own in one
variable. The auditor sees every sum that the coordinator does, and guesses who joined. Guessing
too well gives a lower bound on ε (Steinke, Nasr and Jagielski, "Privacy auditing with one (1)
training run", 2023). The audit must pass the product and flag it with its noise switched off.

python benchmarks/canaries.py
"""

import sys
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from hepafed_server.transport import federation
from hepafed_shared.data.loading import from_frame
from hepafed_shared.models.distributions import Distributions
from hepafed_shared.models.neural.update import Update
from hepafed_shared.privacy.noise import Noise
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.query import Sum
from hepafed_shared.study.schema import Study
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.simulate import rehearse

VARIABLES, LEVELS, OTHERS, SITES = 10, 100, 3000, 5
CANARIES = VARIABLES * (LEVELS - 1)
GUESSES = (50, 200, CANARIES // 2)
"""How many are guessed in, and as many out. The confidence is shared between these tries."""


def study_of(epsilon: float, seed: int) -> Study:
    variable = {"type": "category", "levels": list(range(LEVELS))}
    return Study.model_validate(
        {
            "name": "audit",
            "seed": seed,
            "validation": {"internal_share": 0, "tuning_share": 0},
            "model": {"widths": [4, 4, 8], "head": 8},
            "training": {"augmentation": 0},
            "variables": {f"v{index}": variable for index in range(VARIABLES)},
            "outcomes": {"y": {"column": "y", "positive": [1], "negative": [0]}},
            "privacy": {"epsilon": epsilon},
        }
    )


def patients(joined: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    """Canaries have the outcome, which is rare in the others, so their gradients are clipped."""
    canaries = np.kron(np.eye(VARIABLES, dtype=int), np.arange(1, LEVELS)[:, None])[joined]
    frame = pd.DataFrame(np.r_[canaries, np.zeros((OTHERS, VARIABLES), int)]).add_prefix("v")
    return frame.assign(y=np.r_[np.ones(len(canaries)), random.random(OTHERS) < 0.05])


def evidence(study: Study, ask: Ask, total: Sum) -> np.ndarray:
    """Each canary's coordinates of a sum, weighted as in a likelihood ratio."""
    if isinstance(ask.query, Distributions):
        return total.values.reshape(VARIABLES, -1)[:, 2:].ravel() / total.noise**2
    if not isinstance(ask.query, Update):
        return np.zeros(CANARIES)
    changes = ask.query.read(study, total.values).changes.values()
    own = sum(change[: VARIABLES * LEVELS].reshape(VARIABLES, -1)[:, 1:] for change in changes)
    signal = ask.query.sampling_rate * study.privacy.clip_norm / 2**0.5
    return np.ravel(own) * signal / total.noise**2


def lower_bound(right: int, guesses: int, delta: float, level: float) -> float:
    """The largest ε that so many right guesses reject at this level: the paper's corollary 5.4."""

    def excess(epsilon: float) -> float:
        tail = stats.binom(guesses, special.expit(epsilon)).sf
        short = np.arange(1, right + 1)
        slack = np.max((tail(right - 1 - short) - tail(right - 1)) / short)
        return float(tail(right - 1) + 2 * CANARIES * delta * slack - level)

    return 0.0 if excess(0) >= 0 else optimize.brentq(excess, 0, 20)


def audit(epsilon: float, seed: int) -> tuple[float, float]:
    """The ε that the study claims, and the audit's lower bound at 95% confidence."""
    random, study = np.random.default_rng(seed), study_of(epsilon, seed)
    joined, scores, decode = random.random(CANARIES) < 0.5, np.zeros(CANARIES), federation._sum
    frame = patients(joined, random)
    sites = {f"{index}": from_frame(study, frame[index::SITES]) for index in range(SITES)}
    consortium = Consortium.of(study, sites)

    def watched(ask: Ask, *others: Any) -> Sum:
        total = decode(ask, *others)
        scores[:] += evidence(consortium.proposal.study, ask, total)
        return total

    with mock.patch.object(federation, "_sum", watched):
        claim = rehearse(consortium).results["privacy"]
    ranked = joined[np.argsort(scores)]
    level = 0.05 / len(GUESSES)
    return claim["epsilon"], max(
        lower_bound(ranked[-k:].sum() + (~ranked[:k]).sum(), 2 * k, claim["delta"], level)
        for k in GUESSES
    )


def noise_switched_off() -> AbstractContextManager[object]:
    return mock.patch.object(Noise, "draw", lambda _, count, deviation: np.zeros(count))


def main() -> bool:
    sound = True
    for epsilon in (1.0, 3.0):
        claim, bound = audit(epsilon, seed=1)
        with noise_switched_off():
            _, broken = audit(epsilon, seed=1)
        print(f"claimed ε {claim:.2f}: lower bound {bound:.2f}; with the noise off {broken:.2f}")
        sound &= bound < claim < broken
    return sound


if __name__ == "__main__":
    sys.exit(not main())
