"""An empirical audit of the privacy claim, with canary patients.

Each canary joins the study on a coin's toss. The auditor knows every other patient, sees every sum
that the coordinator does, and works out what each canary would have added to it. Least squares
then guesses who joined. Guessing too well gives a lower bound on ε (Steinke, Nasr and Jagielski,
"Privacy auditing with one (1) training run", 2023). The audit must pass the product, and with the
noise switched off it must flag each release that fits a model.

python benchmarks/canaries.py
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from hepafed_server.transport import federation
from hepafed_shared.data.loading import from_frame
from hepafed_shared.models.boosted import private as trees
from hepafed_shared.models.neural.update import Update
from hepafed_shared.models.regression import private as regression
from hepafed_shared.privacy.noise import Noise
from hepafed_shared.protocol import fixed_point
from hepafed_shared.protocol.program import Ask
from hepafed_shared.protocol.query import RandomSource, Sum
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.schema import Study
from hepafed_simulation.consortium import Consortium
from hepafed_simulation.simulate import rehearse

CANARIES, OTHERS, VARIABLES, SITES = 200, 3000, 60, 5
GUESSES, RIDGES = (25, CANARIES // 2), (4.0, 1e-7)
"""How many are guessed in, and as many out, and how far the noise is trusted to be there. The
confidence is shared between these tries."""
FITS = (regression.GRAM, regression.STEPS, trees.RELEASE, "training")
KINDS = {
    "boosted": {"model": {"kind": "boosted"}},
    "ai-avb": {
        "model": {"widths": [4, 4, 8], "head": 8, "dropout": 0, "linear_path": True},
        "training": {"start": "scratch", "rounds": 10, "augmentation": 0, "sampling_rate": 1.0},
    },
}
Evidence = tuple[np.ndarray, np.ndarray]
"""With A the canaries' terms and r the sum less the other patients', in deviations: AᵀA and Aᵀr."""


def study_of(kind: str, epsilon: float) -> Study:
    variables = {f"v{i}": {"type": "number", "range": [-5, 5]} for i in range(VARIABLES)}
    outcome = {"column": "y", "positive": [1], "negative": [0], "time": "time", "horizon": 1}
    return Study.model_validate(
        {
            "name": "audit",
            "validation": {"internal_share": 0, "tuning_share": 0},
            "variables": variables,
            "outcomes": {"y": outcome},
            "privacy": {"epsilon": epsilon},
            **KINDS[kind],
        }
    )


def patients(random: np.random.Generator) -> pd.DataFrame:
    """The canaries come first. They lie far out and have the outcome, which is rare in the others,
    so that their terms are as large as any can be."""
    far = random.choice([-3.0, 3.0], (CANARIES, VARIABLES))
    frame = pd.DataFrame(np.r_[far, random.normal(size=(OTHERS, VARIABLES)).clip(-5, 5)])
    events = np.r_[np.ones(CANARIES), random.random(OTHERS) < 0.1]
    times = np.where(events, 1, 5) * random.uniform(0.01, 1, len(frame))
    return frame.add_prefix("v").assign(y=events, time=times)


def evidence(ask: Ask, total: Sum, canaries: list[Rows], others: Rows) -> Evidence:
    source = RandomSource(np.random.default_rng(0), lambda values: values, timed=False)
    assert not isinstance(ask.query, Update) or ask.query.sampling_rate == 1
    terms = np.array([ask.query.answer(rows, source) for rows in canaries]) / total.noise
    rest = (total.values - ask.query.answer(others, source)) / total.noise
    return terms @ terms.T, terms @ (rest - terms.sum(axis=0) / 2)


def lower_bound(right: int, guesses: int, delta: float, level: float) -> float:
    """The largest ε that so many right guesses reject at this level: the paper's corollary 5.4."""

    def excess(epsilon: float) -> float:
        tail = stats.binom(guesses, special.expit(epsilon)).sf
        short = np.arange(1, right + 1)
        slack = np.max((tail(right - 1 - short) - tail(right - 1)) / short)
        return float(tail(right - 1) + 2 * CANARIES * delta * slack - level)

    return 0.0 if excess(0) >= 0 else optimize.brentq(excess, 0, 20)


def bound(found: list[Evidence], joined: np.ndarray, delta: float) -> float:
    """At 95% confidence."""
    products, scores = (sum(parts) for parts in zip(*found, strict=True))
    level, bounds = 0.05 / len(GUESSES) / len(RIDGES), []
    for ridge in RIDGES:
        ranked = joined[np.linalg.solve(products + ridge * np.eye(CANARIES), scores).argsort()]
        bounds += [
            lower_bound(ranked[-k:].sum() + (~ranked[:k]).sum(), 2 * k, delta, level)
            for k in GUESSES
        ]
    return max(bounds)


def audit(kind: str, epsilon: float) -> tuple[float, dict[str, float]]:
    """The ε that the study claims, and the lower bound from all sums and from each fit's."""
    random, study, decode = np.random.default_rng(1), study_of(kind, epsilon), federation._sum
    frame, joined = patients(random), random.random(CANARIES) < 0.5
    present = frame[np.r_[joined, np.ones(OTHERS, bool)]]
    sites = {f"{index}": from_frame(study, present[index::SITES]) for index in range(SITES)}
    consortium, everyone = Consortium.of(study, sites), from_frame(study, frame)
    study, found = consortium.proposal.study, defaultdict(list)
    canaries = [Rows(study, everyone.take(np.array([index]))) for index in range(CANARIES)]
    others = Rows(study, everyone.take(np.arange(CANARIES, len(frame))))

    def watched(ask: Ask, *arguments: Any) -> Sum:
        total = decode(ask, *arguments)
        found[ask.release].append(evidence(ask, total, canaries, others))
        return total

    with mock.patch.object(federation, "_sum", watched), mock.patch.object(trees, "SIGNAL", 0):
        claim = rehearse(consortium).results["privacy"]
    parts = {"all": [own for each in found.values() for own in each]}
    parts |= {name: found[name] for name in FITS if name in found}
    return claim["epsilon"], {n: bound(own, joined, claim["delta"]) for n, own in parts.items()}


@contextmanager
def noise_switched_off() -> Iterator[None]:
    """With the rounding to a part of the noise, which would hide the canaries by itself."""
    with (
        mock.patch.object(Noise, "draw", lambda _, count, *__: np.zeros(count)),
        mock.patch.object(fixed_point, "stride", lambda *_: 1),
    ):
        yield


def main() -> bool:
    sound = True
    for kind, epsilon in (("boosted", 1.0), ("boosted", 2.0), ("ai-avb", 2.0)):
        claim, bounds = audit(kind, epsilon)
        with noise_switched_off():
            _, broken = audit(kind, epsilon)
        print(f"{kind}, claimed ε {claim:.2f}: lower bound {bounds['all']:.2f}; with the noise off")
        print("  " + ", ".join(f"{name} {own:.2f}" for name, own in broken.items()), flush=True)
        sound &= bounds["all"] < claim < min(broken.values())
    return sound


if __name__ == "__main__":
    sys.exit(not main())
