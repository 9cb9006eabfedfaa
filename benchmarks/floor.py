"""The least time that the parts of a simulated round, and of a short study, can take here.

Usage, from the checkout: HEPAFED_DATA=FOLDER python -m benchmarks.floor

Each part of a round runs by itself in a tight loop, for all 30 sites, on every core at once. Its
best time is divided by the cores, as if they shared the work perfectly and checked or sent nothing.
"""

import hashlib
import os
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count

from benchmarks.simulated_round import SAME_NETWORK
from benchmarks.time_to_model import seconds
from hepafed_server.programs.training import fit
from hepafed_shared.forking import results_of
from hepafed_shared.models.neural.gradients import Bounds, gradient_sum
from hepafed_shared.models.neural.network import network_of
from hepafed_shared.privacy.masks import Masker
from hepafed_shared.privacy.noise import Noise
from hepafed_simulation import demo, pooled
from hepafed_simulation.simulate import assemble

RATE = 0.2
LEAST_STUDY = """
import sys, flwr.clientapp, flwr.serverapp, pandas, pydantic, scipy.optimize, scipy.special
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
pandas.read_csv(sys.argv[1])
keys = [X25519PrivateKey.generate() for _ in range(30)]
[own.exchange(other.public_key()) for place, own in enumerate(keys) for other in keys[:place]]
"""
"""It imports the libraries, reads the table and agrees each pair's key, and fits nothing."""


def milliseconds(sites: list[Callable[[], object]]) -> float:
    job = partial(timeit.repeat, lambda: [work() for work in sites], number=1, repeat=30)
    return 1000 * np.mean([min(own) for own in results_of([job] * cpu_count())]) / cpu_count()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        demo.synthesize("avb", folder := Path(name))
        settings = [*SAME_NETWORK, "validation.held_out=[]", "training.rounds=2"]
        consortium = assemble(folder / demo.STUDY, folder / demo.SITES, settings)
    study, roster = consortium.proposal.study, consortium.proposal.roster
    rows, sites = pooled.pool(study, consortium.patients), list(consortium.patients)
    model = pooled.run_pooled(fit, rows).model
    network, secret = network_of(study, model.encoding, "ai-avb"), consortium.secrets[sites[0]]
    (x, y), weights = network.tensors(rows, "fit"), torch.tensor(model.fitted["ai-avb"].weights)
    samples = [
        RATE * len(own.of("fit")) for own in pooled.split(study, consortium.patients).values()
    ]
    masker, random = Masker(sites[0], secret, roster, 1), secret.generator("floor", b"")
    for title, real, bounds in (("Private", "f8", Bounds(0.5, 0.25)), ("Without DP", "f4", None)):
        words, step = np.zeros(network.size, "<u2"), partial(gradient_sum, network, weights)
        steps = [partial(step, x[: round(n)], y[: round(n)], random, bounds) for n in samples]
        parts = {
            "the sites' steps": steps,
            "masks": [partial(masker.mask, words, sites, bytes(32))] * len(sites),
            "noise": [partial(Noise(bytes(32)).draw, network.size, 1, real)] * len(sites),
            "the answer's hash": [partial(hashlib.sha256, words)] * len(sites),
        }
        took = {name: milliseconds(own) for name, own in parts.items()}
        figures = ", ".join(f"{name} {own:.0f}" for name, own in took.items())
        print(f"{title}: {sum(took.values()):.0f} ms a round ({figures})")
    table = Path(os.environ["HEPAFED_DATA"]) / "ist30.csv"
    least = min(seconds(LEAST_STUDY, table) for _ in range(5))
    print(f"Before the stroke trial's first sum: {least:.2f} s")


if __name__ == "__main__":
    main()
