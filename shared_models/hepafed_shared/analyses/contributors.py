"""How many sites have patients to train on. A sum over fewer than 3 would be close to a site's own.

A private study does not ask: whether it goes on may not depend on the rows, and its noise protects
a lone site's patients as it does any.
"""

from collections.abc import Iterator

import numpy as np

from hepafed_shared.arrays import Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program, together
from hepafed_shared.protocol.query import Statistic
from hepafed_shared.protocol.release import Release
from hepafed_shared.protocol.rows import Rows
from hepafed_shared.study.proposal import Roles
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import FEWEST_SITES

_NAME = "contributing sites"


class HasPatients(Statistic):
    def size(self, study: Study) -> int:
        return 1

    def sensitivity(self, study: Study) -> float:
        return 1.0

    def tally(self, rows: Rows) -> Floats:
        return np.array([rows.mask("fit").any()], float)


def releases(study: Study, roles: Roles) -> Iterator[Release]:
    # A pooled reference has one site, and nothing to hide.
    if not study.private and len(roles.training) >= FEWEST_SITES:
        sets = roles.training_sets
        purpose = f"whether the site has a patient to {_use(study)}"
        yield Release(_NAME, purpose, HasPatients, sets, len(sets))


def _use(study: Study) -> str:
    return "train on" if study.modelled else "describe"


def empty_sites(plan: Plan) -> Program[int]:
    """How many training sites have none. It stops the study if too few are left."""
    if _NAME not in plan.releases:
        return 0
    asks = {sites: plan.ask(_NAME, HasPatients(), sites) for sites in plan.roles.training_sets}
    sums = yield from together(asks)
    counts = {sites: round(float(total.values[0])) for sites, total in sums.items()}
    for sites, count in counts.items():
        if count < FEWEST_SITES:
            whose = "training sites" if plan.study.modelled else "sites"
            whose += " in one of validation.folds" * (sites != plan.roles.training)
            raise HepafedError(
                f"{f'Only {count}' if count else 'None'} of the {len(sites)} {whose} "
                f"{'has' if count < 2 else 'have'} any patient to {_use(plan.study)}, and "
                f"{FEWEST_SITES} must, or a sum would show one site's own figures. No sum that "
                "describes patients was asked. Check [eligibility] and training.include against "
                "the sites' data."
            )
    return len(plan.roles.training) - counts[plan.roles.training]
