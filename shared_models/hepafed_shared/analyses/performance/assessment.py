"""What may be published of the models' performance. All of it obeys the cell rule."""

from dataclasses import dataclass, field

from hepafed_shared.analyses.performance.calibration import Calibration
from hepafed_shared.analyses.performance.classification import Classification
from hepafed_shared.analyses.performance.curves import Curves
from hepafed_shared.disclosure.gate import Count, Label, Measure, Measures
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.estimate import Absent, Estimate


@dataclass(frozen=True)
class Discrimination:
    patients: Count | Absent
    events: Count | Absent
    auc: Estimate | Absent


@dataclass(frozen=True)
class Band:
    """The observed risk of the patients whose predicted risk is within two bounds."""

    low: Measure
    high: Measure
    observed: Estimate | Absent


@dataclass(frozen=True)
class Performance:
    """Of one model, for one outcome, in one cohort."""

    discrimination: Discrimination
    threshold: Measure
    classification: Classification
    calibration: Calibration
    curves: Curves | Absent
    subgroups: dict[Label, Estimate | Absent] = field(default_factory=dict)
    """AUCs alone: counts could be subtracted from those in the table of patients."""
    bands: list[Band] = field(default_factory=list)
    """Under differential privacy, in place of the calibration curve."""


@dataclass(frozen=True)
class Comparator:
    auc: Estimate | Absent
    gains: dict[Label, Estimate | Absent]
    """For each kind of model, its AUC less the comparator's, on the same patients."""
    roc: Measures | None = None
    coverage: Measure = 1.0
    """About what share of the patients have the score."""


@dataclass(frozen=True)
class Assessment:
    """Of one outcome in one cohort."""

    cohort: Cohort
    outcome: Label
    models: dict[Label, Performance]
    comparators: dict[Label, Comparator]
    """The logistic yardstick, where it is not the study's own model, and the clinical scores."""
    sites: Measure
    """How many sites answered."""
    partial: bool = False
    """A site is missing from all of these figures."""
    padded: bool = False
    """A few unknown outcomes are counted as true negatives."""

    @property
    def own(self) -> Performance:
        return next(iter(self.models.values()))
