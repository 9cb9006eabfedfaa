"""A site's patients as queries see them: screened, split into cohorts, and scored."""

from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeVar

import numpy as np
import torch

from hepafed_shared.arrays import Bools, Floats
from hepafed_shared.clinical.eligibility import ELIGIBLE, first_failed
from hepafed_shared.model.risk_model import Encoding, RiskModel
from hepafed_shared.networks.network import Network
from hepafed_shared.study.schema import Study
from hepafed_shared.sums.split import draws
from hepafed_shared.tables.patients import Patients

T = TypeVar("T")

Cohort = Literal["fit", "tuning", "training", "internal", "external", "modelled", "eligible"]
"""Training is fit and tuning. Modelled is training, internal and external. Eligible adds the
patients whom `training.include` leaves out."""

_KEPT = 64


class Rows:
    def __init__(
        self, study: Study, patients: Patients, *, held_out: bool = False, device: str = "cpu"
    ) -> None:
        self.study = study
        self.device = torch.device(device)
        draw = draws(patients, study.seed)
        order = np.argsort(draw, kind="stable")  # So the order of the file changes nothing.
        self.screened = patients.take(order)
        """Every patient of the site, eligible or not. Masks and scores are in this order."""
        draw = draw[order]
        eligible = first_failed(study, self.screened.values) == ELIGIBLE
        modelled = eligible & self.screened.included
        internal = draw < study.validation.internal_share
        tuning = draw >= 1 - (1 - study.validation.internal_share) * study.validation.tuning_share
        here = modelled & (not held_out)
        self._masks: dict[Cohort, Bools] = {
            "fit": here & ~internal & ~tuning,
            "tuning": here & tuning,
            "training": here & ~internal,
            "internal": here & internal,
            "external": modelled & held_out,
            "modelled": modelled,
            "eligible": eligible,
        }
        self._cache: dict[Hashable, Any] = {}

    def mask(self, cohort: Cohort) -> Bools:
        return self._masks[cohort]

    def of(self, cohort: Cohort) -> Patients:
        return self._cached(cohort, lambda: self.screened.take(self.mask(cohort)))

    def tensors(
        self, encoding: Encoding, kind: str, cohort: Cohort
    ) -> tuple[Network, torch.Tensor, torch.Tensor]:
        """A network, with the cohort's features and labels, which stay on the device."""

        def build() -> tuple[Network, torch.Tensor, torch.Tensor]:
            network = encoding.network(self.study, kind)
            patients = self.of(cohort)
            features, labels = (
                torch.tensor(array, dtype=torch.float32, device=self.device)
                for array in (
                    network.features(patients.values),
                    patients.labels[self.study.predicted].to_numpy(),
                )
            )
            return network, features, labels

        return self._cached((encoding.digest, kind, cohort), build)

    def logits(self, model: RiskModel, kind: str, cohort: Cohort) -> Floats:
        """Calibrated log odds: a row for each patient of the cohort, a column for each head."""
        fitted = model.fitted[kind]

        def compute() -> Floats:
            network, features, _ = self.tensors(model.encoding, kind, cohort)
            return (
                network.evaluate(fitted.weights, features, steady=self.study.private).cpu().numpy()
            )

        key = model.encoding.digest, fitted.weights_digest, kind, cohort
        return fitted.calibrated(self._cached(key, compute))

    def _cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        value: T = self._cache.pop(key) if key in self._cache else compute()
        self._cache[key] = value
        if len(self._cache) > _KEPT * (1 + self.study.validation.folds):
            del self._cache[next(iter(self._cache))]
        return value
