"""Seconds a simulated round, and peak memory: hepafed against stock Flower with Opacus.

Usage, from the checkout: python -m benchmarks.simulated_round [--rounds 20] [--mode ew]

Both sides train AI-AVB for one local step a round, on the CPU, at all 30 sites of the synthetic
cohort, with the same rows and sampling rate. Both start from scratch, with a linear path. Each runs
in a process of its own. hepafed runs as `simulate` does, so it also masks, keeps ledgers and a
journal, augments, and without DP blurs each answer and checks the tuning loss.
"""

import argparse
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil

WARM_UP = 8
"""Rounds, which share their exchanges with the logistic yardstick's steps."""
SAME_NETWORK = ["training.start=scratch", "model.linear_path=true"]
"""The settings under which hepafed's networks are those of the baselines."""
OURS = """
import sys, tempfile, time, hepafed
begun = False
def mark(progress):
    global begun
    if progress.stage == "training":
        begun = True
        print("round", time.perf_counter(), flush=True)
    elif begun:
        sys.exit()
paths, settings = sys.argv[1:3], sys.argv[3:]
with tempfile.TemporaryDirectory() as folder:  # A new one, or it would resume the last run.
    hepafed.simulate(*paths, folder + "/run", settings=settings, device="cpu", on_progress=mark)
"""


@dataclass(frozen=True)
class Measured:
    marks: list[float]
    memory: list[tuple[int, float]]
    """The rounds done, and the megabytes of the process tree then."""

    @property
    def seconds(self) -> float:
        """The mean, so that rounds which also check the tuning loss count."""
        return statistics.mean(b - a for a, b in pairwise(self.marks[WARM_UP:]))

    def peak(self, first: int = 0, last: int = sys.maxsize) -> float:
        return max(size for done, size in self.memory if first <= done <= last)


def megabytes(root: psutil.Process) -> float:
    """Proportional set size, which counts a page that processes share only once."""
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 1e6


def measure(*arguments: object, memory: bool = False) -> Measured:
    """Watching the memory takes a part of a core, so it spoils the times."""
    found = Measured([], [])
    command = [sys.executable, *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as child:

        def watch() -> None:
            while memory and child.poll() is None:
                found.memory.append((len(found.marks), megabytes(child)))
                time.sleep(0.5)

        threading.Thread(target=watch, daemon=True).start()
        for line in child.stdout:
            if line.startswith("round "):
                found.marks.append(float(line.split()[1]))
    if child.returncode:
        sys.exit(f"{arguments[:2]} failed")
    return found


def prepare(folder: Path, settings: list[str], scale: float, mode: str | None) -> None:
    """Writes the cohort, the baseline's tensors, and Opacus's fastest mode on a round of them."""
    import torch

    from benchmarks.stock import client, step
    from hepafed_shared.models.distributions import fit_preprocessing
    from hepafed_simulation import demo, pooled
    from hepafed_simulation.simulate import assemble

    demo.synthesize("avb", folder, scale=scale)
    consortium = assemble(folder / demo.STUDY, folder / demo.SITES, settings)
    study = consortium.proposal.study
    sites = pooled.split(study, consortium.patients).values()
    preprocessing = pooled.run_pooled(fit_preprocessing, pooled.PooledRows(sites))[0]
    tensors = [
        (
            torch.tensor(preprocessing.apply(study, own.values)).float(),
            torch.tensor(own.labels[study.predicted].to_numpy()).float(),
        )
        for own in (rows.of("fit") for rows in sites)
    ]
    data = {"owners": preprocessing.owners, "rate": study.training.sampling_rate, "sites": tensors}
    torch.save(data, folder / "stock.pt")
    expected = data["rate"] * sum(len(labels) for _, labels in tensors)
    print(f"{len(tensors)} sites, {expected:.0f} patients a round")
    if mode:
        (folder / "mode").write_text(mode)
        return
    batches = [client.sample(data, site) for site in range(len(tensors))]
    times = step.mode_times(lambda: client.network_for(data), [b for b in batches if len(b[1])])
    for mode, took in times.items():
        print(f"  Opacus, {mode}:", took if isinstance(took, str) else f"{took:.2f} s on one core")
    working = {mode: took for mode, took in times.items() if not isinstance(took, str)}
    (folder / "mode").write_text(min(working, key=working.get))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=20, help="timed rounds, after a warm-up")
    parser.add_argument("--runs", type=int, default=3, help="of each side, in turns")
    parser.add_argument(
        "--memory", action="store_true", help="give each side's peak, by a further run"
    )
    parser.add_argument("--long", type=int, default=0, help="rounds of a run that watches memory")
    parser.add_argument("--rate", type=float, default=0.2, help="the sampling rate")
    parser.add_argument("--scale", type=float, default=1.0, help="of each site's patients")
    parser.add_argument("--mode", help="Opacus's. By default all are tried, for the fastest")
    parser.add_argument("--only", choices=["plain", "private"], help="one of the two comparisons")
    options = parser.parse_args()
    rounds = WARM_UP + options.rounds + 1
    settings = [
        *SAME_NETWORK,
        "validation.held_out=[]",
        "training.patience=100000",
        f"training.sampling_rate={options.rate}",
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, or this one would take a share of torch's pages from both sides.
        arguments = folder, settings, options.scale, options.mode
        preparing = multiprocessing.Process(target=prepare, args=arguments)
        preparing.start()
        preparing.join()
        fastest = (folder / "mode").read_text()
        ours = ["-c", OURS, folder / "study.toml", folder / "sites", *settings]
        for title, mode, private in (
            ("No DP", "plain", []),
            (f"DP, against Opacus's {fastest}", fastest, ["privacy.epsilon=3"]),
        ):
            if options.only not in (None, "private" if private else "plain"):
                continue
            sides = (
                ["-m", "benchmarks.stock.fedavg", folder / "stock.pt", mode, rounds],
                [*ours, *private, f"training.rounds={rounds}"],
            )
            runs = [[measure(*side).seconds for side in sides] for _ in range(options.runs)]
            stock, own = map(statistics.median, zip(*runs, strict=True))
            print(
                f"{title}\n  seconds a round: stock {stock:.3f}, hepafed {own:.3f}, "
                f"{stock / own:.1f}× faster; by run",
                ", ".join(f"{theirs / own:.1f}×" for theirs, own in runs),
            )
            if options.memory:
                stock, own = (measure(*side, memory=True).peak() for side in sides)
                print(f"  peak MB: stock {stock:.0f}, hepafed {own:.0f}, {own / stock:.2f} of it")
        if options.long:
            own = measure(
                *ours, "privacy.epsilon=3", f"training.rounds={options.long}", memory=True
            )
            edges = [1 + (options.long - 2) * fifth // 5 for fifth in range(6)]
            peaks = ", ".join(f"{own.peak(*stretch):.0f}" for stretch in pairwise(edges))
            print(f"hepafed's peak MB in each fifth of {options.long} rounds, with DP: {peaks}")


if __name__ == "__main__":
    main()
