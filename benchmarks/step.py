"""Milliseconds of one training step on one core: hepafed against Opacus's fastest mode.

Usage, from the checkout: python -m benchmarks.step [ai-avb] [graph] [--device cuda]

Both sides take a batch's gradient and an optimizer's step; with DP they also clip each patient's
gradient and add noise, ours from its cryptographic generator. Each figure is the median of the
fastest of five interleaved series.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from benchmarks.simulated_round import SAME_NETWORK
from benchmarks.stock import step as stock
from benchmarks.stock.network import StockAiAvb
from benchmarks.stock_graph import StockGraph
from hepafed_server.programs.training import fit
from hepafed_shared.models.neural.gradients import Bounds, gradient_sum
from hepafed_shared.models.neural.learner import Learner
from hepafed_shared.models.neural.network import network_of
from hepafed_shared.privacy.keys import SiteSecret
from hepafed_shared.privacy.noise import Noise
from hepafed_simulation import demo, pooled
from hepafed_simulation.simulate import assemble

COHORTS = {"ai-avb": ("avb", 1.0), "graph": ("decompensation", 0.1)}


def milliseconds(steps: dict[str, Callable[[], object]], device: str) -> dict[str, float]:
    best = dict.fromkeys(steps, float("inf"))
    for _ in range(5):
        for name, step in steps.items():
            times = []
            for _ in range(5):
                start = time.perf_counter()
                step()
                torch.get_device_module(device).synchronize()
                times.append(1000 * (time.perf_counter() - start))
            best[name] = min(best[name], statistics.median(times))
    return best


def measure(kind: str, device: str, batches: list[int]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, (cohort, scale) = Path(name), COHORTS[kind]
        demo.synthesize(cohort, folder, scale=scale)
        settings = [*SAME_NETWORK, "training.rounds=2"]
        consortium = assemble(folder / demo.STUDY, folder / demo.SITES, settings)
    rows = pooled.pool(consortium.proposal.study, consortium.patients, device)
    model = pooled.run_pooled(fit, rows).model
    network = network_of(rows.study, model.encoding, kind)
    features, labels = network.tensors(rows, "fit")
    weights = torch.tensor(model.fitted[kind].weights, device=device)
    random, noise = SiteSecret(bytes(32)).generator("benchmark", b""), Noise(bytes(32))
    print(f"{kind}, {network.size:,} parameters")

    learner = Learner(network, model.fitted[kind].weights, len(features))

    def ours(x: torch.Tensor, y: torch.Tensor, bounds: Bounds | None) -> None:
        total = gradient_sum(network, weights, x, y, random, bounds)[0].cpu().numpy()
        learner.step(0, total + noise.draw(len(total), 1) if bounds else total)

    def theirs() -> torch.nn.Module:
        if kind == "graph":
            return StockGraph(network, weights).to(device)
        return StockAiAvb(model.encoding.preprocessing.owners, network.heads).to(device)

    for batch in batches:
        x, y = features[:batch], labels[:batch]
        tried = stock.mode_times(theirs, [(x, y)])
        modes = [stock.PLAIN, *(mode for mode in tried if not isinstance(tried[mode], str))]
        steps = {mode: partial(stock.stepper(theirs(), mode), x, y) for mode in modes}
        steps |= {"ours": partial(ours, x, y, None), "DP": partial(ours, x, y, Bounds(0.5, 0.25))}
        took = milliseconds(steps, device)
        fastest = min(modes[1:], key=took.get)
        print(
            f"  batch {batch}: Opacus {took[fastest]:.1f} ({fastest}), hepafed {took['DP']:.1f}, "
            f"{took[fastest] / took['DP']:.1f}× faster; without DP torch {took[stock.PLAIN]:.1f}, "
            f"hepafed {took['ours']:.1f}, so DP costs us {took['DP'] / took['ours']:.2f}×"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", default=list(COHORTS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batches", type=int, nargs="+", default=[13, 64, 256])
    options = parser.parse_args()
    for kind in options.kinds:
        measure(kind, options.device, options.batches)
