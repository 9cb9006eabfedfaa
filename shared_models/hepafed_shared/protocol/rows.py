"""A site's patients as queries see them: screened, and split into cohorts."""

from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeVar

import numpy as np

from hepafed_shared.arrays import Bools
from hepafed_shared.protocol.held_out import uncounted_share
from hepafed_shared.protocol.patients import Patients
from hepafed_shared.protocol.split import draws
from hepafed_shared.study.clinical.eligibility import ELIGIBLE, first_failed
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

T = TypeVar("T")

Cohort = Literal[
    "fit",
    "tuning",
    "training",
    "counted",
    "uncounted",
    "internal",
    "fold",
    "external",
    "modelled",
    "eligible",
]
"""Training is fit and tuning. Modelled is training, internal and external. Eligible adds the
patients whom `training.include` leaves out. Counted is training, or the part of it whose outcomes
may be counted: see `held_out`. Uncounted is the rest of it. Fold is counted and internal."""

_KEPT = 64


class Rows:
    def __init__(
        self, study: Study, patients: Patients, *, held_out: bool = False, device: str = "cpu"
    ) -> None:
        self.study = study
        self.device = device
        draw = draws(patients, study.seed)
        order = np.argsort(draw, kind="stable")  # So the order of the file changes nothing.
        self.screened = patients.take(order)
        """Every patient of the site, eligible or not. Masks and scores are in this order."""
        draw = draw[order]
        eligible = first_failed(study, self.screened.values) == ELIGIBLE
        modelled = eligible & self.screened.included
        internal = draw < study.validation.internal_share
        tuning = draw >= 1 - (1 - study.validation.internal_share) * study.validation.tuning_share
        self._draw = draw
        counted = self._past(uncounted_share(study))
        here = modelled & (not held_out)
        self._masks: dict[Cohort, Bools] = {
            "fit": here & ~internal & ~tuning,
            "tuning": here & tuning,
            "training": here & ~internal,
            "counted": here & counted,
            "uncounted": here & ~internal & ~counted,
            "internal": here & internal,
            "fold": here & (internal | counted),
            "external": modelled & held_out,
            "modelled": modelled,
            "eligible": eligible,
        }
        self._cache: dict[Hashable, Any] = {}

    def mask(self, cohort: Cohort) -> Bools:
        return self._masks[cohort]

    def fitted(self, cohort: Cohort, aside: float) -> Bools:
        """Among a cohort of the training rows, those who are not in the share that is set aside."""
        return self._past(aside)[self.mask(cohort)]

    def _past(self, share: float) -> Bools:
        """The internal cohort, and then this share of the training cohort."""
        first = self.study.validation.internal_share
        return self._draw >= first + (1 - first) * share

    def of(self, cohort: Cohort) -> Patients:
        return self.cached(cohort, lambda: self.screened.take(self.mask(cohort)))

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """For what several queries work out from the rows, such as features and predictions."""
        value: T = self._cache.pop(key) if key in self._cache else compute()
        self._cache[key] = value
        if len(self._cache) > _KEPT * (1 + self.study.validation.most_folds):
            del self._cache[next(iter(self._cache))]
        return value


def sites_with(roles: Roles, cohort: Cohort) -> int:
    """How many sites a report may say that the cohort's patients come from."""
    return len(sites_of(roles, cohort)) - roles.empty * (cohort not in ("external", "eligible"))


def sites_of(roles: Roles, cohort: Cohort) -> Sites:
    if cohort in ("modelled", "eligible"):
        return roles.everyone
    return roles.held_out if cohort == "external" else roles.training
