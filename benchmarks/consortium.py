"""Thirty real daemons finish the AVB study over TLS, and equal its simulation bit for bit.

Usage, from the checkout: python -m benchmarks.consortium [--sites 30] [--set training.rounds=5]

It runs the study without differential privacy and then with it, on the same daemons, each of which
holds about 0.3 GB. With --stock, Flower's own SuperLink, `flwr run` and SuperNodes run it instead.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.simulated_round import megabytes
from hepafed_shared.study.file import load_study
from hepafed_simulation.demo import SITES, STUDY, synthesize
from tests.support.live import Live
from tests.support.processes import until


@contextmanager
def avb_consortium(sites: int, **network: bool) -> Iterator[tuple[Live, list[str]]]:
    """Folders for the cohort's first sites, and the options that fit the study to them."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        synthesize("avb", root)
        exports = {path.stem: path for path in sorted((root / SITES).glob("*.csv"))[:sites]}
        held_out = [
            site for site in load_study(root / STUDY).validation.held_out if site in exports
        ]
        with Live(root, exports, **network) as live:
            yield live, ["--set", f"validation.held_out={json.dumps(held_out)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sites", type=int, default=30)
    parser.add_argument("--epsilon", type=float, default=3.0)
    parser.add_argument("--set", action="append", default=[], help="a key of the study to change")
    parser.add_argument("--stock", action="store_true", help="use Flower's own processes")
    options = parser.parse_args()
    failed = False
    with avb_consortium(options.sites) as (live, settings):
        settings += [word for setting in options.set for word in ("--set", setting)]
        if options.stock:
            live.start_stock_superlink()
            for name in live.sites:
                live.start_stock_node(name)
        else:
            live.start()
        private = ["--set", f"privacy.epsilon={options.epsilon}"]
        for title, privacy in (("Without DP", []), (f"With ε = {options.epsilon:g}", private)):
            proposal = live.propose(live.root / STUDY, *settings, *privacy)
            path, began = proposal.with_suffix("") / "results.json", time.monotonic()
            if options.stock:
                live.start_flwr_run(proposal)
                until(path.exists, "the results", 86_400)
            elif live.start_run(proposal).wait():
                sys.exit(live.log("run"))
            took, results = time.monotonic() - began, json.loads(path.read_text())
            sizes = {n: megabytes(psutil.Process(live.processes[n].pid)) for n in live.sites}
            coordinator = megabytes(psutil.Process(live.processes["coordinator"].pid))
            database = sum(file.stat().st_size for file in live.lead.rglob("superlink.db*"))
            differences = live.differences_from_simulation(proposal)
            failed |= bool(differences)
            verdict = "; ".join(differences) or "the same model and charges"
            print(
                f"{title}: {len(sizes)} sites, {results['exchanges']} exchanges, {took:.0f} s\n"
                f"  against the simulation: {verdict}\n"
                f"  MB: the largest site {max(sizes.values()):.0f}, the coordinator "
                f"{coordinator:.0f}, its database {database / 1e6:.1f}",
                flush=True,
            )
    sys.exit(failed)


if __name__ == "__main__":
    main()
