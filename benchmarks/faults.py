"""A private study survives random faults, with the same model and the same charges.

Usage, from the checkout: python -m benchmarks.faults [--faults 100] [--sites 5] [--seed 1]

The faults strike one run at random moments, each kind once before any comes again. The sites reach
the coordinator through a proxy that compresses. The run is then compared with an undisturbed one:
the weights, and the bytes and the charges of each site's every answer. Two short runs follow, for
the faults that a study cannot end the same after: too few sites with patients, and a lost site.
"""

import argparse
import itertools
import json
import random
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.consortium import avb_consortium
from hepafed_server.transport.grid_link import UNRECORDED
from hepafed_simulation.demo import STUDY
from tests.support.live import Live, clock_ahead, release
from tests.support.processes import until

_ROUNDS_A_FAULT = 4


class Faults:
    """Each method named in `KINDS` makes one fault, and returns once it has been lifted."""

    KINDS = (
        *("kill_site", "kill_run", "kill_superlink", "kill_coordinator", "cut_network"),
        *("site_disk", "run_disk", "superlink_disk", "rewrite_export", "patch_release"),
        *("copy_folder", "clock_ahead", "proxy_limit"),
    )

    def __init__(self, live: Live, proposal: Path, options: argparse.Namespace) -> None:
        self.live, self.proposal, self.options = live, proposal, options
        self.chance, self.patches = random.Random(options.seed), itertools.count(1)

    def any_site(self) -> str:
        return self.chance.choice(list(self.live.sites))

    def kill_site(self, first: str = "") -> None:
        self.live.kill(name := self.any_site())
        self.live.start_site(name, first=first)

    def kill_run(self) -> None:
        self.live.kill("run")
        self.live.start_run(self.proposal)

    def kill_superlink(self) -> None:
        self.live.superlink().kill()

    def kill_coordinator(self, first: str = "") -> None:
        self.live.kill("coordinator", family=True)
        self.live.start_coordinator(first=first)

    def cut_network(self) -> None:
        self.live.wire.cut()
        time.sleep(self.chance.uniform(0, self.options.cut))
        self.live.wire.mend(reset=self.chance.random() < 0.5)

    def site_disk(self) -> None:
        live, name, disk = self.live, next(iter(self.live.sites)), self.options.small_disk
        with filled(disk) if disk else live.disk_full(name):
            until(lambda: UNRECORDED in live.waiting().get(name, ""), "the run to name the disk")

    def run_disk(self) -> None:
        with self.live.disk_full("run"):
            assert self.live.processes["run"].wait(300), "the run went on past a full disk"
        self.live.start_run(self.proposal)

    def superlink_disk(self) -> None:
        superlink = self.live.superlink()
        with self.live.disk_full("coordinator"):
            until(lambda: not superlink.is_running(), "the SuperLink to notice")

    def rewrite_export(self) -> None:
        """It is left half written, with a daemon started on it. `main` puts it back."""
        export = self.live.exports[name := self.any_site()]
        export.write_bytes((rows := export.read_bytes())[: self.chance.randrange(len(rows) + 1)])
        self.live.kill(name)
        self.live.start_site(name)

    def patch_release(self) -> None:
        upgrade = self.chance.choice([self.kill_site, self.kill_coordinator])
        upgrade(release(f"0.1.{next(self.patches)}"))

    def copy_folder(self) -> None:
        """The run is held still meanwhile, or it would use up its rounds."""
        live, run = self.live, psutil.Process(self.live.processes["run"].pid)
        run.suspend()
        copy = shutil.copytree(live.sites[self.any_site()].path, live.root / "copy")
        (live.root / "copy.log").write_text("")
        live.command("copy", "site", "start", copy)
        until(lambda: "Another copy" in live.log("copy"), "the copy to be refused")
        run.resume()
        live.reach(self.proposal, live.exchange_of(self.proposal) + 1)
        live.kill("copy")
        shutil.rmtree(copy)

    def clock_ahead(self) -> None:
        (flag := self.live.root / "ahead").touch()
        self.kill_coordinator(clock_ahead(flag))
        until(lambda: not self.live.status("lead")["certificate_valid"], "a certificate", every=0.5)
        flag.unlink()

    def proxy_limit(self) -> None:
        self.live.proxy.limit = 10_000
        until(lambda: "HTTP 413" in str(self.live.waiting()), "the run to name the limit")
        self.live.proxy.limit = 10**9

    def strike(self) -> Counter[str]:
        live, proposal, kinds = self.live, self.proposal, list[str]()
        while len(kinds) < self.options.faults:
            kinds += self.chance.sample(self.KINDS, len(self.KINDS))
        live.start_run(proposal)
        until(lambda: live.state_of(proposal).stage == "training", "training", 900)
        for number, kind in enumerate(kinds := kinds[: self.options.faults], 1):
            live.reach(proposal, live.exchange_of(proposal) + 1)
            time.sleep(self.chance.uniform(0, 0.3))
            assert live.state_of(proposal).stage == "training", "too few rounds for these faults"
            print(f"{number}: {kind}, at exchange {live.exchange_of(proposal)}", flush=True)
            getattr(self, kind)()
        live.finish()
        return Counter(kinds)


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


