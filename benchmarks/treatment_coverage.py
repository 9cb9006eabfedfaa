"""How often the adjusted 95% interval holds the p-TIPS effect planted in the synthetic cohort.

python benchmarks/treatment_coverage.py [SEEDS] [--hospital-effects]
"""

import argparse

import numpy as np

from hepafed_server.programs.training import fit
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.analyses.treatment import balance, cox, intervals
from hepafed_shared.analyses.treatment.population import Population
from hepafed_shared.protocol.plain import run_plain
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles, resolved
from hepafed_shared.study.schema import Study
from hepafed_simulation.cohorts.avb.cohort import draw, preset
from hepafed_simulation.cohorts.avb.truth import LOG_HAZARD_RATIOS

parser = argparse.ArgumentParser()
parser.add_argument("seeds", type=int, nargs="?", default=400)
parser.add_argument("--hospital-effects", action="store_true")
arguments = parser.parse_args()

# The overall comparison does not depend on the risk model, so one quick model serves all seeds.
document = preset().model_dump() | {"model": {"kind": "logistic"}}
document["training"]["rounds"] = 2
study, model = resolved(Study.model_validate(document)), None
found: dict[str, list[tuple[float, float]]] = {outcome: [] for outcome in LOG_HAZARD_RATIOS}
for seed in range(1, arguments.seeds + 1):
    patients = draw(seed, hospital_effects=arguments.hospital_effects).patients(study)
    plan = plan_of(study, Roles.assign(study, list(patients)))
    sites = {n: Rows(study, own, held_out=n in plan.roles.held_out) for n, own in patients.items()}
    model = model or run_plain(fit(plan, plan.roles.training), sites).model
    spread = run_plain(balance.measure(plan, Population()), sites)
    for outcome, estimates in found.items():
        own = run_plain(intervals.choose(plan, model, outcome), sites).of_complete_rows["all"]
        effect = run_plain(cox.regress(plan, outcome, Population(), own, spread), sites).treatment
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
