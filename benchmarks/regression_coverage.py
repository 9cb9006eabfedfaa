"""How often a regression's 95% intervals hold the planted effects.

python -m benchmarks.regression_coverage [SEEDS] [--epsilon E] [--patients N] [--lacking SHARE]
"""

import argparse

import numpy as np

from tests.support.regressions import PLANTED, main_of, regression_study, regression_table

parser = argparse.ArgumentParser()
parser.add_argument("seeds", type=int, nargs="?", default=200)
parser.add_argument("--epsilon", type=float)
parser.add_argument("--patients", type=int, default=600)
parser.add_argument("--lacking", type=float, default=0.0)
parser.add_argument("--missing", choices=["impute", "complete"])
parser.add_argument("--outcomes", nargs="+", default=["bleed", "stay", "death"])
arguments = parser.parse_args()

for outcome in arguments.outcomes:
    study = regression_study(
        outcome, privacy={"epsilon": arguments.epsilon}, missing=arguments.missing
    )
    found: dict[str, list[list[float]]] = {name: [] for name in PLANTED}
    for seed in range(arguments.seeds):
        table = regression_table(seed, arguments.patients, 3, arguments.lacking, outcome)
        result = main_of(study, table, seed)
        for name, runs in found.items():
            if (own := (result["terms"] or {}).get(name)) and own["ci"]:
                runs.append([own["estimate"], own["se"], *own["ci"]])
    for name, planted in PLANTED.items():
        estimates, errors, low, high = np.reshape(found[name], (-1, 4)).T
        print(
            f"{result['family']:8} {name:13} estimated in {len(low)}, covered in "
            f"{np.mean((low < planted) & (planted < high)):.1%}; mean {estimates.mean():.4f} "
            f"(planted {planted}), SD {estimates.std():.4f}, mean SE {errors.mean():.4f}",
            flush=True,
        )
