"""Seconds a simulated round of AI-AVB at 300 sites, over one at 100. Linear growth gives 3.

Usage, from the checkout: python -m benchmarks.many_sites [--sites 100 300]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from benchmarks.commands import COMMAND, PRIVATE, round_seconds, write_table

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sites", type=int, nargs=2, default=[100, 300])
    few, many = parser.parse_args().sites
    with tempfile.TemporaryDirectory() as name:
        files = [(Path(name, f"{own}.toml"), Path(name, f"{own}.csv")) for own in (few, many)]
        for sites, (study, data) in zip((few, many), files, strict=True):
            write_table(data, 3_000, 20, sites)
            drafting = [*COMMAND, "init", data, "--outcome", "died", "--out", study]
            subprocess.run(drafting, check=True, stdout=subprocess.DEVNULL)
        for title, settings in (("Without DP", []), ("At ε = 3", PRIVATE)):
            short, long = (round_seconds(*own, settings) for own in files)
            print(f"{title}: {short:.2f} s at {few}, {long:.2f} s at {many}, {long / short:.1f}×")
