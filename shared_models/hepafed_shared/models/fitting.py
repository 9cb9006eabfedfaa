"""What a trainer works with: the sites, the encoding, the budget, and regressions to order."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hepafed_shared.arrays import Floats
from hepafed_shared.errors import HepafedError
from hepafed_shared.models.columns import MOST_COLUMNS
from hepafed_shared.models.regression import exact, private
from hepafed_shared.models.regression.borrowing import Correlations
from hepafed_shared.models.regression.sums import TargetRegression
from hepafed_shared.models.regression.table import Target
from hepafed_shared.models.timelines import Timeline
from hepafed_shared.protocol.plan import Plan
from hepafed_shared.protocol.preprocessing import Form, Preprocessing
from hepafed_shared.protocol.program import Program
from hepafed_shared.protocol.release import Release
from hepafed_shared.stats.newton import Fit
from hepafed_shared.study.proposal import Roles, Sites
from hepafed_shared.study.schema import Study

_GRAM_SHARE = 0.1
_FITS_A_HEAD = 6
"""Two causes' hazards for the labels, two for a Cox model or one spline, and the yardstick."""


def releases(study: Study, roles: Roles, share: float) -> Iterator[Release]:
    """`share` is the weight in a private study's budget."""
    sets, fits = roles.training_sets, _FITS_A_HEAD * len(study.predicted)
    if not study.private:
        purpose = "a regression's gradient and curvature, and the number of patients behind each"
        times = len(sets) * fits * exact.MOST_QUERIES
        yield Release(exact.RELEASE, purpose, TargetRegression, sets, times)
    elif share:
        purpose = "sums of the products of the inputs, to tell which of them move together"
        yield Release(private.GRAM, purpose, private.Gram, sets, share=0, pooled=True)
        times = fits * len(private.SCHEDULE)
        purpose = "a regression's gradient"
        yield Release(
            private.STEPS,
            purpose,
            private.ScaledGradient,
            sets,
            times,
            share=share,
            pooled=True,
            skippable=True,
        )


@dataclass
class Fitting:
    plan: Plan
    sites: Sites
    preprocessing: Preprocessing
    patients: float
    """In the training rows. It is confidential."""
    timelines: Mapping[str, Timeline]
    correlations: Correlations
    aside: float
    """See `Encoding.aside`."""
    left: float = 1 - 1e-9
    """Of the pooled releases' privacy budget."""
    _whitening: private.Whitening | None = field(default=None, repr=False)

    def take(self, part: float) -> float:
        """Sets aside this part of the budget that is left, and gives it as a share of the whole."""
        share = self.left * part
        self.left -= share
        return share

    def __post_init__(self) -> None:
        if (columns := len(self.preprocessing.imputed("knots"))) > MOST_COLUMNS:
            raise HepafedError(
                f"The inputs take {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Each "
                "level takes one, and each number 3 to 7. Set input = false on some."
            )

    @property
    def signal(self) -> float:
        """The patients over the noise, if all of the budget that is left went to counting them."""
        return self.patients * math.sqrt(self.left) / self.plan.expected_noise(private.STEPS)

    def prepare(self, form: Form) -> Program[None]:
        """Call it before any regression takes its share. A private study fits in one form only."""
        if self.plan.study.private and self._whitening is None:
            self._whitening = yield from private.Whitening.measure(
                self.plan,
                self.sites,
                self.preprocessing,
                form,
                self.patients,
                self.take(_GRAM_SHARE),
            )

    def regress(
        self,
        target: Target,
        intercepts: Floats,
        variances: Floats,
        share: float,
        tolerance: float,
        covariance: bool,
    ) -> Program[Fit]:
        """The intercepts and a coefficient for each column, from starts for the intercepts and for
        the patients' total variance at each."""
        if self._whitening:
            return (
                yield from private.solve(
                    self.plan, self.sites, target, self._whitening, intercepts, variances, share
                )
            )
        return (
            yield from exact.solve(self.plan, self.sites, target, intercepts, tolerance, covariance)
        )
