"""Seconds a deployed round: hepafed's daemons against stock SuperNodes and a simple warm daemon.

Usage, from the checkout: python -m benchmarks.deployed_round [--few 10] [--many 30] [--rounds 20]

Every side runs the same ServerApp and ClientApp on the AVB study, over TLS and with node keys, so
the difference is the transport and the process model alone. The baselines use Flower's own
SuperLink with a database, and `flwr run`. They gain from hepafed's one record a message, and from
polling for replies four times a second where `send_and_receive` would wait three seconds.
"""

import argparse
import sys
import time
from collections.abc import Callable

import psutil

from benchmarks.consortium import avb_consortium
from benchmarks.simulated_round import SAME_NETWORK
from hepafed_simulation.demo import STUDY
from tests.support.live import Live
from tests.support.processes import until

WARM_UP = 2


def warm_daemon(live: Live, name: str) -> None:
    live.spawn(name, [sys.executable, "-m", "benchmarks.stock.warm_daemon", live.sites[name].path])


def round_seconds(sites: int, rounds: int, stock: Callable[[Live, str], None] | None) -> float:
    """The mean. `stock` starts one baseline node; without it, hepafed's own processes run."""
    with avb_consortium(sites) as (live, _):
        changes = ["validation.held_out=[]", "training.rounds=1000", "training.patience=1000"]
        changes += SAME_NETWORK
        proposal = live.propose(live.root / STUDY, *(w for c in changes for w in ("--set", c)))
        if stock:
            live.start_stock_superlink()
            for name in live.sites:
                stock(live, name)
            live.start_flwr_run(proposal)
        else:
            live.start()
            print(f"  idle, the SuperLink takes {idle_share(live):.1%} of a core at {sites} sites")
            live.start_run(proposal)

        def trained(least: int = 0) -> int | None:
            time.sleep(0.02)
            at = live.coordinator.run_state()
            assert at is None or at.state == "running", live.log("coordinator")
            return at.exchanges if at and at.stage == "training" and at.exchanges >= least else None

        warm = until(trained, "training", 3600) + WARM_UP
        first, began = until(lambda: trained(warm), "the warm-up", 3600), time.monotonic()
        last = until(lambda: trained(first + rounds), "the rounds", 3600)
        return (time.monotonic() - began) / (last - first)


def idle_share(live: Live, seconds: float = 10) -> float:
    superlink: psutil.Process = live.superlink()
    return superlink.cpu_percent(seconds) / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--few", type=int, default=10, help="sites against stock SuperNodes")
    parser.add_argument("--many", type=int, default=30, help="sites against the simple daemon")
    parser.add_argument("--rounds", type=int, default=20, help="timed; the baselines get a quarter")
    options = parser.parse_args()
    for sites, title, stock in (
        (options.few, "stock SuperNodes", Live.start_stock_node),
        (options.many, "simple warm daemons", warm_daemon),
    ):
        if sites:
            own = round_seconds(sites, options.rounds, None)
            theirs = round_seconds(sites, max(options.rounds // 4, 1), stock)
            print(
                f"{sites} sites: {title} {theirs:.2f} s a round, hepafed {own:.2f} s, "
                f"{theirs / own:.1f}× faster",
                flush=True,
            )


if __name__ == "__main__":
    main()
