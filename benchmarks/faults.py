"""A private study survives each fault with the same model, no round redone and no charge changed.

Usage, from the checkout: python -m benchmarks.faults [--sites 5] [--kills 3] [--cut 60] [--seed 1]

Each fault gets a run of its own, struck at random moments, which is then compared with an
undisturbed simulation: the weights, and the bytes and the charges of each site's every answer.
"""

import argparse
import random
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.consortium import avb_consortium
from hepafed_server.transport.grid_link import UNRECORDED
from hepafed_simulation.demo import STUDY
from tests.support.live import Live
from tests.support.processes import until


class Faults:
    def __init__(self, live: Live, options: argparse.Namespace) -> None:
        self.live, self.options, self.chance = live, options, random.Random(options.seed)

    def site(self, proposal: Path) -> None:
        name = self.chance.choice(list(self.live.sites))
        self.live.kill(name)
        self.live.start_site(name)

    def run(self, proposal: Path) -> None:
        self.live.kill("run")
        self.live.start_run(proposal)

    def superlink(self, proposal: Path) -> None:
        self.live.superlink().kill()

    def coordinator(self, proposal: Path) -> None:
        self.live.kill("coordinator", family=True)
        self.live.start_coordinator()

    def network(self, proposal: Path) -> None:
        self.live.wire.cut()
        time.sleep(self.options.cut)
        self.live.wire.mend()

    def disk(self, proposal: Path) -> None:
        live, name = self.live, next(iter(self.live.sites))
        with filled(self.options.small_disk) if self.options.small_disk else live.disk_full(name):
            until(lambda: live.waiting().get(name) == UNRECORDED, "the run to name the full disk")
            stuck = live.exchange_of(proposal)
            time.sleep(10)
            assert live.exchange_of(proposal) == stuck, "the study went on past a full disk"

    def strike(self, fault: Callable[[Path], None], times: int, proposal: Path) -> None:
        live, pace = self.live, 0.0
        live.start_run(proposal)
        for moment in sorted(self.chance.sample(range(1, self.options.rounds - 4, 3), times)):
            target = max(moment, live.exchange_of(proposal) + 1)
            until(lambda at=target: live.exchange_of(proposal) >= at, "progress", 900)
            began = time.monotonic()
            until(lambda at=target: live.exchange_of(proposal) > at, "progress", 900)
            pace = min(time.monotonic() - began, pace or 1)
            time.sleep(self.chance.uniform(0, pace))
            assert live.coordinator.run_state().state == "running", "it ended too soon to strike"
            fault(proposal)
        if live.processes["run"].wait():
            sys.exit(live.log("run"))


@contextmanager
def filled(disk: Path) -> Iterator[None]:
    filler = disk / "filler"
    with filler.open("xb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(2**20))
    try:
        yield
    finally:
        filler.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sites", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--kills", type=int, default=3, help="of each kind of process")
    parser.add_argument("--cut", type=float, default=60, help="seconds without a network")
    parser.add_argument("--seed", type=int, default=1, help="of the moments")
    parser.add_argument(
        "--small-disk",
        type=Path,
        help="a scratch file system of about 32 MB, which will be filled; without one, a limit on "
        "file size makes the daemon's writes fail",
    )
    options = parser.parse_args()
    failed = False
    with avb_consortium(options.sites, wired=True) as (live, settings):
        if options.small_disk:
            private = next(iter(live.sites.values())).private
            private.symlink_to(shutil.move(private, options.small_disk))
        live.start()
        faults = Faults(live, options)
        settings += ["--set", f"training.rounds={options.rounds}", "--set", "privacy.epsilon=3"]
        for title, fault, times in (
            ("kill -9 of a site", faults.site, options.kills),
            ("kill -9 of the run", faults.run, options.kills),
            ("kill -9 of the SuperLink", faults.superlink, options.kills),
            ("kill -9 of the SuperLink and its supervisor", faults.coordinator, options.kills),
            (f"a network cut of {options.cut:g} s", faults.network, 1),
            ("a full disk", faults.disk, 1),
        ):
            proposal = live.propose(live.root / STUDY, *settings)
            faults.strike(fault, times, proposal)
            differences = live.differences_from_simulation(proposal)
            failed |= bool(differences)
            events = [entry["event"] for name in live.sites for entry in live.audit(name, proposal)]
            print(
                f"{title}, {times}×: {'; '.join(differences) or 'the same model and charges'} "
                f"({events.count('released')} answers, {events.count('repeated')} sent again)",
                flush=True,
            )
    sys.exit(failed)


if __name__ == "__main__":
    main()
