"""The study's own model, trained with all rows in one place: no masks, noise or ledger.

The same program runs as in a federated study, and every patient keeps their place in the split,
so the two differ only by federation.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from hepafed_server.programs.training import fit
from hepafed_shared.analyses.performance.follow_up import Exits, weights_at_hand
from hepafed_shared.analyses.planning import plan_of
from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.models.risk_model import RiskModel
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.plain import run_plain
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.stats.roc import Ranking
from hepafed_shared.study.proposal import Roles, Sites, resolved
from hepafed_shared.study.schema import Study
from hepafed_shared.study.settings import Privacy

T = TypeVar("T")


def split(study: Study, patients: Mapping[str, Patients], device: str = "cpu") -> dict[str, Rows]:
    """Each site's rows, as that site would split them."""
    held_out = Roles.assign(study, list(patients)).held_out
    return {
        name: Rows(study, own, held_out=name in held_out, device=device)
        for name, own in patients.items()
    }


class PooledRows(Rows):
    """Several sites' rows as one. Splitting them anew would move patients between cohorts,
    wherever two sites use the same ids or hold equal rows."""

    def __init__(self, sites: Iterable[Rows]) -> None:
        self._sites = list(sites)
        first = self._sites[0]
        super().__init__(first.study, first.screened, device=first.device)
        self.screened = Patients.pooled([rows.screened for rows in self._sites])

    def mask(self, cohort: Cohort) -> Bools:
        return np.concatenate([rows.mask(cohort) for rows in self._sites])

    def fitted(self, cohort: Cohort, aside: float) -> Bools:
        return np.concatenate([rows.fitted(cohort, aside) for rows in self._sites])

    def ranking(self, cohort: Cohort, outcome: str, scores: Floats) -> Ranking:
        """The AUC of a score for each of the cohort's patients. It allows for censoring."""
        patients, sizes = self.of(cohort), [rows.mask(cohort).sum() for rows in self._sites]
        exits, sites = (
            Exits.of(self.study, patients, outcome),
            np.repeat(np.arange(len(sizes)), sizes),
        )
        return Ranking.of(
            exits.labels, scores, weights_at_hand(self.study, exits, patients.values, sites)
        )


def centralized(study: Study) -> Study:
    """The study as one holder of all rows would run it: plain gradient steps, and no noise."""
    one_step = {"local_epochs": 0.0, "proximal": 0.0, "min_sites": None}
    changes = {
        "privacy": Privacy(min_cell=study.privacy.min_cell),
        "validation": study.validation.model_copy(update={"folds": 0}),
        "training": study.training.model_copy(update=one_step),
    }
    return resolved(study.model_copy(update=changes))


def pool(study: Study, patients: Mapping[str, Patients], device: str = "cpu") -> PooledRows:
    """All sites' rows. `.of("external")` is then the held-out sites' patients, and so on."""
    return PooledRows(split(study, patients, device).values())


def run_pooled(program: Callable[[Plan, Sites], Program[T]], rows: Rows) -> T:
    """Runs a program on one site's rows or on a pool, whose study has been `centralized`."""
    roles = Roles(training=("pooled",), held_out=())
    plan = plan_of(rows.study, roles)
    return run_plain(program(plan, roles.training), {"pooled": rows}, rows.study.seed)


def train_pooled(rows: Rows) -> RiskModel:
    return run_pooled(fit, rows).model