def too_few_sites(live: Live, propose: Callable[..., Path]) -> list[str]:
    proposal = propose("eligibility.age.range=[104.9, 105]")
    stopped = live.start_run(proposal).wait() and "patient to train on" in live.log("run")
    return [] if stopped else ["a study without patients went on"]


def lost_site(live: Live, propose: Callable[..., Path]) -> list[str]:
    *_, name = live.sites
    proposal = propose("privacy.epsilon=3", "training.rounds=10", f"validation.held_out=['{name}']")
    live.start_run(proposal)
    until(lambda: live.state_of(proposal).stage == "training", "training", 900)
    live.kill(name)
    until(lambda: live.state_of(proposal).model, "the model", 900)
    out = proposal.with_suffix("")
    weights = (out / "model" / "weights.safetensors").read_bytes()
    live.kill("run")
    live.start_run(proposal, "--without", name)
    live.finish()
    same = (out / "model" / "weights.safetensors").read_bytes() == weights
    spent = json.loads((out / "results.json").read_text())["privacy"]["epsilon"]
    return [] if same and spent <= 3 else ["a lost site changed the model or the budget"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--sites", type=int, default=5)
    parser.add_argument("--cut", type=float, default=40, help="most seconds without a network")
    parser.add_argument("--seed", type=int, default=1, help="of the faults and their moments")
    parser.add_argument("--set", action="append", default=[], help="a key of the study to change")
    parser.add_argument(
        "--small-disk",
        type=Path,
        help="a scratch file system of about 32 MB, which will be filled; without one, a limit on "
        "file size makes the daemon's writes fail",
    )
    options = parser.parse_args()
    with avb_consortium(options.sites, wired=True, proxied=True) as (live, _):

        def propose(*settings: str) -> Path:
            # From scratch, a private network takes its rounds whatever the number of patients.
            own = ["validation.held_out=[]", "training.start='scratch'", *options.set, *settings]
            return live.propose(live.root / STUDY, *(w for key in own for w in ("--set", key)))

        if options.small_disk:
            private = next(iter(live.sites.values())).private
            private.symlink_to(shutil.move(private, options.small_disk))
        exports = {path: path.read_bytes() for path in live.exports.values()}
        live.start()
        rounds = _ROUNDS_A_FAULT * options.faults + 10
        proposal = propose(f"training.rounds={rounds}", "privacy.epsilon=3")
        struck = Faults(live, proposal, options).strike()
        for path, rows in exports.items():
            path.write_bytes(rows)
        differences = live.differences_from_simulation(proposal)
        events = [entry["event"] for name in live.sites for entry in live.audit(name, proposal)]
        print(
            f"{struck.total()} faults of {len(struck)} kinds in {rounds} rounds: "
            f"{'; '.join(differences) or 'the same model and charges'} "
            f"({events.count('released')} answers, {events.count('repeated')} sent again)",
            flush=True,
        )
        for scenario in (too_few_sites, lost_site):
            differences += (found := scenario(live, propose))
            print(f"{scenario.__name__}: {'; '.join(found) or 'as expected'}", flush=True)
    sys.exit(bool(differences))


if __name__ == "__main__":
    main()
