"""How far grouping the times moves the treatment's log hazard ratio from the exact-time fit.

Run from the checkout: python -m benchmarks.treatment_intervals [SEEDS]
"""

import sys

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg

from hepafed_shared.stats.estimate import Estimate
from tests.support.clinical import estimates, run_trial, trial_table

moved = []
for seed in range(int(sys.argv[1]) if sys.argv[1:] else 40):
    done = run_trial(
        trial_table(seed, (200, 400, 800, 1600)[seed % 4]), estimates, adjust_for=["age"]
    )
    rows = done.pooled.assign(event=lambda t: (t.death_event == 1) & (t.death_time <= 500))
    groups = {"all": rows, "high_risk": rows[rows.high], "low_risk": rows[~rows.high]}
    for group, own in groups.items():
        found = done.found.groups[group].regressions["death"].treatment
        if isinstance(found, Estimate):
            exact = PHReg(own.death_time.clip(0, 500), own[["age", "arm"]], own.event, ties="efron")
            moved.append((own.event.sum(), abs(found.value - exact.fit().params[-1])))
events, distance = np.transpose(moved)
by_events = pd.Series(distance).groupby(pd.cut(events, [0, 50, 100, 200, np.inf]), observed=True)
print(by_events.agg(["size", "median", "max"]).round(3))
