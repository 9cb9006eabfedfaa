"""What may be published of the models' performance."""

from dataclasses import dataclass, field
from typing import Self

from hepafed_shared.analyses.performance.classification import Classification
from hepafed_shared.disclosure.gate import Count, Gate, Label, Measure, Measures
from hepafed_shared.protocol.rows import Cohort
from hepafed_shared.stats.curves import RiskCurve
from hepafed_shared.stats.estimate import Absent, Estimate
from hepafed_shared.stats.newton import Fit
from hepafed_shared.stats.roc import Auc

UNFIT = Absent.because("the risks separate the outcomes, or hardly vary")


@dataclass(frozen=True)
class Discrimination:
    patients: Count | Absent
    """With those who were censored before the horizon."""
    events: Count | Absent
    auc: Estimate | Absent
    c_index: Estimate | Absent | None = None
    """Harrell's, where the outcome has a time."""


@dataclass(frozen=True)
class Calibration:
    observed: Estimate | Absent
    expected: Estimate | Absent
    slope: Estimate | Absent
    intercept: Estimate | Absent
    brier: Estimate | Absent
    line_intercept: Estimate | Absent = UNFIT
    """The one that goes with `slope`. `intercept` is fitted with the slope held at 1."""

    @classmethod
    def absent(cls, why: Absent) -> Self:
        return cls(why, why, why, why, why)

    @property
    def ratio(self) -> Estimate | Absent:
        """Observed over expected."""
        if isinstance(self.observed, Absent):
            return self.observed
        if isinstance(self.expected, Absent):
            return self.expected
        return self.observed.scaled(1 / self.expected.value) if self.expected.value else UNFIT


@dataclass(frozen=True)
class Curve:
    x: Measures
    y: Measures
    low: Measures
    high: Measures

    @classmethod
    def roc(cls, risks: RiskCurve, auc: Auc) -> "Curve | Absent":
        return cls(*line) if (line := risks.roc(auc)) else UNFIT


@dataclass(frozen=True)
class Curves:
    roc: Curve
    """Sensitivity against the false positive rate."""
    calibration: Curve
    """Observed against predicted risk."""
    net_benefit: Curve
    """Against the threshold. The first threshold, 0, treats everyone."""

    @classmethod
    def of(cls, risks: RiskCurve, auc: Auc, observed: Estimate, gate: Gate) -> "Curves | Absent":
        if isinstance(roc := Curve.roc(risks, auc), Absent):
            return roc
        benefit = risks.levelled(observed.value).net_benefit(gate.min_cell)
        return cls(roc, Curve(*risks.calibration(gate.min_cell)), Curve(*benefit))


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


@dataclass(frozen=True)
class Against:
    """A model beside a comparator, on the patients who have the comparator's score."""

    auc: Estimate | Absent
    gain: Estimate | Absent


@dataclass(frozen=True)
class Comparator:
    auc: Estimate | Absent
    models: dict[Label, Against]
    roc: Curve | None = None
    coverage: Measure = 1.0
    """About what share of the patients have the score."""
    same_patients: bool = True
    """If not, the models' AUCs rest on patients who differ from the comparator's by a few."""


@dataclass(frozen=True)
class Assessment:
    """Of one outcome in one cohort."""

    cohort: Cohort
    outcome: Label
    models: dict[Label, Performance]
    comparators: dict[Label, Comparator]
    """The logistic yardstick, where it is not the study's own model, and the scores."""
    sites: Measure
    """How many sites answered."""
    partial: bool = False
    """A site is missing from all of these figures."""
    censored: bool = False
    """Patients were censored before the horizon, so the figures rest on weights."""
    censored_by: tuple[Label | None, ...] = ()
    """The inputs by which censoring was found to differ. None stands for the site."""

    @property
    def own(self) -> Performance:
        return next(iter(self.models.values()))


def shown(auc: Auc | Absent) -> Estimate | Absent:
    return auc.estimate if isinstance(auc, Auc) else auc


def coefficient(fit: Fit, which: int = -1) -> Estimate | Absent:
    """Of a calibration regression. The last is its slope, or its lone intercept."""
    if fit.faults:
        return UNFIT
    return Estimate.normal(float(fit.coefficients[which]), float(fit.covariance[which, which]))
