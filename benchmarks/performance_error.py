"""How far the report's figures are from the pooled ones, and how often its intervals cover.

python -m benchmarks.performance_error [TRIALS]
"""

import sys

import numpy as np

from tests.support.performance import (
    OWN,
    coverage,
    evaluate,
    exact_interval,
    figures_of,
    followed_frame,
    published,
    scored_frame,
    scored_study,
    survival_reference,
)


def exact_errors(trials: int) -> None:
    print("patients  event rate  sites  shown  worst AUC  worst interval end")
    for patients, shift, sites in (
        (400, -1.8, 30),
        (400, -1.8, 3),
        (400, -3.5, 3),
        (400, -1.8, 2),
        (400, -1.8, 1),
        (100, -1.0, 3),
        (100, -1.0, 2),
        (100, -1.0, 1),
    ):
        errors, rates = [], []
        for seed in range(trials):
            frame = scored_frame(patients, sites, seed, shift)
            entry = evaluate(frame)[1]["metrics"][OWN]["external"]["death"]
            rates.append(frame.death.mean())
            if entry["events"] and entry["auc_ci"]:
                errors.append(abs(published(entry) - exact_interval(frame.death, frame[OWN])))
        auc, *ends = np.max(errors, axis=0)
        setting = f"{patients:8} {np.mean(rates):11.0%} {sites:6}"
        print(f"{setting} {len(errors):6} {auc:10.4f} {max(ends):19.4f}")


def censored_errors(trials: int) -> None:
    print("\npatients  sites  worst error against scikit-survival and lifelines")
    for patients, sites in ((400, 3), (400, 2), (400, 1), (150, 3), (150, 2), (150, 1)):
        errors = []
        for seed in range(trials):
            frame = followed_frame(patients, sites, seed)
            found = figures_of(evaluate(frame, scored_study(timed=True), seed)[1])
            if found["sites"] == sites and found["auc"]:
                reference = survival_reference(frame, frame[OWN].to_numpy())
                errors.append([abs(found[name] - value) for name, value in reference.items()])
        worst = zip(reference, np.max(errors, axis=0), strict=True)
        print(f"{patients:8} {sites:6} ", ", ".join(f"{name} {own:.4f}" for name, own in worst))


def intervals(trials: int) -> None:
    print("\nmean error, and the share of 95% intervals that cover the truth")
    for epsilon, patients, follow_up in (
        (None, 900, {"lost": 0.15, "uneven": True}),
        (None, 400, {"lost": 0.2, "competing": 0.1}),
        (3.0, 900, {"lost": 0.15, "uneven": True}),
        (1.0, 2000, {"lost": 1e-9}),
    ):
        study = scored_study(
            timed="competing" if "competing" in follow_up else True, epsilon=epsilon
        )
        found = coverage(trials, study, patients, 3, **follow_up)
        shown = ", ".join(
            f"{name} {error:+.3f} {share:.1%}" for name, (error, share) in found.items()
        )
        print(f"ε {epsilon}, {patients} patients, {follow_up}: {shown}")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    exact_errors(count)
    censored_errors(count)
    intervals(4 * count)
