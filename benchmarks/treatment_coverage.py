"""How often the adjusted 95% interval holds the p-TIPS effect planted in the synthetic cohort.

python -m benchmarks.treatment_coverage [SEEDS] [--hospital-effects]
"""

import argparse

import numpy as np

from hepafed_shared.analyses.treatment import program
from hepafed_shared.protocol.plain import run_plain
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles, resolved
from hepafed_shared.study.schema import Study
from hepafed_simulation.cohorts.avb.cohort import draw, preset
from hepafed_simulation.cohorts.avb.truth import LOG_HAZARD_RATIOS

parser = argparse.ArgumentParser()
parser.add_argument("seeds", type=int, nargs="?", default=400)
parser.add_argument("--hospital-effects", action="store_true")
arguments = parser.parse_args()

# The overall comparison does not depend on the risk model.
document = preset().model_dump(exclude_unset=True) | {"model": {"kind": "none"}}
document["comparison"].pop("risk_outcome", None)
study = resolved(Study.model_validate(document))
found: dict[str, list[tuple[float, float]]] = {outcome: [] for outcome in LOG_HAZARD_RATIOS}
for seed in range(1, arguments.seeds + 1):
    patients = draw(seed, hospital_effects=arguments.hospital_effects).patients(study)
    roles = Roles(tuple(sorted(patients)), ())
    plan = Plan(study, roles, program.releases(study, roles))
    sites = {name: Rows(study, own) for name, own in patients.items()}
    fits = run_plain(program.compare(plan, None), sites, seed).groups["all"].outcomes
    for outcome, estimates in found.items():
        effect = fits[outcome].multivariate.coefficients[-1].estimate
        estimates.append((effect.value, effect.error))
    if seed % 50 and seed < arguments.seeds:
        continue
    for outcome, planted in LOG_HAZARD_RATIOS.items():
        ratios, errors = np.transpose(found[outcome])
        print(
            f"{outcome}: covered in {np.mean(abs(ratios - planted) < 1.96 * errors):.1%} of "
            f"{len(ratios)} seeds; log hazard ratio {ratios.mean():.3f} (planted {planted:.3f}), "
            f"SD {ratios.std():.3f}, mean standard error {errors.mean():.3f}",
            flush=True,
        )
