"""A risk model: how patients are encoded, and the state and calibration of each kind."""

import hashlib
from typing import Self

from hepafed_shared.arrays import Floats, Frozen, pack
from hepafed_shared.models.kind import risk_function
from hepafed_shared.models.state import Encoding, Fitted
from hepafed_shared.protocol.rows import Cohort, Rows
from hepafed_shared.study.given import checksum_of


class RiskModel(Frozen):
    encoding: Encoding
    fitted: dict[str, Fitted]
    """By kind: the study's own first."""

    def only(self, kind: str) -> Self:
        """The model without its other kinds, for a query that needs one."""
        return type(self)(encoding=self.encoding, fitted={kind: self.fitted[kind]})

    @property
    def digests(self) -> dict[str, str]:
        """Of all that each kind's risks follow from. Defaults are left out, so that a field which
        a later release adds does not change them."""
        return {
            kind: hashlib.sha256(pack(self.only(kind), defaults=False)).hexdigest()
            for kind in self.fitted
        }

    @property
    def checksum(self) -> str:
        """By which a proposal, a recalibrated model and a printed risk name this one."""
        return checksum_of(self.digests)

    def logits(self, rows: Rows, kind: str, cohort: Cohort) -> Floats:
        """Calibrated log odds: a row for each patient of the cohort, a column for each head."""
        fitted, function = self.fitted[kind], risk_function(rows.study, self.encoding, kind)
        key = self.encoding.digest, fitted.digest, kind, cohort
        return fitted.calibrated(
            rows.cached(key, lambda: function.predict_cohort(fitted, rows, cohort))
        )
