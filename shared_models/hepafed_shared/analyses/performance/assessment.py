"""What may be published of the models' performance. All of it obeys the cell rule."""

from dataclasses import dataclass, field

from hepafed_shared.analyses.performance.classification import Classification
from hepafed_shared.analyses.performance.curves import Curves
from hepafed_shared.analyses.performance.reliability import Reliability
from hepafed_shared.arrays import Floats
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.estimate import Absent, Estimate


@dataclass(frozen=True)
class Discrimination:
    patients: int | Absent
    events: int | Absent
    auc: Estimate | Absent


@dataclass(frozen=True)
class Band:
    """The observed risk of the patients whose predicted risk is within two bounds."""

    low: float
    high: float
    observed: Estimate | Absent


@dataclass(frozen=True)
class Performance:
    """Of one model, for one outcome, in one cohort."""

    discrimination: Discrimination
    threshold: float
    classification: Classification
    reliability: Reliability
    curves: Curves | Absent
    subgroups: dict[str, Estimate | Absent] = field(default_factory=dict)
    """AUCs alone: counts could be subtracted from those in the table of patients."""
    bands: list[Band] = field(default_factory=list)
    """Under differential privacy, in place of the calibration curve."""


@dataclass(frozen=True)
class Comparator:
    auc: Estimate | Absent
    gains: dict[str, Estimate | Absent]
    """For each kind of model, its AUC less the comparator's, on the same patients."""
    roc: Floats | None = None
    coverage: float = 1.0
    """About what share of the patients have the score."""


@dataclass(frozen=True)
class Assessment:
    """Of one outcome in one cohort."""

    cohort: Cohort
    outcome: str
    models: dict[str, Performance]
    comparators: dict[str, Comparator]
    """The logistic yardstick, where it is not the study's own model, and the clinical scores."""
    sites: int
    """How many sites answered."""
    caveat: str = ""
    """What a reader must know of these figures."""
    partial: bool = False
    """The caveat is that a site is missing from all of them."""

    @property
    def extent(self) -> str:
        """To follow a label, where a site is missing."""
        return f" ({self.sites} of {self.sites + 1} sites)" if self.partial else ""

    @property
    def own(self) -> Performance:
        return next(iter(self.models.values()))
